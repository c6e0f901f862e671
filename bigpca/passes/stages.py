"""Rounded products for rows that cannot be read again, judged against the scatter of the rows before them.

Scatter only grows, so rounding that is small beside it in every direction stays small. The rows are taken in stages
that double their number, or more. A task checks its partition against the stage's allowance while it has the rows.
"""

from collections.abc import Iterator, Sequence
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


CPU_CHOICES = (Choice("int16", 400, 256), Choice("fine16", 20, 10), Choice("float32", 20, 16))
GPU_CHOICES = (Choice("int16", 48, 8),)
"""From the quickest."""
LONG_STAGE = 4
"""A dithered stage has up to this many times the rows so far. Its error hardly grows with them."""
MARGIN = 1.08
"""Most columns of most partitions have a usual step under this many times the typical one."""
SHARE_OF_VARIANCE = 2 / 3
"""Of a stage's rounding, what counts. The rows so far have none of it, and a weak direction stays weak or grows."""


@dataclass(frozen=True, eq=False)
class Allowance:
    """How coarse the products of the next `rows` rows may be."""

    rows: int = 0
    coarseness: Coarseness = "float64"
    tolerance: Tolerance | None = None
    step: np.ndarray | float = 0
    """The usual steps of the last stage that had any."""
    bias: np.ndarray | float = 0
    """That of the rows before this stage. It has one sign, so it adds up."""
    spent: int = 0
    seen: Rounding | None = None
    """The terms of this stage so far."""

    @property
    def n_weak(self) -> int:
        return len(self.tolerance.weak.vectors) if self.tolerance and self.tolerance.weak else 0

    def after(self, moments: Moments) -> "Allowance":
        """Rows that had to be done again count for more, so that the next allowance comes sooner."""
        terms, rows = moments.rounding.to_host(), moments.count + moments.rows_dropped
        spent = self.spent + rows * (4 if self.tolerance and moments.precision == "float64" else 1)
        return replace(self, spent=spent, seen=self.seen + terms if self.seen else terms)

    def covers(self, moments: Moments, n_rows: int) -> bool:
        assert self.tolerance
        parts = max(1, self.rows / n_rows)
        whole = _of_stage(moments.rounding.to_host(), parts, self.bias)
        return not moments.absent.any() and self.tolerance.bears(whole, parts * to_host(moments.scatter.diagonal()))


NO_ALLOWANCE = Allowance()


def _of_stage(part: Rounding, parts: float, bias: np.ndarray | float) -> Rounding:
    """The terms after so many parts like this one have joined rows that have `bias`."""
    step = part.usual_step * SHARE_OF_VARIANCE**0.5
    return Rounding(step, part.noise * parts + 6 * bias, part.slack * parts, part.jitter * parts**0.5)


def allowance_after(so_far: Moments, last: Allowance, choices: Sequence[Choice], products: int = 0) -> Allowance:
    """For the rows that follow `so_far`, with the first of `choices` that its scatter bears.

    Until it has taken so many `products`, a check would cost more than it saves.
    """
    d, count = len(so_far.mean), so_far.count
    variances, step, bias = to_host(so_far.scatter.diagonal()) / max(count, 1), last.step, last.bias
    if last.seen:
        step, bias = last.seen.usual_step if last.seen.step.any() else step, bias + last.seen.bias
    elif so_far.precision != "float64":
        bias = Rounding.typical(so_far.precision, variances, count).bias
    first = max(min(choice.rows_each for choice in choices) * d, products // d**2)
    for coarseness, rows_each, columns_each in choices:
        most = max(2, d // columns_each)
        if count < max(rows_each * d, first) or so_far.absent.any() or last.n_weak > 4 * most:
            continue
        rows = count if coarseness == "float32" else LONG_STAGE * count
        rounding = Rounding.typical(coarseness, variances, rows)
        if coarseness != "float32":
            likely = np.maximum(MARGIN * rounding.usual_step, step)
            rounding = Rounding(likely, rows * likely**2, rounding.slack)
        try:
            tolerance = Tolerance.of(to_host(so_far.scatter), _of_stage(rounding, 1, bias), most, last.n_weak)
        except TooCoarseError:
            continue
        if coarseness != "float32" and not np.any(step):  # heavy tails, above all in weak directions, may spoil it
            rows = min(rows, first // 2 if tolerance.weak else 3 * first)
        elif tolerance.weak:  # a later check finds fewer, and costs as much as repairing one in d * d rows
            rows = min(rows, max(count, 3 * d * d // len(tolerance.weak.vectors)))
        return Allowance(rows, coarseness, tolerance, step, bias)
    return Allowance(max(count, first - count), step=step, bias=bias)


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
