"""Block Lanczos with thick restarts, for a symmetric matrix that is known only by its products.

The block is at least as wide as the number of eigenpairs wanted, so repeated eigenvalues are all found.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bigpca._util.blas import threads_for
from bigpca.solvers.linalg.qr import orthonormalized


class Estimate(NamedTuple):
    """The Ritz pairs so far, falling. It is valid until the next is asked for."""

    values: np.ndarray
    residuals: np.ndarray
    basis: np.ndarray
    rotation: np.ndarray
    exact: bool
    """Whether the basis spans everything."""

    def vectors(self, count: int) -> np.ndarray:
        """As columns."""
        with threads_for(self.basis.size * count):
            return self.basis @ self.rotation[:, :count]


def estimates(
    multiply: Callable[[np.ndarray], np.ndarray], start: np.ndarray, locked: np.ndarray, blocks: int
) -> Iterator[Estimate]:
    """One for each product, in the space orthogonal to `locked`'s columns. The basis holds `blocks` blocks."""
    d, skipped = locked.shape
    room = min(d - skipped, blocks * start.shape[1])
    held = np.empty((d, skipped + room), order="F")
    held[:, :skipped] = locked
    basis, projected, size = held[:, skipped:], np.zeros((room, room)), 0
    block = _beyond(start[:, :room], locked)
    while True:
        image = multiply(block)
        last = slice(size, size + block.shape[1])
        basis[:, last], size = block, last.stop
        known = held[:, : skipped + size]
        with threads_for(known.size * block.shape[1]):
            overlap = known.T @ image
            image -= known @ overlap
            projected[:size, last] = overlap[skipped:]
            values, rotation = np.linalg.eigh(projected[:size, :size], UPLO="U")
            values, rotation = values[::-1], np.ascontiguousarray(rotation[:, ::-1])
        block = _beyond(image, known)
        with threads_for(image.size * block.shape[1]):
            residuals = np.linalg.norm(block.T @ image @ rotation[last], axis=0)
        estimate = Estimate(values, residuals, basis[:, :size], rotation, block.shape[1] == 0)
        yield estimate
        if size + block.shape[1] > room:
            size = max(start.shape[1], room // 2)
            basis[:, :size] = estimate.vectors(size)
            projected[:size, :size] = np.diag(values[:size])


def _beyond(block: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Orthonormal columns that span what `block` adds to `known`'s, padded with other new directions."""
    with threads_for((known.size + block.size) * block.shape[1]):
        if len(known) - known.shape[1] <= block.shape[1]:
            return np.linalg.qr(known, mode="complete")[0][:, known.shape[1] :]
        block, rng = orthonormalized(block)[0], np.random.default_rng(known.shape[1])
        while True:
            block, triangle = orthonormalized(block - known @ (known.T @ block))
            kept = np.linalg.svd(triangle, compute_uv=False)[-1]
            if kept > 0.5:
                return block
            lost = np.abs(triangle.diagonal()) < 1e-8
            block[:, lost] = rng.standard_normal((len(block), np.count_nonzero(lost)))
