"""The sums of one block's columns. As in the other kernels, one of a column's own values is subtracted first."""

import numpy as np

from bigpca.arrays import Array, is_sparse, namespace, to_host
from bigpca.kernels.portable import subtract
from bigpca.kernels.simd.targets import Target
from bigpca.margins import Sums

NATIVE_ROWS = 256
"""Native code squares before it has the mean, which can cost as many roundings as there are rows."""


def block_sums(values: Array, weights: np.ndarray, target: Target | None) -> Sums:
    """An infinity or an overflow leaves the column's `squares` not finite."""
    with np.errstate(over="ignore", invalid="ignore"):
        if is_sparse(values):
            return _of_sparse(values, weights)
        if target and len(values) <= NATIVE_ROWS and values.strides[1] == values.itemsize:
            sums = _natively(values, weights, target)
        else:
            sums = _of_dense(values, weights)
        return sums if np.isfinite(sums.squares).all() else _with_gaps(values, weights)


def _natively(values: np.ndarray, weights: np.ndarray, target: Target) -> Sums:
    from bigpca.kernels.simd.margins import sums_and_squares

    origin = values[weights.argmax()].astype(np.float64)
    sums, squares = sums_and_squares(target, values, weights, origin)
    offset = sums / (weights.sum() or 1)
    return _sums(np.full(len(origin), weights.sum()), origin, offset, np.maximum(squares - sums * offset, 0))


def _of_dense(values: Array, weights: np.ndarray) -> Sums:
    origin, on_hand = values[int(weights.argmax())].astype(np.float64), namespace(values).asarray(weights)
    centred = subtract(values, origin)
    offset = on_hand @ centred / float(weights.sum() or 1)
    centred -= offset
    centred *= centred
    return _sums(np.full(len(origin), weights.sum()), *map(to_host, (origin, offset, on_hand @ centred)))


def _with_gaps(values: Array, weights: np.ndarray) -> Sums:
    xp = namespace(values)
    gaps = xp.isnan(values)
    present = xp.where(gaps, 0.0, xp.asarray(weights)[:, None])
    totals = present.sum(axis=0)
    origin = xp.where(totals > 0, values[present.argmax(axis=0), xp.arange(len(totals))].astype(np.float64), 0.0)
    centred = xp.where(gaps, 0.0, subtract(values, origin))
    offset = (present * centred).sum(axis=0) / xp.where(totals > 0, totals, 1.0)
    centred -= offset
    squares = (present * centred * centred).sum(axis=0)
    return _sums(*map(to_host, (totals, origin, offset, squares, gaps.sum(axis=0))))


def _of_sparse(values: Array, weights: np.ndarray) -> Sums:
    from bigpca.kernels.sparse import summed

    rows, d = summed(values), values.shape[1]
    columns, data, own = rows.indices.astype(np.intp), rows.data, np.repeat(weights, np.diff(rows.indptr))
    stored = np.bincount(columns, own, d)
    zeros = np.maximum(np.cumsum(weights)[-1] - stored, 0)  # summed in the same order, so exact for a full column
    missing = np.zeros(d)
    if (gaps := np.isnan(data)).any():
        missing = np.bincount(columns[gaps], minlength=d).astype(np.float64)
        columns, data, own = columns[~gaps], data[~gaps], own[~gaps]
        stored = np.bincount(columns, own, d)
    origin, totals = np.zeros(d), stored + zeros
    if (full := zeros < stored).any():
        chosen = full[columns] & (own > 0)
        origin[columns[chosen]] = data[chosen]
    centred = subtract(data, origin.take(columns))
    offset = (np.bincount(columns, own * centred, d) - zeros * origin) / np.where(totals > 0, totals, 1)
    centred -= offset.take(columns)
    squares = np.bincount(columns, own * centred * centred, d) + zeros * (origin + offset) * (origin + offset)
    return _sums(totals, origin, offset, squares, missing)


def _sums(weight: Array, origin: Array, offset: Array, squares: Array, missing: Array = None) -> Sums:
    mean = origin + offset
    return Sums(weight, mean, (origin - mean) + offset, squares, np.zeros(len(mean)) if missing is None else missing)
