"""Rounded products for rows that cannot be read again, judged against the scatter of the rows before them.

Scatter only grows, so rounding that is small beside it in every direction stays small. The rows are taken in stages
that about double their number. A task checks its partition against the stage's allowance while it has the rows.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from bigpca._util.arrays import to_host
from bigpca.backends.base import Context
from bigpca.core.error_check import TooCoarseError, least_scatter
from bigpca.core.moments import Moments
from bigpca.core.rounding import Directions, Precision, Rounding
from bigpca.io.base import Partition, Source
from bigpca.kernels.base import Kernel
from bigpca.kernels.imputer import Imputer
from bigpca.passes.moments import Summarize
from bigpca.passes.prepared import Impute
from bigpca.passes.repair import exact_product, repaired
from bigpca.passes.runner import uncounted
from bigpca.passes.weak_directions import check_largest, weak_directions

Choices: TypeAlias = tuple[tuple[Precision, int], ...]

ROWS_PER_COLUMN = 12
"""With fewer rows so far, their smallest eigenvalues are far below those of the data."""
INT16_FROM = 48
"""With this many rows a column, 16-bit lanes may do, or do soon enough to look again before the rows have doubled."""
CPU_CHOICES: Choices = (("int16", 32), ("float32", 96), ("int16", 12))
"""From the quickest. Each is a precision, and the columns that there must be for each direction that is repaired."""
GPU_CHOICES: Choices = (("int16", 8),)


@dataclass(frozen=True, eq=False)
class Allowance:
    """How coarse the products of the next `rows` rows may be."""

    rows: int
    precision: Precision = "float64"
    most: Rounding | None = None
    """The largest error terms that they may have, all together."""
    weak: Directions | None = None
    """What must be repaired even so."""
    spent: int = 0
    step: np.ndarray | None = None
    """The largest steps that have been seen."""

    def after(self, moments: Moments) -> "Allowance":
        step = to_host(moments.rounding.step)
        step = step if self.step is None else np.maximum(step, self.step)
        return replace(self, spent=self.spent + moments.count + moments.rows_dropped, step=step)

    def covers(self, moments: Moments, n_rows: int) -> bool:
        assert self.most
        found, most, share = moments.rounding.to_host(), self.most, n_rows / self.rows
        within = (found.step <= most.step) & (found.slack <= share * most.slack)
        return bool(np.all(within & (found.jitter <= share**0.5 * most.jitter))) and not moments.absent.any()


def allowance_after(so_far: Moments, last: Allowance | None, choices: Choices, fewest_rows: int) -> Allowance:
    """For up to as many rows again as `so_far` has, with the first of `choices` that its scatter bears."""
    d, count = len(so_far.mean), so_far.count
    if count < ROWS_PER_COLUMN * d or so_far.absent.any():
        return Allowance(max(count, ROWS_PER_COLUMN * d - count))
    scatter = to_host(so_far.scatter)
    for precision, columns_each in choices:
        if precision == "int16" and count < INT16_FROM * d:
            continue
        rows = max(count // 2, fewest_rows) if precision != "int16" and count >= INT16_FROM * d else count
        most = Rounding.typical(precision, scatter.diagonal() / count, rows)
        if precision == "int16" and last and last.step is not None:
            step = np.maximum(most.step, 1.15 * last.step)
            most = replace(most, step=step, noise=rows * step**2)
        # The rows so far have none of this error, which halves its variance beside the whole.
        halved = replace(most, step=most.step / 2**0.5)
        few = max(2, d // columns_each)
        with suppress(TooCoarseError):
            check_largest(scatter, halved)
            return Allowance(rows, precision, most, weak_directions(scatter, least_scatter(halved, d), few))
    return Allowance(count)


@dataclass(frozen=True, eq=False)
class SummarizeWithin:
    """Its moments keep the error terms of the rounded products, even if those were discarded, for `Allowance.after`."""

    rounded: Summarize
    product_kernel: Kernel
    allowance: Allowance

    def __call__(self, partition: Partition, context: Context) -> Moments:
        moments, weak = self.rounded(partition, context), self.allowance.weak
        if moments.precision == "float64":
            return moments
        if not self.allowance.covers(moments, partition.table.n_rows):
            exact = replace(self.rounded, kernel=self.rounded.float64_kernel)(partition, uncounted(context))
            return replace(exact, rounding=moments.rounding) if exact.weight else exact
        if not (weak and moments.weight):
            return moments
        imputer = Imputer.after(self.rounded.missing, moments)
        product = exact_product(self.product_kernel, moments, weak, Impute(imputer))(partition, uncounted(context))
        return replace(repaired(moments, weak, product), rounding=moments.rounding)


class Stages(Source):
    """A stream, of which each pass takes the partitions that hold the next `rows` rows."""

    repeatable = False
    n_rows = None

    def __init__(self, stream: Source) -> None:
        self.stream, self.schema, self.weights = stream, stream.schema, stream.weights
        self.rows, self.ended = 0, False
        self.rest: Iterator[Partition] | None = None

    def partitions(self, rows: int) -> Iterator[Partition]:
        self.rest, left = self.rest or self.stream.partitions(rows), self.rows
        for partition in self.rest:
            yield partition
            if (left := left - partition.table.n_rows) <= 0:
                return
        self.ended = True
