"""The covariance_eigh solver: the eigenvectors of a summary's scatter matrix."""

import numpy as np

from bigpca._util.arrays import Array, device_of, namespace, on_device, to_host
from bigpca._util.blas import blas_threads
from bigpca._util.devices import namespace_on
from bigpca._util.memory import check_limit
from bigpca.core.error_check import check_eigenpairs, check_remainder
from bigpca.core.model import Model
from bigpca.core.profile import Profile
from bigpca.core.summary import Summary
from bigpca.options import Options
from bigpca.passes.forecast import LIKELY_TIES, need_of
from bigpca.passes.plan import STEEP_MATRICES
from bigpca.passes.summarize import summarize_for
from bigpca.passes.weak_directions import check_weak
from bigpca.solvers.finish import components_to_keep
from bigpca.solvers.linalg.eigen import leading_eigenpairs
from bigpca.solvers.linalg.graded import NULL
from bigpca.solvers.problem import Problem
from bigpca.solvers.scaling import Scaling

NEIGHBOURS = 2
"""The eigenvalues past the last kept one that the check of rounding wants to see."""


def solve(problem: Problem) -> Model:
    options, d = problem.runner.options, problem.runner.source.schema.n_features
    need = need_of(options, d)

    def model_and_summary(summary: Summary) -> tuple[Model, Summary]:
        if options.share:  # after more rows, it may keep any eigenvalue above about this
            squares = to_host(summary.moments.scatter.diagonal())
            spared = (1 - options.share) * (squares if options.scale else squares.mean())
            check_weak(summary.moments, LIKELY_TIES, spared)
        elif need == "all":  # a Cholesky factor finds most doubts far sooner than an eigensolve
            check_weak(summary.moments, LIKELY_TIES)
        return model_of(summary, options), summary

    model, problem.summary = summarize_for(problem.runner, need, model_and_summary, problem.checkpoint)
    return model


def model_of(summary: Summary, options: Options) -> Model:
    """Raises `TooCoarseError` if the summary's products were rounded too coarsely for the components asked for."""
    scaling = Scaling(Profile.of(summary), options)
    rounding = None if summary.precision == "float64" else summary.moments.rounding.to_host()
    rounded, count = bool(rounding and rounding.any()), options.fixed_components or scaling.most
    values, components = eigenpairs(summary, scaling, count + rounded * NEIGHBOURS, options, options.share)
    values, components = scaling.completed(values, components, min(count, len(values) or 1) if options.share else count)
    kept = components_to_keep(values[: scaling.most], scaling.trace, summary.weight, options)
    factors, checked = scaling.factors, scaling.most if options.mle else kept
    if rounding and rounded:
        with blas_threads(1):
            check_eigenpairs(
                rounding, values, components, checked, factors, scaling.diagonal, standardized=options.scale
            )
    rest = scaling.trace - values[:kept].sum()
    remainder = 0.0 if scaling.leaves_nothing(values[:kept]) else None
    if scaling.leaves_little(values[:kept]):
        rest = remainder = _remainder(summary, scaling, components[:kept], options)
    if rounding and rounded and kept < scaling.n_varying:
        with blas_threads(1):
            check_remainder(rounding, rest, components[:kept], factors, scaling.diagonal)
    return scaling.model(values[:kept], components[:kept], remainder)


def eigenpairs(
    summary: Summary, scaling: Scaling, count: int, options: Options, share: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` leading eigenpairs of the scaled scatter matrix, over the columns that vary."""
    matrix, varies = summary.moments.scatter, scaling.varies
    if not on_device(matrix):  # a pass has been checked by its plan, but a summary may have come from elsewhere
        check_limit(STEEP_MATRICES * matrix.nbytes, options.memory_bytes, "The eigensolve")
    if not scaling.n_varying:
        return np.empty(0), np.empty((0, 0))
    with namespace_on(device_of(matrix)):
        matrix = _prepared(summary, scaling, options)
        diagonal, count, tolerance = scaling.diagonal[varies], min(count, len(matrix)), tolerance_for(summary.dtype)
        return leading_eigenpairs(matrix, diagonal, count, tolerance, options.seed, summary.count, share)


def tolerance_for(dtype: np.dtype) -> float:
    """Well inside what is promised for each type."""
    return 5e-7 if dtype == np.float32 else 1e-13


def _prepared(summary: Summary, scaling: Scaling, options: Options) -> Array:
    """The scaled scatter matrix, over the columns that vary."""
    moments = summary.moments
    matrix, xp = moments.scatter, namespace(moments.scatter)
    if not options.center:
        matrix = matrix + xp.outer(moments.mean, moments.weight * moments.mean)
    if options.scale or options.feature_weights is not None:
        matrix = _scaled(matrix, xp.asarray(scaling.factors))
    if scaling.n_varying < len(matrix):
        index = xp.asarray(np.flatnonzero(scaling.varies))
        matrix = matrix[index[:, None], index]
    return matrix


def _remainder(summary: Summary, scaling: Scaling, components: np.ndarray, options: Options) -> float:
    """The trace with `components` projected out of both sides, so that a loud column's rounding goes too."""
    with blas_threads(1):
        matrix = _prepared(summary.to_host(), scaling, options)
        varying = components[:, scaling.varies]
        across = np.eye(len(matrix)) - varying.T @ varying
        return scaling.above_rounding(float(np.vdot(across, matrix - matrix @ varying.T @ varying)), components, NULL)


def _scaled(matrix: Array, factors: Array) -> Array:
    scaled = matrix * factors
    scaled *= factors[:, None]
    return scaled
