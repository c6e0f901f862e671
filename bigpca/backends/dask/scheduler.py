"""Running tasks on whichever scheduler is active, and saying what is wrong with a cluster that cannot run them."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import dask
import numpy as np
from dask.callbacks import Callback
from dask.delayed import Delayed

from bigpca import __version__
from bigpca._util.progress import Progress
from bigpca.backends.dask.graph import Tree
from bigpca.io.base import Partition
from bigpca.io.containers.array import ArrayTable
from bigpca.io.files.urls import File

FILES_CHECKED = 16
"""Each worker looks for this many of the files before a pass. A task reports any other that it cannot open."""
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


def check_cluster(client: Any, inputs: Sequence[File], output: Path | None) -> None:
    """Raise if the scheduler or a worker lacks this version of bigpca, or a worker cannot see the files."""

    def fault(version: str, sizes: dict[str, int]) -> str | None:  # nested, so that it is sent by value
        import os

        try:
            import bigpca
        except ImportError as error:
            return f"cannot import bigpca ({error}). Install it in that environment."
        if bigpca.__version__ != version:
            return f"has bigpca {bigpca.__version__}, but this process has {version}. Install the same version."
        for path, size in sizes.items():
            if not os.access(path, os.R_OK) or (os.path.isfile(path) and os.path.getsize(path) != size):
                return f"cannot see {path}. It must be at that path on every worker, as on a shared file system."
        return None

    paths = [*inputs[:: max(1, len(inputs) // FILES_CHECKED)], *filter(None, [output])]
    sizes = {str(path): path.stat().st_size for path in paths if isinstance(path, Path)}
    # A worker that does not answer is no fault: the scheduler will give its tasks to the others.
    for address, found in client.run(fault, __version__, sizes, on_error="ignore").items():
        if found:
            raise RuntimeError(f"The worker at {address} {found}")
    if found := client.run_on_scheduler(fault, __version__, {}):
        raise RuntimeError(f"The scheduler {found}")


def run_graph(client: Any, tree: Tree, threads: int, progress: Progress) -> Any:
    """The value at the tree's root, from one computation. `threads` is for the local scheduler."""
    if client is None:
        return _run_locally(tree, threads, progress)
    with _explained():
        if not progress.shown:
            return client.get(tree.graph, tree.root).value
        return _run_with_progress(client, tree, progress)


def run_remotely(client: Any, work: Callable[[Partition], Any], partition: Partition, on_disk: bool = False) -> Any:
    """`work(partition)` on a worker, or here if there is no client. The rows are sent unless they are `on_disk`."""
    if client is None:
        return work(partition)
    if not on_disk:
        schema = partition.table.schema
        values = np.empty((partition.table.n_rows, schema.n_features), schema.dtype)
        partition.table.read_into(values)
        partition = replace(partition, table=ArrayTable(values, schema))
    with _explained():
        for _ in range(ATTEMPTS - 1):
            try:
                return _submit(client, work, partition, on_disk)
            except CancelledError:
                if client.status != "running":
                    raise
        return _submit(client, work, partition, on_disk)


def _submit(client: Any, work: Callable[[Partition], Any], partition: Partition, on_disk: bool) -> Any:
    sent = partition if on_disk else client.scatter([partition], hash=False)[0]
    return client.submit(work, sent, pure=False).result()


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


def _run_with_progress(client: Any, tree: Tree, progress: Progress) -> Any:
    from distributed import as_completed

    counters = tree.add_counters()
    root, *futures = client.get(tree.graph, [tree.root, *counters], sync=False)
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
