"""Projection: what a model makes of each row, and the function that applies it to a block."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bigpca.arrays import Array, dense, is_sparse, namespace, on_device, row_range, score_dtype, to_host
from bigpca.grid import Grid
from bigpca.kernels.base import Affine, Kernel, Projector
from bigpca.kernels.portable import CACHED_VALUES, for_each_row, subtract
from bigpca.sources.base import Columns

DEVICE_VALUES = 2**22
"""The values that are centred in float64 at a time to keep a GPU busy."""
SPARSE_VALUES = 2**20
"""The most values of a sparse block that are made dense at a time, unless one row has more."""


class Distance(NamedTuple):
    """One number a row: `constant`, plus weighted squares of its scores and of what the axes leave of it."""

    factors: np.ndarray
    """(d,) What each centred column is multiplied by."""
    axes: np.ndarray
    along: np.ndarray
    """(k,) The weight of each squared score."""
    across: float
    constant: float = 0.0


@dataclass(frozen=True, eq=False)
class Projection:
    affine: Affine
    columns: Columns
    """The names that the input's columns must have, if they have names."""
    suits_float32: bool
    """Whether float32 arithmetic leaves every output about five digits of its own."""
    missing: str
    absent: np.ndarray
    """Which of the input's columns are ignored, whatever they hold."""
    fill: np.ndarray
    """What a missing value counts as once it is centred."""
    grid: Grid | None = None
    blank: np.ndarray | None = None
    """The numbers of the output's columns that are always NaN, if there are any."""
    distance: Distance | None = None
    """If given, it is the output, and `affine` only centres."""

    @property
    def width(self) -> int:
        return 1 if self.distance else self.affine.matrix.shape[1]

    def dtype(self, stored: np.dtype) -> np.dtype:
        """The type of the output for input stored as `stored`."""
        return np.dtype(np.float64) if self.distance else score_dtype(stored)

    def projector(self, kernel: Kernel) -> Projector:
        """As a kernel's, but a NaN that is meant to be in the output does not count against it."""
        direct = self._measurer(centred=False) if self.distance else kernel.projector(self.affine)
        if self.missing == "error" and not np.count_nonzero(self.absent) and self.blank is None:
            return direct
        zeros = np.zeros(len(self.absent))
        from_centred = (
            self._measurer(centred=True)
            if self.distance
            else kernel.projector(replace(self.affine, mean=zeros, mean_low=zeros))
        )

        def project(values: Array, out: Array) -> bool:
            finite = bool(direct(values, out)) or self._redo(values, out, from_centred)
            if self.blank is not None:
                out[:, namespace(out).asarray(self.blank)] = np.nan
            return finite

        return project

    def _redo(self, values: Array, out: Array, from_centred: Projector) -> bool:
        """Work out again the rows that did not come out finite, this time minding their gaps."""
        xp = namespace(values)
        failed = np.flatnonzero(~to_host(xp.isfinite(out).all(axis=1)))
        mean, mean_low, fill, absent = map(xp.asarray, (self.affine.mean, self.affine.mean_low, self.fill, self.absent))
        for span in _spans(len(failed), values):
            rows = xp.asarray(failed[span])
            with np.errstate(over="ignore", invalid="ignore"):
                centred = xp.where(absent, 0.0, subtract(dense(values[rows]), mean) - mean_low)
            gaps, result = xp.isnan(centred), xp.empty((len(rows), self.width), out.dtype)
            if (self.missing == "error" and gaps.any()) or not from_centred(xp.where(gaps, fill, centred), result):
                return False
            out[rows] = xp.where(gaps.any(axis=1)[:, None], np.nan, result) if self.missing == "drop" else result
        return True

    def _measurer(self, *, centred: bool) -> Projector:
        """The residual is formed before it is squared: a difference of two squared lengths would lose its digits."""
        assert self.distance
        factors, axes, along, across, constant = self.distance
        mean, mean_low = self.affine.mean, self.affine.mean_low
        on_host = mean, mean_low, factors, axes, along, np.full(len(mean), across)
        scaled = np.count_nonzero(factors != 1)
        constants: list[Array] = []  # made where the first block is

        def measure(values: Array, out: Array) -> Array:
            xp = namespace(values)
            constants[:] = constants or map(xp.asarray, on_host)
            mean, mean_low, factors, axes, along, weights = constants
            with np.errstate(over="ignore", invalid="ignore"):
                for span in _spans(values.shape[0], values):
                    rows = dense(row_range(values, span.start, span.stop))
                    if not centred:
                        rows = subtract(rows, mean)
                        rows -= for_each_row(mean_low, rows)
                    if scaled or centred:  # a copy, if they are the caller's
                        rows = rows * for_each_row(factors, rows)
                    scores = rows @ axes.T
                    total = (scores * scores) @ along + constant
                    if across:
                        rows -= scores @ axes
                        rows *= rows
                        total += rows @ weights
                    out[span, 0] = total
            return xp.isfinite(out).all()

        return measure


def _spans(n_rows: int, values: Array) -> Iterator[slice]:
    step = max(16, (DEVICE_VALUES if on_device(values) else CACHED_VALUES) // values.shape[1])
    if is_sparse(values):
        step = min(step, max(1, SPARSE_VALUES // values.shape[1]))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))
