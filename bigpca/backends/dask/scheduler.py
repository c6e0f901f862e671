"""Running tasks on whichever scheduler is active."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import dask
import numpy as np
from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from bigpca._util.progress import Progress
from bigpca.backends.dask.graph import Tree
from bigpca.io.base import Partition, Table
from bigpca.io.containers.array import ArrayTable
from bigpca.io.containers.sparse import SparseTable

ATTEMPTS = 3
"""Rows that were sent to a worker die with it, and Dask cannot make them again."""


def active_client() -> Any:
    """The `Client` that `dask.compute` would use, or None."""
    if not (distributed := sys.modules.get("distributed")):
        return None
    setting = dask.config.get("scheduler", None)
    if isinstance(setting, distributed.Client):
        return setting
    try:
        return distributed.get_client() if setting in (None, "distributed", "dask.distributed") else None
    except ValueError:
        return None


@contextmanager
def seceded(client: Any) -> Iterator[None]:
    """A job inside one of the cluster's own tasks gives up its thread while it waits, or its tasks might get none."""
    if not (client and _secede()):
        yield
        return
    try:
        yield
    finally:
        sys.modules["distributed"].rejoin()


def _secede() -> bool:
    try:
        sys.modules["distributed"].secede()
    except (ValueError, KeyError):  # this is no task, or it has seceded already
        return False
    return True


def run_graph(client: Any, tree: Tree, threads: int, progress: Progress) -> Any:
    """The value at the tree's root, from one computation. `threads` is for the local scheduler."""
    if client is None:
        return _run_locally(tree, threads, progress)
    with _explained():
        return _run_on_cluster(client, tree, progress)


def run_remotely(client: Any, work: Callable[[Partition], Any], partition: Partition, on_disk: bool = False) -> Any:
    """`work(partition)` on a worker, or here if there is no client. The rows are sent unless they are `on_disk`."""
    if client is None:
        return work(partition)
    if not on_disk:
        partition = replace(partition, table=_in_memory(partition.table))
    with _explained():
        for _ in range(ATTEMPTS - 1):
            try:
                return _submit(client, work, partition, on_disk)
            except CancelledError:
                if client.status != "running":
                    raise
        return _submit(client, work, partition, on_disk)


def _in_memory(table: Table) -> Table:
    if table.schema.sparse:
        return SparseTable(table.read(), table.schema)
    values = np.empty((table.n_rows, table.schema.n_features), table.schema.dtype)
    table.read_into(values)
    return ArrayTable(values, table.schema)


def _submit(client: Any, work: Callable[[Partition], Any], partition: Partition, on_disk: bool) -> Any:
    if not on_disk:
        client.wait_for_workers(1)  # `scatter` would give up after the client's timeout, while they may be in a queue
        (partition,) = client.scatter([partition], hash=False)
    return client.submit(work, partition, pure=False).result()


def _run_locally(tree: Tree, threads: int, progress: Progress) -> Any:
    leaves = set(tree.leaves)

    def count(key: Any, done: Any, *_: Any) -> None:
        if key in leaves:
            progress.advance(done.n_rows)

    root = Delayed(tree.root, tree.graph)
    if not progress.shown:
        return root.compute(optimize_graph=False, num_workers=threads).value
    with Callback(posttask=count):
        return root.compute(optimize_graph=False, num_workers=threads).value


def _run_on_cluster(client: Any, tree: Tree, progress: Progress) -> Any:
    from distributed import as_completed

    counters = tree.add_counters() if progress.shown else []
    graph = HighLevelGraph.from_collections("bigpca", tree.graph)  # Dask would hash every task of a plain dictionary
    root, *futures = client.get(graph, [tree.root, *counters], sync=False)
    try:
        for future, n_rows in as_completed(futures, loop=client.loop, with_results=True):
            future.release()  # or the death of its worker would have the rows read again just to count them
            if isinstance(n_rows, BaseException):
                raise n_rows
            progress.advance(n_rows)
        return root.result().value
    finally:
        for future in (root, *futures):
            future.release()


@contextmanager
def _explained() -> Iterator[None]:
    from distributed import KilledWorker

    try:
        yield
    except KilledWorker as error:
        raise RuntimeError(
            f"One task killed {error.allowed_failures + 1} workers, the last at {error.last_worker.address}. "
            "They probably ran out of memory: give each thread more, or use smaller chunks."
        ) from error
    except CancelledError as error:
        raise ConnectionError(f"The scheduler was lost, or cancelled the job: {error}") from error
