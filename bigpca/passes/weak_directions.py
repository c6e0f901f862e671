"""Finds the directions in which rows vary too little for their rounding, without an eigensolve."""

from typing import NamedTuple

import numpy as np

from bigpca._util.arrays import to_host
from bigpca._util.blas import threads_for
from bigpca.core.error_check import TooCoarseError, least_scatter
from bigpca.core.moments import Moments
from bigpca.core.rounding import Directions

NEARLY_WEAK = 1.15
"""Directions under this many times the floor are repaired along with those under it."""
SPARE = 8
"""Vectors that inverse iteration carries beside those that are wanted."""


class Excess(NamedTuple):
    """What a scatter matrix has over a floor, once its `weak` directions have been lifted."""

    weak: Directions | None
    factors: np.ndarray
    """They scale the columns so that the floor is the identity."""
    lower: np.ndarray
    """The Cholesky factor of the scaled excess. What is above its diagonal is junk."""


def most_repaired(n_features: int) -> int:
    """Repairing more directions than this costs over half of a float64 pass."""
    return max(4, n_features // 8)


def check_weak(moments: Moments, ties: float, spared: np.ndarray | float = 0) -> None:
    """Raise unless each eigenvalue has its four digits, even if `ties` of them coincide, or has been repaired.

    Those under `spared`, a diagonal matrix, need only be as close as eigenvalues of that size.
    """
    rounding = moments.rounding.to_host()
    if not rounding.any() or rounding.repaired or np.all((floor := least_scatter(rounding, ties)) <= spared):
        return
    if weak := excess_over(to_host(moments.scatter), floor, most_repaired(len(floor)), spared=spared).weak:
        raise TooCoarseError(weak)


def excess_over(
    scatter: np.ndarray,
    floor: np.ndarray,
    most: int,
    *,
    spared: np.ndarray | float = 0,
    expected: int = 0,
    crowding: float = np.inf,
) -> Excess:
    """Raises if `scatter + spared` is under the diagonal matrix `floor` in more than `most` directions.

    To save time, the caller may tell how many are `expected`, and that it has no use for a result whose scaled
    eigenvalues have reciprocals that add up to more than `crowding`.
    """
    from scipy.linalg import blas

    d, varies = len(scatter), scatter.diagonal() > 0
    units = np.sqrt(np.maximum(floor, 1e-12 * scatter.diagonal()))
    factors, matrix = np.divide(1, units, out=np.zeros(d), where=varies), np.empty((d, d))

    def scaled(shift: float) -> np.ndarray:
        """In Fortran order. Each call overwrites the last."""
        np.multiply(np.multiply(scatter, factors, out=matrix), factors[:, None], out=matrix)
        matrix[np.diag_indices(d)] += np.where(varies, shift + spared * factors**2, 1e3)
        return matrix.T

    with threads_for(d**3 // 3):
        if not expected and (lower := _cholesky(scaled(-1))) is not None:
            return Excess(None, factors, lower)
        if (lower := _cholesky(scaled(1e-3))) is None:  # rounding can take a null direction below zero
            raise TooCoarseError
        vectors = _weakest(lower, max(expected, SPARE), most, crowding)
        lifted = blas.dsyrk(10, vectors, 1, scaled(-1), lower=True, overwrite_c=True) if vectors.size else scaled(-1)
        if (lower := _cholesky(lifted)) is None:
            raise TooCoarseError
    return Excess(Directions(vectors.T * factors, vectors.T * units) if vectors.size else None, factors, lower)


def _cholesky(matrix: np.ndarray) -> np.ndarray | None:
    from scipy.linalg import lapack

    lower, failed = lapack.dpotrf(matrix, lower=True, overwrite_a=True, clean=False)
    return None if failed else lower


def _weakest(lower: np.ndarray, expected: int, most: int, crowding: float) -> np.ndarray:
    """As columns, the eigenvectors under `NEARLY_WEAK` of the matrix with this factor, by block inverse iteration."""
    from scipy.linalg import blas, lapack

    d, rng, width = len(lower), np.random.default_rng(0), expected + SPARE
    while True:
        block = probes = rng.standard_normal((min(width, most + SPARE, d), d)).T
        for _ in range(3):
            block = lapack.dpotrs(lower, block, lower=True)[0]
        block = np.linalg.qr(block)[0]
        image = blas.dtrmm(1, lower, block, lower=True, trans_a=True)
        values, rotation = np.linalg.eigh(image.T @ image)
        count = int(np.count_nonzero(values < NEARLY_WEAK))
        if count > most:
            raise TooCoarseError
        if len(values) >= min(count + SPARE, d):
            return block @ rotation[:, :count]
        across = blas.dtrsm(1, lower, probes - block @ (block.T @ probes), lower=True)
        if np.square(across).sum() / len(values) > (most - count) / values[-1] + crowding:
            raise TooCoarseError
        width = 7 * width // 2
