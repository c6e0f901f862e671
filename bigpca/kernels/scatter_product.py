"""The scatter matrix times a thin matrix, without forming it: each block is multiplied forward and then back."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np

from bigpca._util.arrays import Array, namespace, to_host
from bigpca.core.block import Block
from bigpca.core.projection import Affine
from bigpca.kernels.centring import subtract

PRODUCT_ROWS = 256
"""In a dense block on the host."""


class Product(Protocol):
    """Products of one thin matrix with rows less `origin`."""

    origin: np.ndarray

    def forward(self, values: Array) -> Array:
        """`(values - origin) @ matrix`"""

    def back(self, scores: Array) -> None:
        """Add the transpose of the last rows, times `scores`, to the result."""

    def result(self) -> np.ndarray: ...


class DenseProduct:
    def __init__(self, xp: Any, affine: Affine) -> None:
        self.origin, self.total = affine.mean, xp.zeros(affine.matrix.shape)
        self.mean, self.matrix = xp.asarray(affine.mean), xp.asarray(affine.matrix)

    def forward(self, values: Array) -> Array:
        self.rows = subtract(values, self.mean)
        return self.rows @ self.matrix

    def back(self, scores: Array) -> None:
        self.total += self.rows.T @ scores

    def result(self) -> np.ndarray:
        return to_host(self.total)


@np.errstate(over="ignore", invalid="ignore")
def scatter_product(
    blocks: Iterable[Block], affine: Affine, product_for: Callable[[Array], tuple[Array, Product]]
) -> np.ndarray:
    """`product_for` gives a block's values as its `Product` takes them, and that product. Blocks may share one."""
    used: dict[Product, tuple[np.ndarray, Array, Array]] = {}
    for block in blocks:
        xp, (values, product) = namespace(block.values), product_for(block.values)
        if product not in used:
            shift = (product.origin - affine.mean) - affine.mean_low
            used[product] = shift, xp.asarray(shift @ affine.matrix), xp.zeros(affine.matrix.shape[1])
        _, bias, sums = used[product]
        scores = product.forward(values) + bias
        if block.weights is not None:
            scores *= xp.asarray(block.weights)[:, None]
        sums += scores.sum(axis=0)
        product.back(scores)
    total = None
    for product, (shift, _, sums) in used.items():
        part = np.outer(shift, to_host(sums))
        part += product.result()
        total = part if total is None else total + part
    return np.zeros(affine.matrix.shape) if total is None else total
