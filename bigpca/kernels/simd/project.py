"""The native program that writes `(rows - origin) @ matrix + bias`."""

from typing import Generic, NamedTuple

import numpy as np
from llvmlite import ir

from bigpca.kernels.simd.read import Panels, Window, read, read_line
from bigpca.kernels.simd.recipe import Recipe
from bigpca.kernels.simd.tile import Lookahead, Tile, lane_sums
from bigpca.kernels.simd.vectors import Code, Integer, Pointer, Value, Variable


def batch_rows(recipe: Recipe) -> int:
    """Rows that are read together, and share each pass over the matrix. Columns must be read in long runs."""
    return 256 if recipe.by_column else 64


class Task(NamedTuple, Generic[Integer]):
    """The arguments of `project`."""

    values: Integer
    out: Integer
    n_rows: Integer
    stride: Integer
    n_columns: Integer
    n_outputs: Integer
    pace: Integer
    """Bytes of the next batch to fetch at each step of a tile."""
    matrix: Integer
    """As panels of `n_columns` rows."""
    bias: Integer
    batch: Integer
    """Room for `Panels` of one batch, with the origin in place."""
    check: Integer
    """Gets one vector, which is zero if every score is finite."""
    scaling: Integer
    """(2, padded columns) What the origin lacks of the mean, and the columns' factors."""
    squares: Integer
    """Unless it is zero, it gets the sum of the squares of each centred, scaled row."""


def write_project(module: ir.Module, recipe: Recipe) -> None:
    with Code(module, "project", len(Task._fields)) as code:
        Batches(code, recipe).run()


class Batches:
    """The loop over a block's batches, and its steps."""

    def __init__(self, code: Code, recipe: Recipe) -> None:
        self.code, self.recipe, self.task = code, recipe, Task(*code.arguments)
        self.batch = Panels(code.pointer(self.task.batch, recipe.real), batch_rows(recipe), recipe.width)
        self.check = Variable(code.constant(0, recipe.real, recipe.width))

    def run(self) -> None:
        code, recipe, task, width = self.code, self.recipe, self.task, self.recipe.width
        corner = code.pointer(task.values, recipe.stored)
        block = Window(recipe, corner, task.stride, task.n_rows, task.n_columns)
        for start in code.range(0, task.n_rows, self.batch.n_rows):
            window = block.rows(start, self.batch.n_rows)
            if recipe.by_column:
                read(window, self.batch)
            ahead = Lookahead(window.at(self.batch.n_rows, 0), task.pace)
            out = code.pointer(task.out, recipe.real) + start * task.n_outputs
            paired = (task.n_outputs + (width - 1)) & (-2 * width)
            for output in code.range(0, paired, 2 * width):
                self.fill(out, window, output, 2, ahead)
            with code.when(paired < task.n_outputs):
                self.fill(out, window, paired, 1, ahead)
            with code.when(task.squares > 0):
                self.sum_squares(code.pointer(task.squares, recipe.real) + start, window)
        code.pointer(task.check, recipe.real).store(self.check)

    def sum_squares(self, out: Pointer, window: Window) -> None:
        """A tile's rows at a time."""
        code, width, scaling = self.code, self.recipe.width, self.code.pointer(self.task.scaling, self.recipe.real)
        height = self.recipe.target.tile_rows
        padded = (window.n_columns + (width - 1)) & -width
        for top in code.range(0, window.n_rows, height):
            sums = [Variable(code.constant(0, self.recipe.real, width)) for _ in range(height)]
            for column in code.range(0, padded, width):
                low, factor = (scaling + column).load(width), (scaling + padded + column).load(width)
                lines = self.batch.line(top, column)
                for row, total in enumerate(sums):
                    value = ((lines + row * width).load(width) - low) * factor
                    total.set(value.fma(value, total))
            (out + top).store(lane_sums(sums), code.lane_numbers(height) < (window.n_rows - top).astype(np.uint32))

    def fill(self, out: Pointer, window: Window, output: Value, n_vectors: int, ahead: Lookahead) -> None:
        """Write one or two vectors of each row's scores, from column `output` on."""
        code, task, width, height = self.code, self.task, self.recipe.width, self.recipe.target.tile_rows
        bias = code.pointer(task.bias, self.recipe.real) + output
        n_outputs = (task.n_outputs - output).min(n_vectors * width)
        staged = code.local(self.recipe.real, height * n_vectors * width)
        for top in code.range(0, window.n_rows, height):
            for row, place, sums in self.multiply(window, top, output, n_vectors, ahead):
                (staged + (row * n_vectors + place) * width).store(sums + (bias + place * width).load(width))
            for line in code.range(0, (window.n_rows - top).min(height)):
                destination = out + (top + line) * task.n_outputs + output
                for column, mask in code.vectors(n_outputs, width):
                    (destination + column + 2 * width).prefetch()  # where the next pair of vectors will go
                    scores = (staged + line * (n_vectors * width) + column).load(width)
                    (destination + column).store(scores, mask)
                    self.check += scores - scores

    def multiply(self, window: Window, top: Value, output: Value, n_vectors: int, ahead: Lookahead) -> Tile:
        code, n_columns, width = self.code, self.task.n_columns, self.recipe.width
        matrix = code.pointer(self.task.matrix, self.recipe.real)
        rights = [matrix + (output + place * width) * n_columns for place in range(n_vectors)]
        tile = Tile(code, self.recipe, n_vectors)
        for first in code.range(-width, n_columns, width):
            if not self.recipe.by_column:  # one panel ahead, so that reading it overlaps multiplying
                with code.when(output < 1):
                    self.read_square(window, top, first + width)
            left = self.batch.line(top, first)
            for lane in code.range(0, (n_columns - first).min(width).where(first > -1, 0)):
                ahead.step()
                tile.add_outer(left + lane, width, [right + (first + lane) * width for right in rights])
        return tile

    def read_square(self, window: Window, top: Value, column: Value) -> None:
        """Read one tile's rows of the panel at `column`, if there is one."""
        batch, width = self.batch, self.recipe.width
        for _, mask in self.code.vectors((window.n_columns - column).min(width).max(0), width):
            origin = batch.line(batch.n_rows, column).load(width)
            for row in (top + line for line in range(self.recipe.target.tile_rows)):
                batch.line(row, column).store(read_line(window, column, origin, mask, row))
