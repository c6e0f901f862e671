"""The register tile, where nearly all the time goes."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from bigpca.kernels.simd.recipe import CACHE_LINE, Recipe
from bigpca.kernels.simd.vectors import Code, Operand, Pointer, Value, Variable, ir_type


class Tile:
    """Sums of products: the target's number of rows, each of one or two vectors."""

    def __init__(self, code: Code, recipe: Recipe, n_vectors: int, start: Operand = 0) -> None:
        self.recipe = recipe
        first = code.constant(0, recipe.packed, recipe.width).like(start)
        self.sums = [[Variable(first) for _ in range(n_vectors)] for _ in range(recipe.target.tile_rows)]

    def __iter__(self) -> Iterator[tuple[int, int, Variable]]:
        """Each sum, after its row and its place in the row."""
        return ((row, place, total) for row, sums in enumerate(self.sums) for place, total in enumerate(sums))

    def __iadd__(self, other: "Tile") -> "Tile":
        for row, place, total in self:
            total += other.sums[row][place]
        return self

    def add_outer(self, left: Pointer, spacing: int, right: Sequence[Pointer]) -> None:
        """Add the outer product of the scalars `left[row * spacing]` and the vectors at `right`."""
        width = self.recipe.width
        vectors = [pointer.load(width) for pointer in right]
        for row, sums in enumerate(self.sums):
            factor = left[row * spacing].splat(width)
            for total, vector in zip(sums, vectors, strict=True):
                if self.recipe.paired:
                    total += pair_product(factor, vector, self.recipe.target.pair_product)
                else:
                    total.set(factor.fma(vector, total))


def pair_product(left: Value, right: Value, intrinsic: str | None) -> Value:
    """In each 32-bit lane, the product of the low halves plus that of the high halves."""
    if intrinsic is None:
        return (left << 16 >> 16) * (right << 16 >> 16) + (left >> 16) * (right >> 16)
    halves = [left.view(np.int16).ir, right.view(np.int16).ir]
    return left.with_ir(left.code.call(intrinsic, ir_type(left.dtype, left.width), halves))


def lane_sums(vectors: list[Variable]) -> Value:
    """One vector that holds the sum of each of these."""
    parts: list[Value] = list(vectors)
    while len(parts) > 1 or parts[0].width > len(vectors):
        count = parts[0].width * min(len(parts), 2)
        pairs = zip(parts[::2], parts[1::2] or parts, strict=True)
        parts = [a.shuffle(b, range(0, count, 2)) + a.shuffle(b, range(1, count, 2)) for a, b in pairs]
    return parts[0]


class Lookahead:
    """Fetches the next rows a few bytes at each step of a tile, so that reading overlaps multiplying."""

    def __init__(self, start: Pointer, pace: Value) -> None:
        self.address, self.pace = Variable(start.as_integer()), pace

    def step(self) -> None:
        self.address.code.pointer(self.address, np.uint8).prefetch()
        self.address += self.pace


def pace(values: np.ndarray, steps_per_row: float) -> int:
    """The bytes a step at which a `Lookahead` keeps up, or zero if the rows are not close together."""
    row_bytes, stride = values.shape[1] * values.itemsize, values.strides[0]
    return min(math.ceil(stride / steps_per_row), CACHE_LINE) if row_bytes <= stride <= 2 * row_bytes else 0
