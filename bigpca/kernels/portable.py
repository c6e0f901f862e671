"""The kernel that runs anywhere: centre a block with array operations, then multiply it with BLAS."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Literal

import numpy as np

from bigpca.arrays import Array, namespace
from bigpca.kernels.base import Affine, Block, Projector, Spread
from bigpca.moments import Moments, pool
from bigpca.rounding import Rounding

BAND = 512
"""Columns on a side of the squares into which a wide product is cut, so that threads can share it."""
CACHED_VALUES = 2**16
"""The float64 values that a core's cache holds beside their source."""
SHORT_ROW = 32
"""NumPy's broadcasting pays for each row. Under this many columns, it is quicker to write a vector out for each."""


@dataclass(frozen=True)
class PortableKernel:
    """Sums of products are always float64: long float32 sums lose small terms after a large one."""

    lanes: Literal["float32", "float64"] = "float64"
    """The arithmetic of projections."""

    @property
    def name(self) -> str:
        return "portable"

    def block_rows(self, n_features: int) -> int:
        return max(CACHED_VALUES // n_features, min(4 * n_features, 1024))

    def workspace(self, n_features: int) -> int:
        return 8 * n_features * (n_features + 3 * self.block_rows(n_features))

    def moments(self, blocks: Iterable[Block], n_features: int, spread: Spread, seed: int) -> Moments:
        count, groups, scatter = 0, [], None
        with np.errstate(over="ignore", invalid="ignore"):
            for values, weights in blocks:
                count += values.shape[0]
                weight = values.shape[0] if weights is None else weights.sum()
                if weight == 0:
                    continue
                xp = namespace(values)
                if scatter is None:
                    scatter = xp.zeros((n_features, n_features))
                groups.append((weight, *self.add_block(scatter, Block(values, weights), spread)))
            if scatter is None:
                return Moments.empty(n_features, count)
            sizes, origins, offsets = zip(*groups, strict=True)
            origins, offsets = xp.concatenate(origins + offsets).reshape(2, -1, n_features)
            weight, mean, mean_low, deviations = pool(np.array(sizes), origins, offsets)
            if len(groups) > 1:
                self.add_products(scatter, deviations, spread)
        self.mirror(scatter)
        return Moments(count, weight, mean, mean_low, scatter, "float64", Rounding.none(mean))

    def projector(self, affine: Affine) -> Projector:
        constants: list[Array] = []  # made where the first block is

        def project(values: Array, out: Array) -> Array:
            xp = namespace(values)
            with np.errstate(over="ignore", invalid="ignore"):
                if not constants:
                    rounded = affine.mean.astype(self.lanes)
                    on_host = rounded, affine.matrix, affine.bias_about(rounded)
                    constants[:] = [xp.asarray(array, self.lanes) for array in on_host]
                origin, matrix, bias = constants
                scores = self.multiply(subtract(values, origin), matrix)
                xp.add(scores, for_each_row(bias, scores), out=out, casting="same_kind")
            return xp.isfinite(out).all()

        return project

    def add_block(self, scatter: Array, block: Block, spread: Spread) -> tuple[Array, Array]:
        """Add a block's scatter about its own mean to the upper triangle of `scatter`; return its origin and offset.

        The origin is one of the rows, so a large mean costs no digits and a constant column becomes zero.
        """
        values, weights = block
        xp = namespace(values)
        origin = values[0 if weights is None else int(weights.argmax())].astype(np.float64)
        centred = subtract(values, origin)
        on_hand = xp.ones(len(values)) if weights is None else xp.asarray(weights)
        offset = on_hand @ centred / (len(values) if weights is None else weights.sum())
        centred -= for_each_row(offset, centred)
        if weights is not None:
            centred *= xp.sqrt(on_hand)[:, None]
        self.add_products(scatter, centred, spread)
        return origin, offset

    def add_products(self, scatter: Array, rows: Array, spread: Spread) -> None:
        """Add `rows.T @ rows` to the upper triangle of `scatter`."""
        if len(scatter) <= BAND:
            scatter += rows.T @ rows
            return
        squares = list(combinations_with_replacement(bands(len(scatter)), 2))

        def add_square(index: int) -> None:
            left, right = squares[index]
            with np.errstate(over="ignore", invalid="ignore"):
                scatter[left, right] += rows[:, left].T @ rows[:, right]

        spread(add_square, len(squares))

    def mirror(self, scatter: Array) -> None:
        """Complete a matrix that `add_products` filled."""
        for start in range(BAND, len(scatter), BAND):
            scatter[start : start + BAND, :start] = scatter[:start, start : start + BAND].T

    def multiply(self, left: Array, right: Array) -> Array:
        return left @ right


def bands(n_features: int) -> list[slice]:
    return [slice(start, start + BAND) for start in range(0, n_features, BAND)]


def subtract(values: Array, origin: Array) -> Array:
    """`values - origin` as a new array of `origin`'s type, without first rounding 64-bit integers."""
    xp, origin = namespace(values), for_each_row(origin, values)
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8 and not _float64_holds(values):
        low = values & 0x7FF  # what is left has 53 bits, as a float64 does
        difference = xp.subtract(values - low, origin, dtype=origin.dtype)
        difference += low
        return difference
    return xp.subtract(values, origin).astype(origin.dtype, copy=False)


def for_each_row(vector: Array, rows: Array) -> Array:
    """`vector`, in the form that is quickest to add to each of `rows`."""
    short = isinstance(rows, np.ndarray) and rows.shape[1:] == vector.shape and len(vector) < SHORT_ROW
    return vector[None].repeat(len(rows), axis=0) if short and rows.flags.c_contiguous else vector


def _float64_holds(integers: Array) -> bool:
    """Looking takes a third of the time that splitting them does. On a GPU it would make the host wait."""
    return isinstance(integers, np.ndarray) and -(2**53) <= integers.min(initial=0) <= integers.max(initial=0) <= 2**53
