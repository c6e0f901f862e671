"""Block Lanczos with thick restarts, for a symmetric matrix that is known only by its products.

An eigenvalue is found as many times as it is repeated, up to the width of the block.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import scipy

from bigpca._util.blas import threads_for
from bigpca._util.machine import usable_cores
from bigpca._util.threads import in_parts
from bigpca.kernels.simd.targets import Target
from bigpca.solvers.linalg.dense import Eigenpairs, dense_eigenpairs, threads_to_solve
from bigpca.solvers.linalg.qr import orthonormalized

Multiply: TypeAlias = Callable[[np.ndarray], np.ndarray]

BANDS = 12
PRODUCTS_IN_A_THREAD = 2**26
FLOAT32_RANGE, FLOAT64_RANGE = 4e-3, 1e-8
"""The smallest eigenvalue to which such products give four digits, as a share of the largest."""


@dataclass(eq=False)
class Estimate:
    """The Ritz pairs so far, falling. They are worked out when asked for, and valid until the next estimate is."""

    basis: np.ndarray
    projected: np.ndarray
    """The matrix in that basis, above the diagonal."""
    coupling: np.ndarray
    """What the product of the last block has along the next."""
    width: int
    count: int
    """The most pairs that will be asked for."""
    target: Target | None

    @cached_property
    def _eigenpairs(self) -> Eigenpairs:
        count, in_float32 = min(self.count, len(self.projected)), self.basis.dtype == np.float32
        values, rotation = dense_eigenpairs(self.projected, count, len, self.target, for_float32=in_float32)
        return values, np.ascontiguousarray(rotation.T)

    @property
    def values(self) -> np.ndarray:
        return self._eigenpairs[0]

    @property
    def exact(self) -> bool:
        """Whether the basis spans everything."""
        return len(self.coupling) == 0

    def residuals(self, count: int) -> np.ndarray:
        with threads_for(0):
            return np.linalg.norm(self.coupling @ self._eigenpairs[1][-self.coupling.shape[1] :, :count], axis=0)

    def vectors(self, count: int) -> np.ndarray:
        """As columns."""
        rotation = self._eigenpairs[1][:, :count]
        with threads_for(self.basis.size * count):
            return self.basis @ rotation.astype(self.basis.dtype, copy=False)

    def may_lack_copies(self, count: int, tolerance: float) -> bool:
        """Whether a block's worth of the first `count` values are so close that more of them may be hidden."""
        values = self.values[:count]
        lowest = values[self.width - 1 :]
        blur = 300 * np.minimum(tolerance * values[0], 1e-5 * lowest)
        return count > self.width and bool(np.any(values[: len(lowest)] - lowest <= blur))


def estimates(
    multiply: Multiply,
    start: np.ndarray,
    locked: np.ndarray,
    room: int,
    count: int,
    target: Target | None,
) -> Iterator[Estimate]:
    """One for each product, in the space orthogonal to `locked`'s columns. The basis holds `room` of `start`'s type."""
    d, skipped = locked.shape
    room = min(d - skipped, room)
    held = np.empty((d, skipped + room), start.dtype, "F")
    held[:, :skipped] = locked
    basis, projected, size = held[:, skipped:], np.zeros((room, room)), 0
    block, coupled = _beyond(start[:, :room], held[:, :skipped]), 0
    while True:
        image = multiply(block).astype(start.dtype, copy=False)
        last = slice(size, size + block.shape[1])
        basis[:, last], size = block, last.stop
        # Apart from rounding, the product lies along this block, the one before and the next.
        near = held[:, 0 if skipped else coupled : skipped + size]
        with threads_for(near.size * block.shape[1]):
            overlap = near.T @ image
            image -= near @ overlap
        projected[coupled:size, last], coupled = overlap[coupled - size :], last.start
        block = _beyond(image, held[:, : skipped + size])
        with threads_for(image.size * block.shape[1]):
            estimate = Estimate(
                basis[:, :size], projected[:size, :size], block.T @ image, start.shape[1], count, target
            )
        yield estimate
        if size + block.shape[1] > room:
            size, coupled = max(start.shape[1], room // 2), 0
            estimate = replace(estimate, count=size)
            basis[:, :size], values = estimate.vectors(size), estimate.values[:size]
            projected[:] = 0
            projected[:size, :size] = np.diag(values)


class TooSteepError(ArithmeticError):
    """The last eigenvalue is too small a share of the first for the products' precision."""


def lanczos_eigenpairs(
    matrix: np.ndarray,
    trace: float,
    count: int,
    tolerance: float,
    seed: int,
    target: Target | None,
    *,
    in_float32: bool,
) -> Eigenpairs | None:
    """As `leading_eigenpairs`, or None as soon as a dense solve looks cheaper."""
    # A narrower block takes fewer products in all, but is bound by reading a matrix that no cache holds.
    d, width = len(matrix), 8 if len(matrix) < 1500 else 16
    worth, due = 0.3 * d, 2 * count + 32 + 5 * width
    if due > 0.8 * worth:  # `worth` is the number of products that cost as much as a dense solve
        return None
    start = (np.random.default_rng(seed).random((d, width)) - 0.5).astype(np.float32 if in_float32 else np.float64)
    multiply = (_float32_product if in_float32 else _product)(matrix, trace)
    for estimate in estimates(multiply, start, np.empty((d, 0)), int(2 * worth), count + 2 * width + 1, target):
        if (size := estimate.basis.shape[1]) < due:
            continue
        values = estimate.values[:count]
        if values[-1] < (FLOAT32_RANGE if in_float32 else FLOAT64_RANGE) * values[0]:
            raise TooSteepError
        excess = (estimate.residuals(count) / np.minimum(tolerance * values[0], 1e-5 * values)).max()
        if excess <= 1:
            return None if estimate.may_lack_copies(count, tolerance) else (values * trace, estimate.vectors(count).T)
        beyond = max(estimate.values[count + 2 * width], 1e-3 * values[-1])
        rate = math.acosh(2 * values[-1] / beyond - 1) + 1e-9  # Chebyshev's, which is hopeful while gaps are rough
        due = size + width * math.ceil(1.4 * math.log(2 * excess) / rate)
        if due > min(size + 0.5 * worth, 1.8 * worth):
            break
    return None


def _product(matrix: np.ndarray, trace: float) -> Multiply:
    """These use SciPy's BLAS, whose threads a dense solve can go on with. NumPy's would stall them."""
    columns = np.ascontiguousarray(matrix).T

    def multiply(block: np.ndarray) -> np.ndarray:
        with threads_to_solve(len(matrix)):
            return scipy.linalg.blas.dgemm(1 / trace, columns, block)

    return multiply


def _float32_product(matrix: np.ndarray, trace: float) -> Multiply:
    """Only bands of the upper triangle are copied. Each is used twice, so its square on the diagonal is halved."""
    height, sgemm = -(-len(matrix) // BANDS), scipy.linalg.blas.sgemm
    bands = {
        top: (matrix[top : top + height, top:] / trace).astype(np.float32) for top in range(0, len(matrix), height)
    }
    for band in bands.values():
        band[:, :height] /= 2

    def multiply(block: np.ndarray) -> np.ndarray:
        block, image = np.ascontiguousarray(block), np.zeros(block.shape, np.float32)
        with threads_to_solve(len(matrix)):
            for top, band in bands.items():
                sgemm(1, block[top:].T, band.T, 1, image[top : top + height].T, overwrite_c=True)
                sgemm(1, block[top : top + height].T, band.T, 1, image[top:].T, trans_b=True, overwrite_c=True)
        return image

    return multiply


def _beyond(block: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Orthonormal columns that span what `block` adds to `known`'s, padded with other new directions."""
    with threads_for(block.size * block.shape[1]):
        if len(known) - known.shape[1] <= block.shape[1]:
            return np.linalg.qr(known, mode="complete")[0][:, known.shape[1] :]
        block, rng = orthonormalized(block)[0], np.random.default_rng(known.shape[1])
        while True:
            block, triangle = orthonormalized(_without(block, known))
            kept = np.linalg.svd(triangle, compute_uv=False)[-1]
            if kept > 0.5:
                return block
            lost = np.abs(triangle.diagonal()) < 1e-8
            block[:, lost] = rng.standard_normal((len(block), np.count_nonzero(lost)))


def _without(block: np.ndarray, known: np.ndarray) -> np.ndarray:
    """What `block` has across `known`'s columns. BLAS's own threads would spin on, and slow the next pass."""
    parts = min(usable_cores(), known.size * block.shape[1] // PRODUCTS_IN_A_THREAD)
    if parts < 2:
        return block - known @ (known.T @ block)
    along = sum(in_parts(lambda start, stop: known[start:stop].T @ block[start:stop], len(block), parts))
    return np.vstack(in_parts(lambda start, stop: block[start:stop] - known[start:stop] @ along, len(block), parts))
