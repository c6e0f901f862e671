"""One number a row, such as T-squared or the reconstruction error, from array operations in float64."""

from collections.abc import Iterator

import numpy as np

from bigpca._util.arrays import Array, dense, is_sparse, namespace, on_device, row_range
from bigpca.core.projection import Affine, Distance
from bigpca.kernels.base import Projector
from bigpca.kernels.centring import CACHED_VALUES, for_each_row, subtract

DEVICE_VALUES = 2**22
"""The values that are centred in float64 at a time to keep a GPU busy."""
SPARSE_VALUES = 2**20
"""The most values of a sparse block that are made dense at a time, unless one row has more."""


def distances(affine: Affine, distance: Distance) -> Projector:
    """The residual is formed before it is squared: a difference of two squared lengths would lose its digits."""
    factors, components, along, across, constant = distance
    on_host = affine.mean, affine.mean_low, factors, components, along, np.full(len(factors), across)
    scaled = np.count_nonzero(factors != 1)
    constants: list[Array] = []  # made where the first block is

    def measure(values: Array, out: Array) -> Array:
        xp = namespace(values)
        constants[:] = constants or map(xp.asarray, on_host)
        mean, mean_low, factors, components, along, weights = constants
        with np.errstate(over="ignore", invalid="ignore"):
            for span in spans(values.shape[0], values):
                rows = subtract(dense(row_range(values, span.start, span.stop)), mean)
                rows -= for_each_row(mean_low, rows)
                if scaled:
                    rows *= for_each_row(factors, rows)
                scores = rows @ components.T
                total = (scores * scores) @ along + constant
                if across:
                    rows -= scores @ components
                    rows *= rows
                    total += rows @ weights
                out[span, 0] = total
        return xp.isfinite(out).all()

    return measure


def spans(n_rows: int, values: Array) -> Iterator[slice]:
    """Runs of rows that are small enough to copy as float64."""
    step = max(16, (DEVICE_VALUES if on_device(values) else CACHED_VALUES) // values.shape[1])
    if is_sparse(values):
        step = min(step, max(1, SPARSE_VALUES // values.shape[1]))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))
