"""Reader: runs a solver's passes over one source, and keeps the record of them."""

from collections.abc import Sequence
from functools import reduce
from itertools import chain
from operator import add

import numpy as np

from bigpca._util.progress import Progress
from bigpca.backends import choose_backend
from bigpca.backends.base import Combine, T, Task
from bigpca.core.rounding import Precision
from bigpca.io.base import Source
from bigpca.options import Options
from bigpca.passes.plan import Plan


class Reader:
    def __init__(self, source: Source, options: Options) -> None:
        self.source, self.options = source, options
        self.backend = choose_backend(source, options)
        self.passes, self.kernel = 0, "none"
        self.precision: Precision = "float64"
        self.due: float | None = None

    def run(self, label: str, task: Task[T], combine: Combine[T], plan: Plan, source: Source | None = None) -> T | None:
        """One pass over the source, or over another view of its values."""
        source, self.passes = source or self.source, self.passes + 1
        with Progress(f"{label} (pass {self.passes})", source.n_rows, self.options.progress) as progress:
            progress.due = self.due or progress.due  # many short passes are long work too
            result = self.backend.reduce(task, combine, source, plan, progress)
        self.due = progress.due
        return result

    def gather(self, label: str, task: Task[list[np.ndarray]], plan: Plan, source: Source | None = None) -> np.ndarray:
        """A pass whose tasks give arrays, which are joined in the order of their rows."""
        parts = self.run(label, task, _chained, plan, source)
        return np.concatenate(parts or [])


def added(parts: Sequence[T]) -> T:
    return reduce(add, parts)


def _chained(parts: Sequence[list[np.ndarray]]) -> list[np.ndarray]:
    return list(chain.from_iterable(parts))
