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
from bigpca.weighting import column_weights

THREADED_FROM = 512
"""The width from which LAPACK gains from threads. It gets every core, since its bits depend on their number."""
SMALLEST_SCATTER = 1e-280
"""Below this, a column's squares have lost digits to underflow."""
NEIGHBOURS = 2
"""The eigenvalues past the last kept one that the check of rounding wants to see."""


def solve(summary: Summary, options: Options) -> Model | None:
    """The model of `summary`, or None if its products were rounded too coarsely for the axes asked for."""
    summary.check_gaps()
    check_size(summary.count, int(np.count_nonzero(~summary.moments.absent)), summary.weight, options)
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
    fill = np.zeros(d)
    if not options.center:
        fill, (mean, mean_low) = mean, np.zeros((2, d))
    scale = np.ones(d)
    if options.scale:
        scale[diagonal > 0] = np.sqrt(diagonal[diagonal > 0] / divisor)
    feature_weights, absent = column_weights(options.feature_weights, summary), moments.absent
    factors = feature_weights / scale
    if np.any(factors != 1):
        with np.errstate(over="ignore", invalid="ignore"):
            matrix, diagonal = _scaled(matrix, xp.asarray(factors)), diagonal * factors * factors
            _check_range(np.zeros(d), diagonal, scale=False)
    present = np.flatnonzero(~absent)
    if absent.any():
        matrix = matrix[xp.asarray(present)[:, None], xp.asarray(present)]

    rounded = moments.precision != "float64"
    most = len(present) if options.mle else min(summary.count, len(present))
    wanted = min(len(present), (options.n_axes or most) + rounded * NEIGHBOURS)
    tolerance = 5e-7 if summary.dtype == np.float32 else 1e-13  # well inside what is promised for each type
    values, axes = leading_eigenpairs(matrix, diagonal[present], wanted, tolerance, options.seed)
    if absent.any():
        axes = np.insert(axes, np.flatnonzero(absent) - np.arange(d - len(present)), 0, axis=1)
    kept = axes_to_keep(values[:most], diagonal.sum(), summary.weight, options)
    if rounded:
        rounding = moments.rounding.to_host().scaled(factors)
        if not rounding.allows(values, axes, most if options.mle else kept, standardized=options.scale):
            return None
    return Model(
        mean=mean,
        mean_low=mean_low,
        scale=scale,
        feature_weights=feature_weights,
        absent=absent,
        fill=fill,
        column_variances=diagonal / divisor,
        axes=with_signs_fixed(axes[:kept], summary.dtype),
        variances=values[:kept] / divisor,
        count=summary.count,
        weight=summary.weight,
        dtype=summary.dtype,
        missing=summary.missing,
        columns=summary.columns,
        grid=summary.grid,
    )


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
