"""Rounded products for rows that cannot be read again, judged against the scatter of the rows before them.

Scatter only grows, so rounding that is small beside it in every direction stays small. The rows are taken in stages
that at least double their number. A task checks its partition against the stage's allowance while it has the rows.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bigpca._util.arrays import to_host
from bigpca.backends.base import Context
from bigpca.core.error_check import TooCoarseError
from bigpca.core.moments import Moments
from bigpca.core.rounding import Coarseness, Rounding
from bigpca.io.base import Partition, Source
from bigpca.kernels.base import Kernel
from bigpca.kernels.imputer import Imputer
from bigpca.passes import forecast
from bigpca.passes.moments import Summarize
from bigpca.passes.prepared import Impute
from bigpca.passes.repair import exact_product, repaired
from bigpca.passes.runner import uncounted
from bigpca.passes.tolerance import Tolerance


class Choice(NamedTuple):
    coarseness: Coarseness
    rows_each: int
    """With fewer rows for each column so far, it so seldom does that it is not worth a check."""
    columns_each: int
    """The columns that there must be for each direction that is repaired, or the next choice is quicker."""


CPU_CHOICES = (Choice("fine16", 20, 12), Choice("float32", 12, 16))
GPU_CHOICES = (Choice("int16", 48, 8),)
"""From the quickest."""
LONG_STAGE = 3
"""Dither's error hardly grows with the rows, so its stages have this many times the rows so far."""
MARGIN = 1.1
"""Most columns of most partitions have a usual step under this many times the typical one."""


@dataclass(frozen=True, eq=False)
class Allowance:
    """How coarse the products of the next `rows` rows may be."""

    rows: int = 0
    coarseness: Coarseness = "float64"
    tolerance: Tolerance | None = None
    spent: int = 0
    step: np.ndarray | float = 0
    """The largest usual steps that have been seen."""

    @property
    def n_weak(self) -> int:
        return len(self.tolerance.weak.vectors) if self.tolerance and self.tolerance.weak else 0

    def after(self, moments: Moments) -> "Allowance":
        """Rows that had to be done again count for more, so that the next allowance comes sooner."""
        step, rows = to_host(moments.rounding.usual_step), moments.count + moments.rows_dropped
        spent = self.spent + rows * (4 if self.tolerance and moments.precision == "float64" else 1)
        return replace(self, spent=spent, step=np.maximum(step, self.step))

    def covers(self, moments: Moments, n_rows: int) -> bool:
        assert self.tolerance
        return not moments.absent.any() and self.tolerance.bears(_of_stage(moments.rounding, self.rows / n_rows))


NO_ALLOWANCE = Allowance()


def _of_stage(rounding: Rounding, parts: float = 1) -> Rounding:
    """That of so many parts like this one. The rows so far have none of it, which halves its variance in the whole."""
    own = rounding.to_host()
    return Rounding(own.usual_step / 2**0.5, own.noise * parts, own.slack * parts, own.jitter * parts**0.5)


def allowance_after(so_far: Moments, last: Allowance, choices: Sequence[Choice]) -> Allowance:
    """For the rows that follow `so_far`, with the first of `choices` that its scatter bears."""
    d, count = len(so_far.mean), so_far.count
    first = max(min(choice.rows_each for choice in choices) * d, forecast.FEWEST_PRODUCTS // d**2)
    for coarseness, rows_each, columns_each in choices:
        if count < max(rows_each * d, first) or so_far.absent.any():
            continue
        # Weak directions often lie in columns with heavy tails, which only their steps will show.
        scatter, is_guess = to_host(so_far.scatter), last.n_weak and not np.any(last.step)
        rows = count if coarseness == "float32" or is_guess else LONG_STAGE * count
        rounding = Rounding.typical(coarseness, scatter.diagonal() / count, rows)
        if coarseness != "float32":
            step = np.maximum(rounding.step if is_guess else MARGIN * rounding.usual_step, last.step)
            rounding = Rounding(step, rows * step**2, rounding.slack)
        with suppress(TooCoarseError):
            tolerance = Tolerance.of(scatter, _of_stage(rounding), max(2, d // columns_each), last.n_weak)
            return Allowance(rows, coarseness, tolerance)
    return Allowance(max(count, first - count))


@dataclass(frozen=True, eq=False)
class SummarizeWithin:
    """Its moments keep the error terms of the rounded products, even if those were discarded, for `Allowance.after`."""

    rounded: Summarize
    product_kernel: Kernel
    allowance: Allowance

    def __call__(self, partition: Partition, context: Context) -> Moments:
        moments, tolerance = self.rounded(partition, context), self.allowance.tolerance
        if moments.precision == "float64" or not tolerance:
            return moments
        if not self.allowance.covers(moments, partition.table.n_rows):
            exact = replace(self.rounded, kernel=self.rounded.float64_kernel)(partition, uncounted(context))
            return replace(exact, rounding=moments.rounding) if exact.weight else exact
        if not ((weak := tolerance.weak) and moments.weight):
            return moments
        imputer = Imputer.after(self.rounded.missing, moments)
        product = exact_product(self.product_kernel, moments, weak, Impute(imputer))(partition, uncounted(context))
        return replace(repaired(moments, weak, product), rounding=moments.rounding)


class Stages(Source):
    """A stream, of which each pass takes the partitions that hold the next `rows` rows."""

    n_rows = None

    def __init__(self, stream: Source) -> None:
        self.stream, self.schema, self.weights = stream, stream.schema, stream.weights
        self.repeatable = stream.repeatable
        self.rows, self.ended = 0, False
        self.rest: Iterator[Partition] | None = None

    def partitions(self, rows: int) -> Iterator[Partition]:
        self.rest, left = self.rest or self.stream.partitions(rows), self.rows
        for partition in self.rest:
            yield partition
            if (left := left - partition.table.n_rows) <= 0:
                return
        self.ended = True
