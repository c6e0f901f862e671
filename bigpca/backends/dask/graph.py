"""The graph of a pass: a task for each partition, and a fixed tree that combines their results."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from dask.sizeof import sizeof
from dask.typing import Key

from bigpca._util.blas import blas_threads
from bigpca.backends.base import Combine
from bigpca.io.base import Partition
from bigpca.io.containers.chunked import ChunkedSource

FAN_IN = 4
"""A merge holds this many results and its own, which is what the plan's shared bytes allow for."""
MOST_FAN_IN, SMALL_BYTES = 16, 2**24
"""Small results are merged more at a time, within this memory: a merge's trip to the scheduler costs more than it."""


@dataclass(frozen=True)
class Done:
    """What each task of the graph returns."""

    value: Any
    """None if there were no rows."""
    n_rows: int


@sizeof.register(Done)
def _bytes_held(done: Done) -> int:
    """Dask would count a few bytes, and so place and spill these badly."""
    return 1000 + getattr(done.value, "nbytes", sizeof(done.value))


class Leaves(NamedTuple):
    graph: dict[Key, Any]
    keys: list[Key]
    """In the order of their rows."""


def file_leaves(work: Callable[[Partition], Any], partitions: Iterable[Partition]) -> Leaves:
    name = f"bigpca-{uuid4().hex}"
    graph: dict[Key, Any] = {
        (name, index): (partial(_run, work, partition),) for index, partition in enumerate(partitions)
    }
    return Leaves(graph, list(graph))


def chunk_leaves(work: Callable[[Partition], Any], source: ChunkedSource) -> Leaves:
    """Dask fuses each of these with the tasks that make its chunk, so a lazy chunk is never stored or moved."""
    results = source.map(partial(_run, work), np.empty((0, 0), object), 1).to_delayed().ravel()
    return Leaves(dict(results[0].__dask_graph__()), [result.key for result in results])


def fan_in(shared_bytes: int) -> int:
    return min(MOST_FAN_IN, FAN_IN * max(1, SMALL_BYTES // max(1, shared_bytes)))


class Tree:
    """Its shape depends only on the leaves, so the bits do not depend on who runs what."""

    def __init__(self, leaves: Leaves, combine: Combine[Any], width: int) -> None:
        self.graph, self.leaves = dict(leaves.graph), leaves.keys
        level, merge = self.leaves, partial(_merge, combine)
        while len(level) > 1:
            name = f"bigpca-merge-{uuid4().hex}"
            groups = [level[start : start + width] for start in range(0, len(level), width)]
            level = [(name, index) for index in range(len(groups))]
            self.graph.update((key, (merge, group)) for key, group in zip(level, groups, strict=True))
        self.root = level[0]

    def add_counters(self) -> list[Key]:
        """Add a task for each leaf that gives its number of rows. Waiting on a leaf would keep its result in memory."""
        name = f"bigpca-count-{uuid4().hex}"
        counters: dict[Key, Any] = {(name, index): (_count, leaf) for index, leaf in enumerate(self.leaves)}
        self.graph.update(counters)
        return list(counters)


def _run(work: Callable[[Partition], Any], partition: Partition) -> Done:
    return Done(work(partition), partition.table.n_rows)


def _merge(combine: Combine[Any], parts: Sequence[Done]) -> Done:
    values = [part.value for part in parts if part.value is not None]
    with blas_threads(1):
        return Done(combine(values) if values else None, sum(part.n_rows for part in parts))


def _count(done: Done) -> int:
    return done.n_rows
