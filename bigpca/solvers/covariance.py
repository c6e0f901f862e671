"""The covariance_eigh solver: the eigenvectors of a summary's scatter matrix."""

import numpy as np

from bigpca.arrays import Array, namespace, on_device, to_host
from bigpca.blas import blas_threads
from bigpca.cuda import namespace_on
from bigpca.model import Model
from bigpca.options import Options, usable_cores
from bigpca.plan import STEEP_MATRICES, in_megabytes
from bigpca.solvers.eigen import leading_eigenpairs
from bigpca.solvers.finish import axes_to_keep, check_size, with_signs_fixed
from bigpca.summary import Summary

THREADED_FROM = 512
"""The width from which LAPACK gains from threads. It gets every core, since its bits depend on their number."""
SMALLEST_SCATTER = 1e-280
"""Below this, a column's squares have lost digits to underflow."""
NEIGHBOURS = 2
"""The eigenvalues past the last kept one that the check of rounding wants to see."""


def solve(summary: Summary, options: Options) -> Model | None:
    """The model of `summary`, or None if its products were rounded too coarsely for the axes asked for."""
    check_size(summary.count, summary.n_features, summary.weight, options)
    scatter = summary.moments.scatter
    if not on_device(scatter):
        _check_memory(STEEP_MATRICES * scatter.nbytes, options.memory_bytes)
    threads = usable_cores() if summary.n_features >= THREADED_FROM and not on_device(scatter) else 1
    with namespace_on(scatter.device.id if on_device(scatter) else None), blas_threads(threads):
        return _solve(summary, options)


def _solve(summary: Summary, options: Options) -> Model | None:
    moments, d, divisor = summary.moments, summary.n_features, summary.weight - 1
    matrix, xp = moments.scatter, namespace(moments.scatter)
    with np.errstate(over="ignore"):
        if not options.center:
            matrix = matrix + xp.outer(moments.mean, moments.weight * moments.mean)
        mean, mean_low, diagonal = to_host(xp.stack([moments.mean, moments.mean_low, matrix.diagonal()]))
        _check_range(mean, diagonal, options.scale)
    if not options.center:
        mean, mean_low = np.zeros((2, d))
    scale = np.ones(d)
    if options.scale:
        scale[diagonal > 0] = np.sqrt(diagonal[diagonal > 0] / divisor)
        matrix, diagonal = _scaled(matrix, xp.asarray(1 / scale)), diagonal / scale**2

    rounded = moments.precision != "float64"
    most = min(summary.count, d)
    wanted = min(d, (options.n_axes or most) + rounded * NEIGHBOURS)
    tolerance = 5e-7 if summary.dtype == np.float32 else 1e-13  # well inside what is promised for each type
    values, axes = leading_eigenpairs(matrix, diagonal, wanted, tolerance, options.seed)
    kept = axes_to_keep(values[:most], diagonal.sum(), options)
    if rounded:
        rounding = moments.rounding.to_host().scaled(1 / scale)
        if not rounding.allows(values, axes, kept, standardized=options.scale):
            return None
    axes = with_signs_fixed(axes[:kept], summary.dtype)
    return Model(mean, mean_low, scale, diagonal / divisor, axes, values[:kept] / divisor, summary.columns)


def _scaled(matrix: Array, factors: Array) -> Array:
    scaled = matrix * factors
    scaled *= factors[:, None]
    return scaled


def _check_memory(needed: int, limit: int | None) -> None:
    """A pass has been checked by its plan, but a summary may have come from elsewhere."""
    if limit is not None and needed > limit:
        raise MemoryError(f"The eigensolve needs {in_megabytes(needed)}, but memory_limit is {limit / 1e6:,g} MB.")


def _check_range(mean: np.ndarray, diagonal: np.ndarray, scale: bool) -> None:
    if not np.isfinite(diagonal.sum()):
        raise ValueError("The data is outside the range of float64: its sums of squares overflow. Rescale it.")
    vanished = diagonal < SMALLEST_SCATTER
    tiny = vanished & ((diagonal > 0) | ((mean != 0) & (np.abs(mean) < np.sqrt(SMALLEST_SCATTER))))
    if tiny.any() and (scale or vanished.all()):
        raise ValueError(
            f"Column {tiny.argmax()} is outside the range of float64: its squares underflow. "
            "Rescale it so that it varies by more than about 1e-140."
        )
