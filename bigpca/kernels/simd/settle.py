"""The native loop that moves the triangle's sums to a square matrix, with the scatter of the chunks' means."""

from typing import Generic, NamedTuple

import numpy as np

from bigpca.kernels.simd.read import transpose
from bigpca.kernels.simd.recipe import Recipe
from bigpca.kernels.simd.vectors import Code, Integer, Variable


class Band(NamedTuple, Generic[Integer]):
    """The arguments of `settle`, which adds `left.T @ right` and the triangle to both halves of `scatter`."""

    start: Integer
    stop: Integer
    """The columns of the triangle to move. They are left as zeros."""
    n_columns: Integer
    n_held: Integer
    """`n_columns`, or zero if `scatter` holds nothing yet and is not to be read."""
    n_terms: Integer
    left: Integer
    right: Integer
    """Both as `in_panels` gives them."""
    triangle: Integer
    scatter: Integer


def panel_start(column: Integer, width: int) -> Integer:
    """Where in the triangle the panel that starts at `column` is."""
    return column * (column + width) // 2


def in_panels(table: np.ndarray, recipe: Recipe) -> np.ndarray:
    return np.ascontiguousarray(table.reshape(len(table), -1, recipe.target.vector_bytes // 8).swapaxes(0, 1))


def write_settle(code: Code, recipe: Recipe) -> None:
    band, side, width = Band(*code.arguments), recipe.target.vector_bytes // 8, recipe.width
    left, right, triangle, scatter = (code.pointer(address, np.float64) for address in band[-4:])
    d, lanes = band.n_columns, code.lane_numbers(side).view(np.int32)
    staged = code.local(np.dtype(np.float64), 2 * side * side)
    for column in code.range(band.start, band.stop, side):
        panel = triangle + panel_start(column & -width, width) + (column & (width - 1))
        for top in code.range(0, column + 1, side):
            for line in range(side):  # the writes are too far apart for the hardware to follow
                (scatter + (top + (2 * side + line)) * d + (column + (side - 1))).prefetch()
                (scatter + (column + line) * d + (top + 4 * side)).prefetch()
            sums = [Variable(code.constant(0, np.float64, side)) for _ in range(side)]
            for term in code.range(0, band.n_terms * side, side):
                factors, vector = left + top * band.n_terms + term, (right + column * band.n_terms + term).load(side)
                for line, total in enumerate(sums):
                    total.set(vector.fma(factors[line], total))
            places = [panel + (top + line) * width for line in range(side)]
            square = [total + place.load(side) for total, place in zip(sums, places, strict=True)]
            for line, (place, own, mirrored) in enumerate(zip(places, square, transpose(square), strict=True)):
                place.store(own.like(0))
                below = lanes < (top - column + line).astype(np.int32)
                (staged + line * side).store(mirrored.where(below, own))
                (staged + (side + line) * side).store(mirrored)
            for half in code.range(0, (column - top + 1).min(2)):
                row, first = top.where(half < 1, column), column.where(half < 1, top)
                inside, held = (lanes < (count - first).astype(np.int32) for count in (d, band.n_held))
                for step in code.range(0, (d - row).min(side)):
                    out = scatter + (row + step) * d + first
                    out.store(out.load(side, held) + (staged + (half * side + step) * side).load(side), inside)
