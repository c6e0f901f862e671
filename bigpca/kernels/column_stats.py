"""The mean and spread of a block's columns. As elsewhere, one of a column's own values is subtracted first."""

import numpy as np

from bigpca._util.arrays import Array, is_sparse, namespace, summed, to_host
from bigpca.core.column_stats import ColumnStats
from bigpca.kernels.centring import subtract

NATIVE_ROWS = 256
"""Native code squares before it has the mean, which can cost as many roundings as there are rows."""


@np.errstate(over="ignore", invalid="ignore")
def column_stats(values: Array, weights: np.ndarray) -> ColumnStats:
    if is_sparse(values):
        return _of_sparse(values, weights)
    stats = _of_dense(values, weights)
    return stats if np.isfinite(stats.squares).all() else with_missing(values, weights)


def _of_dense(values: Array, weights: np.ndarray) -> ColumnStats:
    xp = namespace(values)
    origin, row_weights = values[int(weights.argmax())].astype(np.float64), xp.asarray(weights)
    centred = subtract(values, origin)
    offset = row_weights @ centred / float(weights.sum() or 1)
    centred -= offset
    centred *= centred
    return about_origin(
        np.full(len(origin), weights.sum()), *to_host(xp.stack([origin, offset, row_weights @ centred]))
    )


@np.errstate(over="ignore", invalid="ignore")
def with_missing(values: Array, weights: np.ndarray) -> ColumnStats:
    xp = namespace(values)
    lacking, ones = xp.isnan(values), xp.ones(len(values))  # on a GPU, a product is quicker than a sum down a column
    present = xp.where(lacking, 0.0, xp.asarray(weights)[:, None])
    totals = ones @ present
    origin = xp.where(totals > 0, values[present.argmax(axis=0), xp.arange(len(totals))].astype(np.float64), 0.0)
    centred = xp.where(lacking, 0.0, subtract(values, origin))
    offset = ones @ (present * centred) / xp.where(totals > 0, totals, 1.0)
    centred -= offset
    squares = ones @ (present * centred * centred)
    return about_origin(*to_host(xp.stack([totals, origin, offset, squares, ones @ lacking.astype(np.float64)])))


def _of_sparse(values: Array, weights: np.ndarray) -> ColumnStats:
    rows, d = summed(values), values.shape[1]
    columns, data, own = rows.indices.astype(np.intp), rows.data, np.repeat(weights, np.diff(rows.indptr))
    stored = np.bincount(columns, own, d)
    zeros = np.maximum(np.cumsum(weights)[-1] - stored, 0)  # summed in the same order, so exact for a full column
    missing = np.zeros(d)
    if (lacking := np.isnan(data)).any():
        missing = np.bincount(columns[lacking], minlength=d).astype(np.float64)
        columns, data, own = columns[~lacking], data[~lacking], own[~lacking]
        stored = np.bincount(columns, own, d)
    origin, totals = np.zeros(d), stored + zeros
    if (full := zeros < stored).any():
        chosen = full[columns] & (own > 0)
        origin[columns[chosen]] = data[chosen]
    centred = subtract(data, origin.take(columns))
    offset = (np.bincount(columns, own * centred, d) - zeros * origin) / np.where(totals > 0, totals, 1)
    centred -= offset.take(columns)
    squares = np.bincount(columns, own * centred * centred, d) + zeros * (origin + offset) * (origin + offset)
    return about_origin(totals, origin, offset, squares, missing)


def about_origin(weight: Array, origin: Array, offset: Array, squares: Array, missing: Array = None) -> ColumnStats:
    mean = origin + offset
    return ColumnStats(
        weight, mean, (origin - mean) + offset, squares, np.zeros(len(mean)) if missing is None else missing
    )
