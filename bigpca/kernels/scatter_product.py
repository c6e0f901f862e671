"""The scatter matrix times a thin matrix, without forming it: each block is multiplied forward and then back."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from bigpca._util.arrays import Array, to_host
from bigpca.core.block import Block
from bigpca.core.projection import Affine
from bigpca.kernels.centring import CACHED_VALUES, subtract

PRODUCT_ROWS = 256
"""The dense rows that are multiplied at a time on the host."""


class Product:
    """A running sum. Rows are multiplied less `origin`, and the rest of the mean is taken out of the products."""

    def __init__(self, affine: Affine, origin: np.ndarray, xp: Any = np) -> None:
        self.xp, self.shift = xp, (origin - affine.mean) - affine.mean_low
        self.bias, self.score_sums = xp.asarray(self.shift @ affine.matrix), xp.zeros(affine.matrix.shape[1])

    def add(self, values: Array, weights: np.ndarray | None) -> None:
        raise NotImplementedError

    def total(self) -> np.ndarray:
        """The sum of `(values - origin).T @ scores`, in a float64 array that the caller may change."""
        raise NotImplementedError

    def centred(self, scores: Array, weights: np.ndarray | None) -> Array:
        """Turn `(values - origin) @ matrix` into the weighted scores of centred rows, in place."""
        scores += self.bias
        if weights is not None:
            scores *= self.xp.asarray(weights)[:, None]
        self.score_sums += scores.sum(axis=0, dtype=np.float64)
        return scores

    def result(self) -> np.ndarray:
        """With a last row for the sums of the weighted scores."""
        total, sums = self.total(), to_host(self.score_sums)
        step = max(1, CACHED_VALUES // len(sums))
        for start in range(0, len(total), step):
            total[start : start + step] += np.outer(self.shift[start : start + step], sums)
        return np.vstack([total, sums])


class DenseProduct(Product):
    def __init__(self, xp: Any, affine: Affine) -> None:
        super().__init__(affine, affine.mean, xp)
        self.mean, self.matrix = xp.asarray(affine.mean), xp.asarray(affine.matrix)
        self.sums = xp.zeros(affine.matrix.shape)

    def add(self, values: Array, weights: np.ndarray | None) -> None:
        rows = subtract(values, self.mean)
        self.sums += rows.T @ self.centred(rows @ self.matrix, weights)

    def total(self) -> np.ndarray:
        return to_host(self.sums)


@np.errstate(over="ignore", invalid="ignore")
def scatter_product(
    blocks: Iterable[Block], affine: Affine, product_for: Callable[[Array], tuple[Array, Product]]
) -> np.ndarray:
    """`product_for` gives a block's values as its `Product` takes them, and that product. Blocks may share one."""
    used: dict[Product, None] = {}
    for block in blocks:
        values, product = product_for(block.values)
        product.add(values, block.weights)
        used[product] = None
    results = [product.result() for product in used] or [np.zeros(np.add(affine.matrix.shape, (1, 0)))]
    return sum(results[1:], results[0])
