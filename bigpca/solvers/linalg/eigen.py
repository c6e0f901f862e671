"""The leading eigenpairs of a scatter matrix, by the cheapest method that gets them right."""

import numpy as np

from bigpca._util.arrays import Array, namespace, on_device, to_host
from bigpca._util.blas import blas_threads, threads_for
from bigpca.kernels.choice import is_tiny
from bigpca.kernels.simd.targets import Target, best_target
from bigpca.solvers.linalg.dense import dense_eigenpairs
from bigpca.solvers.linalg.graded import NULL, graded_eigenpairs
from bigpca.solvers.linalg.lanczos import lanczos_eigenpairs
from bigpca.solvers.linalg.qr import orthonormalized
from bigpca.solvers.linalg.subspace import subspace_eigenpairs

RESOLVED = 1e-9
"""The share of the largest eigenvalue above which an ordinary eigensolver is sure to give four digits."""
COMPILED_FROM = 96
"""Below this width, compiled code would save a fit under 0.2 ms."""
FLOAT32_FROM = 1400
"""Below this width, checking a float32 solve costs as much as it saves."""
DEVICE_FROM = 192
"""Below this width a GPU's eigensolver is bound by latency, and slower than copying the matrix to the host."""


def leading_eigenpairs(
    matrix: Array,
    diagonal: np.ndarray,
    count: int,
    tolerance: float,
    seed: int,
    terms: int,
    share: float | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The `count` largest eigenvalues, falling, and their vectors as rows, both on the host.

    `tolerance` bounds the residuals, as a share of the largest eigenvalue. `diagonal` is positive, and `terms` is the
    number of rows that were summed. Given a `share` of the trace, there may be fewer: those that hold it, and a few
    more. It sets BLAS's threads itself, so the caller must not hold them.
    """
    if len(matrix) < DEVICE_FROM:
        matrix = to_host(matrix)
    values, components = plain_eigenpairs(matrix, diagonal.sum(), count, tolerance, seed, terms, share)
    unresolved = values < RESOLVED * values[0]
    # Where columns are scaled much alike, what is under this is null however they are scaled.
    null = NULL * min(1, 100 * diagonal.min() / diagonal.max())
    if not unresolved.any() or (null >= NULL / 10 and np.abs(values[unresolved]).max() < null * values[0]):
        return np.where(unresolved, 0.0, values), components
    del components
    with threads_for(4 * len(matrix) ** 3):
        return graded_eigenpairs(to_host(matrix), len(values))


def plain_eigenpairs(
    matrix: Array, trace: float, count: int, tolerance: float, seed: int, terms: int, share: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The same, but with errors that are small only beside the largest eigenvalue."""

    def enough(values: np.ndarray) -> int:
        return min(count, int(np.searchsorted(values.cumsum(), share * trace, "right")) + 3) if share else count

    if on_device(matrix):
        with blas_threads(1):
            values, vectors = subspace_eigenpairs(matrix, trace, count, tolerance, seed) or _on_device(matrix, count)
        return values[: enough(values)], vectors[: enough(values)]
    d = len(matrix)
    target = None if d < COMPILED_FROM or is_tiny(terms, d, d) else best_target()
    return (
        lanczos_eigenpairs(matrix, trace, count, tolerance, seed)
        or _from_float32(matrix, trace, count, tolerance, target)
        or dense_eigenpairs(matrix, count, enough, target, for_float32=tolerance > 1e-7)
    )


def _from_float32(
    matrix: np.ndarray, trace: float, count: int, tolerance: float, target: Target | None
) -> tuple[np.ndarray, np.ndarray] | None:
    """A float32 solve takes half the time, and on the flat spectra that defeat iteration it is usually enough."""
    d = len(matrix)
    if tolerance < 1e-7 or d < FLOAT32_FROM or count > d // 6:
        return None
    block = dense_eigenpairs(matrix, count, len, target, for_float32=True, reduced_in=np.float32)[1].T
    with blas_threads(1):
        block = orthonormalized(block.astype(np.float64))[0]
        image = matrix @ block / trace
        values, rotation = np.linalg.eigh(block.T @ image)
        block = block @ rotation
        residuals = np.linalg.norm(image @ rotation - block * values, axis=0)
    if values[0] < 0.01 * values[-1] or np.any(residuals > np.minimum(2 * tolerance * values[-1], 1e-5 * values)):
        return None
    return values[::-1] * trace, block.T[::-1]


def _on_device(matrix: Array, count: int) -> tuple[np.ndarray, np.ndarray]:
    import cupyx

    with cupyx.errstate(linalg="raise"):
        values, vectors = namespace(matrix).linalg.eigh(matrix)
    return to_host(values[-count:])[::-1], to_host(vectors.T[-count:])[::-1]
