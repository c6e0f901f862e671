"""The leading eigenpairs of a scatter matrix, by the cheapest method that gets them right."""

import numpy as np
import scipy.linalg

from bigpca.arrays import Array, namespace, on_device, to_host
from bigpca.solvers.graded import NULL, graded_eigenpairs
from bigpca.solvers.subspace import subspace_eigenpairs

RESOLVED = 1e-9
"""The share of the largest eigenvalue above which an ordinary eigensolver is sure to give four digits."""
DEVICE_FROM = 192
"""Below this width a GPU's eigensolver is bound by latency, and slower than copying the matrix to the host."""


def leading_eigenpairs(
    matrix: Array, diagonal: np.ndarray, count: int, tolerance: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `count` largest eigenvalues, falling, and their vectors as rows, both on the host.

    `tolerance` bounds the residuals, as a share of the largest eigenvalue.
    """
    varies = diagonal > 0
    if varies.all():
        return _of_varying_columns(matrix, diagonal, count, tolerance, seed)
    # A constant column is an exact eigenvector. Leaving it out keeps rounding from mixing it with others.
    values, axes = np.zeros(count), np.zeros((count, len(diagonal)))
    solved = min(count, int(varies.sum()))
    if solved:
        index = namespace(matrix).asarray(np.flatnonzero(varies))
        values[:solved], axes[:solved, varies] = _of_varying_columns(
            matrix[index[:, None], index], diagonal[varies], solved, tolerance, seed
        )
    axes[np.arange(solved, count), np.flatnonzero(~varies)[: count - solved]] = 1
    return values, axes


def _of_varying_columns(
    matrix: Array, diagonal: np.ndarray, count: int, tolerance: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    if len(matrix) < DEVICE_FROM:
        matrix = to_host(matrix)
    values, axes = subspace_eigenpairs(matrix, diagonal.sum(), count, tolerance, seed) or _dense(matrix, count)
    unresolved = values < RESOLVED * values[0]
    # Where columns are scaled much alike, what is under this is null however they are scaled.
    null = NULL * min(1, 100 * diagonal.min() / diagonal.max())
    if not unresolved.any() or (null >= NULL / 10 and np.abs(values[unresolved]).max() < null * values[0]):
        return np.where(unresolved, 0.0, values), axes
    del axes
    return graded_eigenpairs(to_host(matrix), count)


def _dense(matrix: Array, count: int) -> tuple[np.ndarray, np.ndarray]:
    d = len(matrix)
    values = np.empty(0)
    if on_device(matrix):
        import cupyx

        with cupyx.errstate(linalg="raise"):
            values, vectors = namespace(matrix).linalg.eigh(matrix)
    elif count <= d // 6:
        values, vectors = scipy.linalg.eigh(matrix, subset_by_index=(d - count, d - 1), check_finite=False)
    if len(values) < count:  # LAPACK's subset driver can come back short when eigenvalues tie
        values, vectors = np.linalg.eigh(matrix)
    return to_host(values[-count:])[::-1], to_host(vectors.T[-count:])[::-1]
