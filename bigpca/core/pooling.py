"""The one formula that pools the means of groups of rows, exactly however large those means are."""

from typing import NamedTuple

import numpy as np

from bigpca._util.arrays import Array, namespace


class Pooled(NamedTuple):
    weight: float
    mean: Array
    mean_low: Array
    deviations: Array
    """(groups, d) Add `deviations.T @ deviations` to the groups' own scatter to get that of the whole."""


def pooled_mean(weights: np.ndarray, origins: Array, offsets: Array) -> tuple[Array, Array, Array]:
    """The mean of groups whose means are `origins + offsets`, its low part, and each group's distance from it.

    `weights` is on the host, with one for each group or, where values are missing, for each group and column.
    The two parts of a mean are never added: origins are subtracted from each other first, which is exact when they
    are large and close.
    """
    xp, totals = namespace(origins), weights.sum(axis=0)
    by_column = weights.ndim == 2
    heaviest = (weights.argmax(axis=0), np.arange(weights.shape[1])) if by_column else int(weights.argmax())
    origin, offset = origins[heaviest], offsets[heaviest]
    distances = (origins - origin) + (offsets - offset)
    if by_column:
        distances[weights == 0] = 0
        shift = (weights / np.where(totals > 0, totals, 1) * distances).sum(axis=0)
    else:
        shift = xp.asarray(weights / totals) @ distances
    distances -= shift
    shift += offset
    mean = origin + shift
    return mean, (origin - mean) + shift, distances


def pool(weights: np.ndarray, origins: Array, offsets: Array) -> Pooled:
    """Pool groups of complete rows. Their weights have a positive sum."""
    if len(weights) == 1:
        mean = origins[0] + offsets[0]
        return Pooled(float(weights[0]), mean, (origins[0] - mean) + offsets[0], namespace(mean).zeros(origins.shape))
    mean, mean_low, deviations = pooled_mean(weights, origins, offsets)
    deviations *= namespace(origins).asarray(np.sqrt(weights))[:, None]
    return Pooled(float(weights.sum()), mean, mean_low, deviations)
