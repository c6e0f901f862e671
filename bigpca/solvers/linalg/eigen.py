"""The leading eigenpairs of a scatter matrix, by the cheapest method that gets them right."""

import numpy as np
import scipy.linalg

from bigpca._util.arrays import Array, namespace, on_device, to_host
from bigpca.solvers.linalg.graded import NULL, graded_eigenpairs
from bigpca.solvers.linalg.lanczos import lanczos_eigenpairs
from bigpca.solvers.linalg.subspace import subspace_eigenpairs

RESOLVED = 1e-9
"""The share of the largest eigenvalue above which an ordinary eigensolver is sure to give four digits."""
FLOAT32_FROM = 640
"""Below this width a dense solve is a small part of any fit."""
DEVICE_FROM = 192
"""Below this width a GPU's eigensolver is bound by latency, and slower than copying the matrix to the host."""


def leading_eigenpairs(
    matrix: Array, diagonal: np.ndarray, count: int, tolerance: float, seed: int, share: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The `count` largest eigenvalues, falling, and their vectors as rows, both on the host.

    `tolerance` bounds the residuals, as a share of the largest eigenvalue. `diagonal` is positive. Given a `share`
    of the trace, there may be fewer: those that hold it, and a few more.
    """
    if len(matrix) < DEVICE_FROM:
        matrix = to_host(matrix)
    values, components = plain_eigenpairs(matrix, diagonal.sum(), count, tolerance, seed)
    if share and (enough := int(np.searchsorted(values.cumsum(), share * diagonal.sum(), "right")) + 3) < count:
        values, components, count = values[:enough], components[:enough], enough
    unresolved = values < RESOLVED * values[0]
    # Where columns are scaled much alike, what is under this is null however they are scaled.
    null = NULL * min(1, 100 * diagonal.min() / diagonal.max())
    if not unresolved.any() or (null >= NULL / 10 and np.abs(values[unresolved]).max() < null * values[0]):
        return np.where(unresolved, 0.0, values), components
    del components
    return graded_eigenpairs(to_host(matrix), count)


def plain_eigenpairs(
    matrix: Array, trace: float, count: int, tolerance: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The same, but with errors that are small only beside the largest eigenvalue."""
    iterate = subspace_eigenpairs if on_device(matrix) else lanczos_eigenpairs
    return (
        iterate(matrix, trace, count, tolerance, seed)
        or _from_float32(matrix, trace, count, tolerance)
        or _dense(matrix, count)
    )


def _from_float32(matrix: Array, trace: float, count: int, tolerance: float) -> tuple[np.ndarray, np.ndarray] | None:
    """A float32 solve takes half the time, and on the flat spectra that defeat iteration it is usually enough."""
    d = len(matrix)
    if on_device(matrix) or tolerance < 1e-7 or d < FLOAT32_FROM or count > d // 6:
        return None
    in_float32 = np.divide(matrix, trace, out=np.empty((d, d), np.float32), casting="same_kind")
    block = scipy.linalg.eigh(in_float32.T, subset_by_index=(d - count, d - 1), overwrite_a=True, check_finite=False)[1]
    if block.shape[1] < count:
        return None
    block = np.linalg.qr(block.astype(np.float64))[0]
    image = matrix @ block / trace
    values, rotation = np.linalg.eigh(block.T @ image)
    block = block @ rotation
    residuals = np.linalg.norm(image @ rotation - block * values, axis=0)
    if values[0] < 0.01 * values[-1] or np.any(residuals > np.minimum(2 * tolerance * values[-1], 1e-5 * values)):
        return None
    return values[::-1] * trace, block.T[::-1]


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
