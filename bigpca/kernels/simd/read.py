"""The first step, and the only one that sees the input: copy rows into panels, less an origin.

A panel is one vector of columns from each row, one row after another.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from bigpca.kernels.simd.recipe import Recipe
from bigpca.kernels.simd.vectors import Operand, Pointer, Value

ROWS_AHEAD = 16


class Layout(NamedTuple):
    """How an array that `read` can take is stored."""

    stored: np.dtype
    by_column: bool
    stride: int
    """Bytes from one row to the next, or from one column to the next if `by_column`."""


def readable(values: np.ndarray) -> np.ndarray:
    """The block itself if native code can read it in place, and otherwise a copy that it can."""
    if values.dtype.kind == "b":
        values = values.view(np.uint8)
    native = values.dtype.newbyteorder("=") if values.itemsize <= 8 else np.dtype(np.float64)
    in_place = values.dtype == native and values.itemsize in values.strides
    return values if in_place else values.astype(native)


def layout(values: np.ndarray) -> Layout:
    by_column = values.strides[1] != values.itemsize
    return Layout(values.dtype, by_column, values.strides[by_column])


@dataclass(frozen=True)
class Window:
    """A rectangle of the input."""

    recipe: Recipe
    corner: Pointer
    stride: Value
    n_rows: Value
    n_columns: Value

    def at(self, row: Operand, column: Operand) -> Pointer:
        far, near = (column, row) if self.recipe.by_column else (row, column)
        return self.corner.skip_bytes(self.stride * far) + near

    def rows(self, start: Value, most: int) -> Self:
        return replace(self, corner=self.at(start, 0), n_rows=(self.n_rows - start).min(most))

    def columns(self, start: Value, most: int) -> Self:
        return replace(self, corner=self.at(0, start), n_columns=(self.n_columns - start).min(most))


def read(window: Window, origin: Pointer, panels: Pointer, pitch: int) -> None:
    """Fill panels with `window - origin`. What lands beyond the window's rows and columns is junk."""
    (read_columns if window.recipe.by_column else read_rows)(window, origin, panels, pitch)


def read_rows(window: Window, origin: Pointer, panels: Pointer, pitch: int) -> None:
    code, width = panels.code, window.recipe.width
    for row in code.range(0, window.n_rows):
        source, ahead, line = window.at(row, 0), window.at(row + ROWS_AHEAD, 0), panels + row * width
        for column, mask in code.vectors(window.n_columns, width):
            (ahead + column).prefetch()
            values = (source + column).load(width, mask)
            (line + column * pitch).store(difference(values, (origin + column).load(width)))


def read_columns(window: Window, origin: Pointer, panels: Pointer, pitch: int) -> None:
    code, width = panels.code, window.recipe.width
    for first in code.range(0, window.n_columns, width):
        sources = [window.at(0, (first + lane).min(window.n_columns - 1)) for lane in range(width)]
        for row, mask in code.vectors(window.n_rows, width):
            columns = []
            for lane, source in enumerate(sources):
                (source + row).skip_bytes(window.stride * width).prefetch()
                columns.append(difference((source + row).load(width, mask), origin[first + lane]))
            for line, values in enumerate(transpose(columns)):
                (panels + first * pitch + (row + line) * width).store(values)


def difference(values: Value, origin: Value) -> Value:
    """`values - origin` in `origin`'s type, without first rounding 64-bit integers."""
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8:
        low = values & 0x7FF  # what is left has 53 bits, as a float64 does
        return ((values - low).astype(origin.dtype) - origin) + low.astype(origin.dtype)
    return values.astype(origin.dtype) - origin


def transpose(square: list[Value]) -> list[Value]:
    """Interleaving the first half of the vectors with the second, log2(width) times, transposes them."""
    width, half = len(square), len(square) // 2
    interleaved = [lane // 2 + lane % 2 * width for lane in range(2 * width)]
    for _ in range(half.bit_length()):
        square = [
            upper.shuffle(lower, lanes)
            for upper, lower in zip(square[:half], square[half:], strict=True)
            for lanes in (interleaved[:width], interleaved[width:])
        ]
    return square
