"""Finds the directions in which rows vary too little for their rounding, mostly without an eigensolve."""

from dataclasses import replace

import numpy as np

from bigpca._util.arrays import device_of, to_host
from bigpca._util.blas import blas_threads, threads_for
from bigpca._util.devices import namespace_on
from bigpca.core.error_check import TooCoarseError, error_of_largest, least_scatter
from bigpca.core.moments import Moments
from bigpca.core.rounding import SHARE_OF_LARGEST, Directions, Rounding

POWER_STEPS = 4


def most_repaired(n_features: int) -> int:
    """Repairing more directions than this costs over half of a float64 pass."""
    return max(4, n_features // 8)


def weak_directions(scatter: np.ndarray, floor: np.ndarray, most: int) -> Directions | None:
    """Those in which `scatter` is under the diagonal matrix `floor`, if any. Raises if there are over `most`."""
    from scipy.linalg import eigh, lapack

    d, varies = len(scatter), scatter.diagonal() > 0
    units = np.sqrt(np.maximum(floor, 1e-12 * scatter.diagonal()))
    factors = np.divide(1, units, out=np.zeros(d), where=varies)

    def excess() -> np.ndarray:
        matrix = scatter * factors
        matrix *= factors[:, None]
        matrix[np.diag_indices(d)] += np.where(varies, -1, 1)
        return matrix.T

    with threads_for(d**3 // 3):
        if lapack.dpotrf(excess(), overwrite_a=True, clean=False)[1] == 0:
            return None
        blocks, pivots, _ = lapack.dsytrf(excess(), lwork=64 * d, overwrite_a=True)
        # By Sylvester's law of inertia. Each 2 x 2 pivot has one negative eigenvalue.
        count = np.count_nonzero(blocks.diagonal()[pivots > 0] <= 0) + np.count_nonzero(pivots < 0) // 2
        del blocks
        if count > most:
            raise TooCoarseError
        vectors = eigh(excess(), subset_by_value=(-np.inf, 0), overwrite_a=True, check_finite=False)[1].T
    if len(vectors) < count:  # LAPACK's subset driver can come back short when eigenvalues tie
        raise TooCoarseError
    return Directions(vectors * factors, vectors * units) if len(vectors) else None


def check_largest(scatter: np.ndarray, rounding: Rounding) -> None:
    """Raise unless errors are small beside the largest eigenvalue, with the columns as they are and standardized."""
    diagonal = scatter.diagonal()
    if not np.all(least_scatter(rounding, 0, SHARE_OF_LARGEST) <= 2 * diagonal):  # a weight may single out a column
        raise TooCoarseError
    if not diagonal.any():
        return
    deviations = np.sqrt(diagonal)
    for factors in np.full(len(diagonal), 1 / deviations.max()), 1 / np.where(diagonal > 0, deviations, np.inf):
        if not error_of_largest(rounding, diagonal, _under_largest(scatter, factors), factors) <= SHARE_OF_LARGEST:
            raise TooCoarseError


def _under_largest(scatter: np.ndarray, factors: np.ndarray) -> float:
    """A lower bound on the scaled matrix's largest eigenvalue. Its largest diagonal entry is 1."""
    vector = np.random.default_rng(0).standard_normal(len(scatter))
    with blas_threads(1):
        for _ in range(POWER_STEPS):
            vector = factors * (scatter @ (factors * vector / (np.linalg.norm(vector) or 1)))
    return max(1.0, float(np.linalg.norm(vector)))


def check_weak(moments: Moments, ties: float, spared: np.ndarray | float = 0) -> None:
    """Raise unless each eigenvalue has its four digits, even if `ties` of them coincide, or has been repaired.

    Those under `spared`, a diagonal matrix, need only be as close as eigenvalues of that size.
    """
    rounding = moments.rounding.to_host()
    if not rounding.any() or rounding.repaired:
        return
    floor = least_scatter(rounding, ties) - spared
    if floor.max() > 0 and (weak := weak_directions(to_host(moments.scatter), floor, most_repaired(len(floor)))):
        raise TooCoarseError(weak)


def certified(moments: Moments) -> Moments:
    """The moments without error terms, if no later fit or merge can make those matter. Otherwise it raises."""
    if moments.precision != "float64" and not moments.rounding.repaired:
        on_host = moments.to_host()
        check_largest(on_host.scatter, on_host.rounding)
        check_weak(on_host, len(moments.mean))
    return without_terms(moments)


def without_terms(moments: Moments) -> Moments:
    with namespace_on(device_of(moments.mean)):
        return replace(moments, rounding=Rounding.none(moments.mean))
