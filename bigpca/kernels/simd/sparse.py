"""Native loops over CSR rows, whose values are float64 and whose indices are 32-bit and in range."""

import math

import numpy as np
from llvmlite import ir
from scipy.sparse import csc_array, csr_array

from bigpca.kernels.base import Spread
from bigpca.kernels.simd.jit import Buffer, compiled
from bigpca.kernels.simd.recipe import CACHE_LINE, Recipe
from bigpca.kernels.simd.targets import Target
from bigpca.kernels.simd.vectors import Code, Pointer, Value, Variable

UNROLLED = 8
AHEAD = 3
"""Entries between fetching what one points to and using it."""
BAND = 64
"""Rows of the scatter matrix that a thread takes at a time."""
GROUP = 4
"""The vectors of a dense matrix's row that are held in registers."""


def recipe_for(target: Target) -> Recipe:
    return Recipe(target, "float64", np.dtype(np.float64), False)


def add_scatter(
    target: Target, scatter: np.ndarray, rows: csr_array, columns: csc_array, *vectors: np.ndarray, spread: Spread
) -> None:
    """Add `columns.T @ rows - outer(left, right)` to the upper triangle, where `vectors` is (places, left, right).

    The two matrices have one pattern, and `places` says where in `rows.data` each entry of `columns` is.
    """
    program, d = compiled(write_scatter, recipe_for(target)), len(scatter)
    arrays = (scatter, rows.data, rows.indices, rows.indptr, columns.data, columns.indices, columns.indptr, *vectors)
    addresses = [array.ctypes.data for array in arrays]

    def add_band(index: int) -> None:
        sums = Buffer((d,), np.float64)
        program.run("scatter", index * BAND, min(index * BAND + BAND, d), d, sums.address, *addresses)

    spread(add_band, math.ceil(d / BAND))


def write_scatter(module: ir.Module, recipe: Recipe) -> None:
    """Each row of the result is summed in a buffer that stays in the nearest cache."""
    with Code(module, "scatter", 14) as code:
        first, last, d, *addresses = code.arguments
        real, index = np.float64, np.int32
        types = real, real, real, index, index, real, index, index, index, real, real
        sums, scatter, values, columns, row_starts, factors, rows, column_starts, places, left, right = (
            code.pointer(address, dtype) for address, dtype in zip(addresses, types, strict=True)
        )

        def add_products(factor: Value, run: list[Value]) -> None:
            targets = [sums + at(columns, place) for place in run]
            totals = [values[place].fma(factor, target.load()) for place, target in zip(run, targets, strict=True)]
            for target, total in zip(targets, totals, strict=True):
                target.store(total)

        for column in code.range(first, last):
            end = at(column_starts, column + 1)
            for entry in code.range(at(column_starts, column), end):
                later = at(places, (entry + AHEAD).min(end - 1))
                for line in range(4):
                    (values + later).skip_bytes(line * CACHE_LINE).prefetch()
                for line in range(2):
                    (columns + later).skip_bytes(line * CACHE_LINE).prefetch()
                factor, start, stop = factors[entry], at(places, entry), at(row_starts, at(rows, entry) + 1)
                whole = start + ((stop - start - 1) & -UNROLLED)
                for place in code.range(start, whole, UNROLLED):
                    add_products(factor, [place + step for step in range(UNROLLED)])
                # Loads come before stores, so the last entry can fill out the run and still count once.
                add_products(factor, [(whole + step).min(stop - 1) for step in range(UNROLLED)])
            for step, mask in code.vectors(d - column, recipe.width):
                own, out = sums + column + step, scatter + column * (d + 1) + step
                centred = own.load(recipe.width, mask) - (right + column + step).load(recipe.width, mask) * left[column]
                out.store(out.load(recipe.width, mask) + centred, mask)
                own.store(centred.like(0), mask)


class Panelled:
    """A dense (d, width) matrix that CSR rows are multiplied by, or added to. It is stored in groups of columns."""

    def __init__(self, target: Target, matrix: np.ndarray) -> None:
        recipe = recipe_for(target)
        self.program, self.group, self.width = compiled(write_products, recipe), GROUP * recipe.width, matrix.shape[1]
        self.panels = Buffer((math.ceil(self.width / self.group), len(matrix), self.group), np.float64)
        for panel, start in zip(self.panels.array, range(0, self.width, self.group), strict=True):
            panel[:, : self.width - start] = matrix[:, start : start + self.group]

    def product(self, rows: csr_array) -> np.ndarray:
        """`rows @ matrix`"""
        return self._run("gather", rows, np.empty((rows.shape[0], len(self.panels.array) * self.group)))

    def add_transposed(self, rows: csr_array, scores: np.ndarray) -> None:
        """`matrix += rows.T @ scores`"""
        padded = np.zeros((len(scores), len(self.panels.array) * self.group))
        padded[:, : self.width] = scores
        self._run("spread", rows, padded)

    def to_array(self) -> np.ndarray:
        return np.concatenate(self.panels.array, axis=1)[:, : self.width]

    def _run(self, name: str, rows: csr_array, scores: np.ndarray) -> np.ndarray:
        arrays = [array.ctypes.data for array in (rows.data, rows.indices, rows.indptr)]
        for number in range(len(self.panels.array)):
            group = scores[:, number * self.group :].ctypes.data
            self.program.run(name, *scores.shape, *arrays, self.panels.row_address(number), group)
        return scores[:, : self.width]


def write_products(module: ir.Module, recipe: Recipe) -> None:
    width = recipe.width
    offsets = range(0, GROUP * width, width)
    for name, gather in (("gather", True), ("spread", False)):
        with Code(module, name, 7) as code:
            n_rows, pitch, *addresses = code.arguments
            types = np.float64, np.int32, np.int32, np.float64, np.float64
            values, columns, starts, panel, scores = map(code.pointer, addresses, types)
            final = at(starts, n_rows) - 1
            for row in code.range(0, n_rows):
                lines = [scores + row * pitch + offset for offset in offsets]
                held = [Variable(code.constant(0, np.float64, width) if gather else line.load(width)) for line in lines]
                for entry in code.range(at(starts, row), at(starts, row + 1)):
                    later = panel + at(columns, (entry + 5 * AHEAD).min(final)) * (GROUP * width)
                    for byte in range(0, GROUP * width * 8, CACHE_LINE):
                        later.skip_bytes(byte).prefetch()
                    factor, across = values[entry].splat(width), panel + at(columns, entry) * (GROUP * width)
                    for vector, offset in zip(held, offsets, strict=True):
                        if gather:
                            vector.set(factor.fma((across + offset).load(width), vector))
                        else:
                            (across + offset).store(factor.fma(vector, (across + offset).load(width)))
                if gather:
                    for line, vector in zip(lines, held, strict=True):
                        line.store(vector)


def at(indices: Pointer, place: Value) -> Value:
    return indices[place].astype(np.int64)
