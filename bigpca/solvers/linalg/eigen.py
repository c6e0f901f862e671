"""The leading eigenpairs of a scatter matrix, by the cheapest method that gets them right."""

from contextlib import nullcontext, suppress

import numpy as np

from bigpca._util.arrays import Array, namespace, on_device, to_host
from bigpca._util.blas import blas_threads, threads_for
from bigpca.kernels.choice import is_tiny
from bigpca.kernels.simd.targets import Target, best_target
from bigpca.solvers.linalg.dense import BLAS_THREADS_FROM, Eigenpairs, dense_eigenpairs
from bigpca.solvers.linalg.graded import NULL, graded_eigenpairs
from bigpca.solvers.linalg.lanczos import FLOAT32_RANGE, TooSteepError, lanczos_eigenpairs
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
) -> Eigenpairs:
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
) -> Eigenpairs:
    """The same, but with errors that are small only beside the largest eigenvalue."""

    def enough(values: np.ndarray) -> int:
        return min(count, int(np.searchsorted(values.cumsum(), share * trace, "right")) + 3) if share else count

    if on_device(matrix):
        with blas_threads(1):
            values, vectors = subspace_eigenpairs(matrix, trace, count, tolerance, seed) or _on_device(matrix, count)
        return values[: enough(values)], vectors[: enough(values)]
    d = len(matrix)
    target = None if d < COMPILED_FROM or is_tiny(terms, d, d) else best_target()
    for_float32 = tolerance > 1e-7
    if for_float32 and d >= FLOAT32_FROM and count <= d // 6:
        with suppress(TooSteepError):
            return _from_float32(matrix, trace, count, tolerance, seed, target)
    # Taking one thread for the whole of a short iteration saves a tenth of its time.
    with suppress(TooSteepError), blas_threads(1) if d < BLAS_THREADS_FROM else nullcontext():
        if found := lanczos_eigenpairs(matrix, trace, count, tolerance, seed, target, in_float32=False):
            return found
    return dense_eigenpairs(matrix, count, enough, target, for_float32=for_float32)


def _from_float32(
    matrix: np.ndarray, trace: float, count: int, tolerance: float, seed: int, target: Target | None
) -> Eigenpairs:
    """Vectors are found in float32, in half the time. Their values and residuals are then worked out in float64."""
    found = lanczos_eigenpairs(matrix, trace, count, tolerance, seed, target, in_float32=True)
    found = found or dense_eigenpairs(matrix, count, len, target, for_float32=True, reduced_in=np.float32)
    with blas_threads(1):
        block = orthonormalized(found[1].T.astype(np.float64))[0]
        image = (block.T @ matrix).T / trace
        values, rotation = (part[..., ::-1] for part in np.linalg.eigh(block.T @ image))
        image = image @ rotation
        residuals = np.linalg.norm(image - block @ rotation * values, axis=0)
        allowed = 4 * np.minimum(tolerance * values[0], 1e-5 * values)
        if values[-1] < FLOAT32_RANGE / 4 * values[0] or np.any(residuals > allowed):
            raise TooSteepError
        # The product is one more step of iteration. If little variance is left, it takes float32's rounding out.
        return values * trace, orthonormalized(image)[0].T


def _on_device(matrix: Array, count: int) -> Eigenpairs:
    import cupyx

    with cupyx.errstate(linalg="raise"):
        values, vectors = namespace(matrix).linalg.eigh(matrix)
    return to_host(values[-count:])[::-1], to_host(vectors.T[-count:])[::-1]
