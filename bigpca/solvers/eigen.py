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

    `tolerance` bounds the residuals, as a share of the largest eigenvalue. `diagonal` is positive.
    """
    if len(matrix) < DEVICE_FROM:
        matrix = to_host(matrix)
    values, axes = plain_eigenpairs(matrix, diagonal.sum(), count, tolerance, seed)
    unresolved = values < RESOLVED * values[0]
    # Where columns are scaled much alike, what is under this is null however they are scaled.
    null = NULL * min(1, 100 * diagonal.min() / diagonal.max())
    if not unresolved.any() or (null >= NULL / 10 and np.abs(values[unresolved]).max() < null * values[0]):
        return np.where(unresolved, 0.0, values), axes
    del axes
    return graded_eigenpairs(to_host(matrix), count)


def plain_eigenpairs(
    matrix: Array, trace: float, count: int, tolerance: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The same, but with errors that are small only beside the largest eigenvalue."""
    return subspace_eigenpairs(matrix, trace, count, tolerance, seed) or _dense(matrix, count)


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
