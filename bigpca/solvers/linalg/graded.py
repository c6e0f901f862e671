"""Eigenpairs of a steep spectrum, where `eigh` would give small eigenvalues no correct digit."""

import numpy as np
import scipy

NULL = 1e-13
"""With the columns scaled alike, an eigenvalue under this share of the largest cannot be told from rounding."""
SMALLEST_PIVOT = 32 * np.finfo(np.float64).eps


def graded_eigenpairs(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Factor the matrix as F.T @ F and take F's SVD, which has only the square root of the matrix's range.

    The factor comes from the correlation matrix, so that rank is judged with the columns scaled alike.
    """
    d = len(matrix)
    norms = np.sqrt(matrix.diagonal())
    correlation = matrix / norms / norms[:, None]
    triangle, order, rank, _ = scipy.linalg.lapack.dpstrf(correlation.T, tol=SMALLEST_PIVOT, overwrite_a=True)
    factor = np.zeros((max(rank, count), d))
    factor[:rank, order - 1] = np.triu(triangle[:rank])
    del correlation, triangle
    # The squared length of the factor's longest row is between 1 and the correlation's largest eigenvalue.
    largest = np.einsum("ij,ij->i", factor, factor).max()
    factor *= norms

    # Pivoting puts large rows and columns first, the order in which the SVD keeps small values' own digits.
    factor, order = scipy.linalg.qr(factor, mode="r", pivoting=True, overwrite_a=True, check_finite=False)
    vectors, roots = scipy.linalg.svd(factor.T, full_matrices=False, overwrite_a=True, check_finite=False)[:2]
    del factor
    components = vectors.T[:, np.argsort(order)]

    values = roots**2
    values[rank:] = 0
    values[values < NULL * largest * (components**2 @ norms**2)] = 0
    falling = np.argsort(-values, kind="stable")[:count]
    return values[falling], components[falling]
