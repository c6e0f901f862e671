"""Each column's mean and spread, for the solvers that cannot afford a scatter matrix."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bigpca.core.pooling import pooled_mean

SPAN = 2**14
"""The columns that are merged at a time, to keep temporaries in cache."""


class ColumnStats(NamedTuple):
    """One number a column in each, over the values that are present. Always on the host."""

    weight: np.ndarray
    mean: np.ndarray
    mean_low: np.ndarray
    squares: np.ndarray
    """About the mean."""
    missing: np.ndarray
    """The values that are NaN, whatever their rows weigh."""


@np.errstate(over="ignore", invalid="ignore")
def merge_stats(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Each part, and the result, is the fields of a `ColumnStats` as a (5, d) array."""
    merged = np.empty_like(parts[0])
    for start in range(0, merged.shape[1], SPAN):
        span = slice(start, start + SPAN)
        each = ColumnStats(*np.stack([part[:, span] for part in parts], axis=1))
        mean, mean_low, distances = pooled_mean(each.weight, each.mean, each.mean_low)
        squares = (each.squares + each.weight * distances**2).sum(axis=0)
        merged[:, span] = ColumnStats(each.weight.sum(axis=0), mean, mean_low, squares, each.missing.sum(axis=0))
    return merged
