"""The interface that every backend has. A backend knows nothing about PCA."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

import numpy as np

from bigpca._util.arrays import Array
from bigpca._util.progress import Progress
from bigpca.io.base import Partition, Source
from bigpca.io.writers.base import Sink
from bigpca.kernels.base import Spread, in_turn
from bigpca.passes.plan import Plan

T = TypeVar("T")


@dataclass(frozen=True)
class Context:
    """What a backend lends to a running task."""

    spread: Spread = in_turn
    tick: Callable[[int], None] = lambda rows: None
    """Call it with the rows just done. It raises if the job has been stopped."""


Task: TypeAlias = Callable[[Partition, Context], T]
Combine: TypeAlias = Callable[[Sequence[T]], T]


class Backend(ABC):
    name: str
    threads: int
    gpu = False
    """Whether tasks get their rows on a GPU."""

    @abstractmethod
    def reduce(self, task: Task[T], combine: Combine[T], source: Source, plan: Plan, progress: Progress) -> T | None:
        """Run `task` on each partition and combine the results in a fixed order. None if there are no rows."""

    def outlet(self, sink: Sink, plan: Plan) -> AbstractContextManager[Sink]:
        """The sink that tasks write to, so that their rows have reached `sink` when the context ends."""
        return nullcontext(sink)

    def write(
        self, task_for: Callable[[Sink], Task[int]], sink: Sink, source: Source, plan: Plan, progress: Progress
    ) -> int:
        """Run a task that writes rows to `sink` and counts them. `task_for` makes it, given where to write."""
        with self.outlet(sink, plan) as outlet:
            return self.reduce(task_for(outlet), sum, source, plan, progress) or 0

    def collect(
        self, task_for: Callable[[Sink], Task[int]], width: int, dtype: np.dtype, source: Source, plan: Plan
    ) -> Array:
        """A lazy array of the rows that the task would write. Only a backend that takes lazy sources has this."""
        raise NotImplementedError
