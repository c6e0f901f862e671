"""Feeds blocks to the scatter program, and turns its sums into moments."""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from bigpca.kernels.base import Block, Spread
from bigpca.kernels.simd.jit import CACHE_LINE, address, aligned_zeros, compiled
from bigpca.kernels.simd.pack import LARGEST_NORM, SMALLEST_NORM
from bigpca.kernels.simd.read import layout
from bigpca.kernels.simd.recipe import CHUNK, Recipe, pitch
from bigpca.kernels.simd.scatter import STRIP, Job, panel_start, write_scatter
from bigpca.moments import Moments, pool
from bigpca.rounding import FLOAT32_SLACK, Precision, Rounding

WIDE = 512
"""Above this many columns the triangle outgrows a core's cache, and is worked on a square at a time."""

SQUARE = 256
BAND = 128


class Chunks(NamedTuple):
    """What is kept of each chunk until the end, when the differences between their means are added."""

    weights: np.ndarray
    origins: np.ndarray
    offsets: np.ndarray


class Accumulator:
    """The running sums of blocks that share a recipe."""

    def __init__(self, recipe: Recipe, n_features: int, spread: Spread, seed: int) -> None:
        self.recipe, self.n_features, self.spread = recipe, n_features, spread
        self.program = compiled(write_scatter, recipe)
        self.padded = recipe.padded(n_features)
        self.key = seed * 0x9E3779B97F4A7C15 % 2**64 >> 32  # far from the keys of nearby seeds
        self.count = 0
        self.chunks: list[Chunks] = []
        self.triangle = aligned_zeros((panel_start(self.padded, recipe.width),), np.float64)
        self.largest_unit, self.squared_units = np.zeros((2, n_features))
        self.make_slots(1)

    def make_slots(self, count: int) -> None:
        steps = pitch(CHUNK // self.recipe.rows_per_step)
        self.strips = aligned_zeros((count, STRIP * pitch(CHUNK)), self.recipe.real)
        self.packed = aligned_zeros((count, self.padded * steps), self.recipe.packed)

    def add(self, block: Block) -> None:
        values, real = block.values, self.recipe.real
        n_rows, n_features = values.shape
        n_chunks = -(-n_rows // CHUNK)
        wide = n_features > WIDE
        if wide and len(self.packed) < n_chunks:
            self.make_slots(n_chunks)

        totals, heaviest, weights, roots = weigh(block, n_chunks, real)
        divisors = np.where(totals > 0, totals, 1).astype(real)
        origins = np.zeros((n_chunks, self.padded), real)
        origins[:, :n_features] = values[heaviest]
        offsets, units = np.empty((2, n_chunks, self.padded))
        stride = layout(values).stride
        arrays = weights, roots, divisors, origins, offsets, units, self.strips, self.packed, self.triangle
        pace = 0 if wide else self.pace(stride)
        sizes = stride, n_rows, n_features, self.padded, self.key, pace
        job = np.array(Job(address(values), *sizes, *map(address, arrays)), np.int64)
        if wide:
            self.share_out(address(job), n_chunks)
        else:
            self.program.run("stream", address(job))

        self.count += n_rows
        self.key += n_chunks
        self.chunks.append(Chunks(totals, origins[:, :n_features], offsets[:, :n_features]))
        if self.recipe.scaled:
            units = units[:, :n_features]
            np.maximum(self.largest_unit, units.max(axis=0), out=self.largest_unit)
            self.squared_units += np.einsum("ij,ij->j", units, units)

    def pace(self, stride: int) -> int:
        """The rate of prefetching that covers one chunk of rows while the one before is multiplied."""
        recipe = self.recipe
        if recipe.by_column or not 0 < stride <= 2 * self.padded * recipe.stored.itemsize:
            return 0
        tiles = panel_start(self.padded, recipe.width) / (2 * recipe.width * recipe.target.tile_rows)
        return min(int(np.ceil(2 * stride * recipe.rows_per_step / tiles)), CACHE_LINE)

    def share_out(self, job: int, n_chunks: int) -> None:
        """Pack every chunk, then give each square of the triangle all of them, in order."""
        corners = list(combinations_with_replacement(range(0, self.n_features, SQUARE), 2))

        def add_square(index: int) -> None:
            top, left = corners[index]
            bottom, right = min(top + SQUARE, self.n_features), min(left + SQUARE, self.padded)
            self.program.run("square", job, top, bottom, left, right)

        self.spread(lambda chunk: self.program.run("pack", job, chunk, chunk), n_chunks)
        self.spread(add_square, len(corners))

    def moments(self) -> Moments:
        weights, origins, offsets = (
            np.concatenate(arrays, dtype=np.float64) for arrays in zip(*self.chunks, strict=True)
        )
        if not weights.any():
            return Moments.empty(self.n_features, self.count)
        weight, mean, mean_low, deviations = pool(weights, origins, offsets)
        left = right = deviations
        if self.recipe.lanes == "exact16":  # these products were about the origins, not the means
            excess = offsets * np.sqrt(weights)[:, None]
            left, right = np.concatenate([left, excess]), np.concatenate([right, -excess])
        scatter = self.unfold(left, right)
        if self.underflowed():
            scatter.fill(np.nan)
        return Moments(self.count, weight, mean, mean_low, scatter, *self.errors())

    def unfold(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The triangle plus `left.T @ right`, as a whole symmetric matrix."""
        n_features, width = self.n_features, self.recipe.width
        scatter = np.empty((n_features, n_features))

        def fill_band(index: int) -> None:
            start, stop = index * BAND, min(index * BAND + BAND, n_features)
            with np.errstate(over="ignore", invalid="ignore"):
                band = left[:, :stop].T @ right[:, start:stop]
                for column in range(start, stop, width):
                    panel = self.triangle[panel_start(column, width) : panel_start(column + width, width)]
                    part = band[: column + width, column - start : column - start + width]
                    part += panel.reshape(-1, width)[: part.shape[0], : part.shape[1]]
            square = band[start:]
            np.copyto(square, square.T, where=np.tri(len(square), dtype=bool))
            scatter[:stop, start:stop] = band
            scatter[start:stop, :start] = band[:start].T

        self.spread(fill_band, -(-n_features // BAND))
        return scatter

    def underflowed(self) -> bool:
        """Whether some column varies, but in no chunk by enough for float32 to measure."""
        norms = self.largest_unit * (LARGEST_NORM if self.recipe.lanes == "int16" else 1)
        return bool(np.any((norms > 0) & (norms < 2 * SMALLEST_NORM)))

    def errors(self) -> tuple[Precision, Rounding]:
        zeros = np.zeros(self.n_features)
        if self.recipe.lanes == "int16":
            return "int16", Rounding(self.largest_unit, CHUNK * self.squared_units, zeros)
        if self.recipe.lanes == "float32":  # a unit is at least its column's norm
            return "float32", Rounding(zeros, zeros, FLOAT32_SLACK * self.squared_units)
        return "float64", Rounding.none(zeros)


def weigh(block: Block, n_chunks: int, real: np.dtype) -> tuple[np.ndarray, ...]:
    """Each chunk's weight and heaviest row, then each row's weight and its root, padded with zeros."""
    n_rows = len(block.values)
    starts = np.arange(0, n_rows, CHUNK)
    if block.weights is None:
        ones = np.zeros(n_chunks * CHUNK, real)
        ones[:n_rows] = 1
        return np.minimum(n_rows - starts, CHUNK), starts, ones, ones
    weights = np.zeros((n_chunks, CHUNK))
    weights.reshape(-1)[:n_rows] = block.weights
    return weights.sum(axis=1), starts + weights.argmax(axis=1), weights.astype(real), np.sqrt(weights).astype(real)
