"""Margins: each column's mean and sum of squares, for the solvers that cannot afford a scatter matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bigpca.core.missing import pool_present


class ColumnStats(NamedTuple):
    """One number a column in each, over the values that are present. Always on the host."""

    weight: np.ndarray
    mean: np.ndarray
    mean_low: np.ndarray
    squares: np.ndarray
    """About the mean."""
    missing: np.ndarray
    """The values that are NaN, whatever their rows weigh."""


@dataclass(frozen=True, eq=False)
class Margins:
    count: int
    """The rows that were kept."""
    rows_dropped: int
    weight: float
    sums: np.ndarray
    """(5, d) The fields of `ColumnStats`."""

    @property
    def nbytes(self) -> int:
        return self.sums.nbytes

    @classmethod
    def empty(cls, n_features: int) -> "Margins":
        return cls(0, 0, 0.0, np.zeros((len(ColumnStats._fields), n_features)))


SPAN = 2**14
"""The columns that are merged at a time, to keep temporaries in cache."""


def merge_margins(parts: Sequence[Margins]) -> Margins:
    sums = np.empty_like(parts[0].sums)
    for start in range(0, sums.shape[1], SPAN):
        each = ColumnStats(*np.stack([part.sums[:, start : start + SPAN] for part in parts], axis=1))
        with np.errstate(over="ignore", invalid="ignore"):
            mean, mean_low, deviations = pool_present(each.weight, each.mean, each.mean_low)
            squares = (each.squares + each.weight * deviations**2).sum(axis=0)
        sums[:, start : start + SPAN] = ColumnStats(
            each.weight.sum(axis=0), mean, mean_low, squares, each.missing.sum(axis=0)
        )
    count, rows_dropped, weight = (
        sum(getattr(part, name) for part in parts) for name in ("count", "rows_dropped", "weight")
    )
    return Margins(count, rows_dropped, weight, sums)
