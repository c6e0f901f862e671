"""The scatter matrix times a thin matrix, without forming it: each block is multiplied forward and then back."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np

from bigpca.arrays import Array, is_sparse, namespace, to_host
from bigpca.kernels.base import Affine, Block, Kernel
from bigpca.kernels.choice import dense_kernel
from bigpca.kernels.portable import PortableKernel, subtract
from bigpca.kernels.simd.targets import best_target

ROWS = 256
"""In a dense block on the host."""


class Portable:
    """Products with the rows less `origin`. The native and sparse ones have the same methods."""

    def __init__(self, xp: Any, affine: Affine) -> None:
        self.origin, self.total = affine.mean, xp.zeros(affine.matrix.shape)
        self.on_hand = xp.asarray(affine.mean), xp.asarray(affine.matrix)

    def forward(self, values: Array) -> Array:
        """`(values - origin) @ matrix`"""
        self.rows = subtract(values, self.on_hand[0])
        return self.rows @ self.on_hand[1]

    def back(self, scores: Array) -> None:
        """Add the transpose of the last rows, times `scores`, to the result."""
        self.total += self.rows.T @ scores

    def result(self) -> np.ndarray:
        return to_host(self.total)


class Sparse:
    def __init__(self, kernel: Any, affine: Affine, off_centre: np.ndarray) -> None:
        self.origin = np.where(off_centre, affine.mean, 0)
        self.matrix, self.total = (
            kernel.operand(affine.matrix),
            kernel.operand(np.broadcast_to(0.0, affine.matrix.shape)),
        )

    def forward(self, values: Array) -> np.ndarray:
        from bigpca.kernels.sparse import shifted

        self.rows = shifted(values, self.origin)
        return self.matrix.product(self.rows)

    def back(self, scores: np.ndarray) -> None:
        self.total.add_transposed(self.rows, scores)

    def result(self) -> np.ndarray:
        return self.total.to_array()


def scatter_times(
    kernel: Kernel,
    blocks: Iterable[Block],
    affine: Affine,
    off_centre: np.ndarray,
    lanes: Literal["float32", "float64"],
) -> np.ndarray:
    """The blocks' scatter about `affine`'s mean, times its matrix. Sparse blocks are shifted where `off_centre`."""
    target = None if isinstance(dense_kernel(kernel), PortableKernel) else best_target()
    made: dict[Any, tuple[Any, np.ndarray, Array, Array]] = {}
    for values, weights in blocks:
        xp, recipe = namespace(values), None
        if target and not is_sparse(values):
            from bigpca.kernels.simd.sandwich import Sandwich, recipe_of

            values, recipe = recipe_of(target, values, lanes)
        if recipe not in made:
            if recipe:
                sandwich: Any = Sandwich(recipe, affine.mean, affine.matrix)
            else:
                sandwich = Sparse(kernel, affine, off_centre) if is_sparse(values) else Portable(xp, affine)
            shift = (sandwich.origin - affine.mean) - affine.mean_low
            made[recipe] = sandwich, shift, xp.asarray(shift @ affine.matrix), xp.zeros(affine.matrix.shape[1])
        sandwich, _, bias, sums = made[recipe]
        scores = sandwich.forward(values) + bias
        if weights is not None:
            scores *= xp.asarray(weights)[:, None]
        sums += scores.sum(axis=0)
        sandwich.back(scores)
    total = None
    for sandwich, shift, _, sums in made.values():
        part = np.outer(shift, to_host(sums))
        part += sandwich.result()
        total = part if total is None else total + part
    return np.zeros(affine.matrix.shape) if total is None else total
