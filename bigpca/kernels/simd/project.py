"""The native program that writes `(rows - origin) @ matrix + bias`."""

from typing import Generic, NamedTuple, TypeVar

from llvmlite import ir

from bigpca.kernels.simd.read import Window, read
from bigpca.kernels.simd.recipe import Recipe, pitch
from bigpca.kernels.simd.tile import Lookahead, Tile
from bigpca.kernels.simd.vectors import Code, Pointer, Value, Variable

BATCH = 64
"""Rows that are read together, and that share each pass over the matrix."""

T = TypeVar("T", int, Value)


class Task(NamedTuple, Generic[T]):
    """The arguments of `project`."""

    values: T
    out: T
    stride: T
    n_rows: T
    n_columns: T
    n_outputs: T
    pace: T
    """Bytes of the next batch to fetch at each step of a tile."""
    origin: T
    matrix: T
    """As panels of `n_columns` rows."""
    bias: T
    batch: T
    """Room for one batch, as panels."""
    check: T
    """Gets one vector, which is zero if every score is finite."""


def write_project(module: ir.Module, recipe: Recipe) -> None:
    with Code(module, "project", len(Task._fields)) as code:
        Projection(code, recipe).run()


class Projection:
    def __init__(self, code: Code, recipe: Recipe) -> None:
        self.code, self.recipe, self.task = code, recipe, Task(*code.arguments)
        self.batch = code.pointer(self.task.batch, recipe.real)
        self.check = Variable(code.constant(0, recipe.real, recipe.width))

    def run(self) -> None:
        code, recipe, task, width = self.code, self.recipe, self.task, self.recipe.width
        corner = code.pointer(task.values, recipe.stored)
        block = Window(recipe, corner, task.stride, task.n_rows, task.n_columns)
        for start in code.range(0, task.n_rows, BATCH):
            window = block.rows(start, BATCH)
            read(window, code.pointer(task.origin, recipe.real), self.batch, pitch(BATCH))
            ahead = Lookahead(task.values + (start + BATCH) * task.stride * task.pace.min(1), task.pace)
            out = code.pointer(task.out, recipe.real) + start * task.n_outputs
            paired = (task.n_outputs + (width - 1)) & (-2 * width)
            for output in code.range(0, paired, 2 * width):
                self.fill(out, window.n_rows, output, 2, ahead)
            with code.when(paired < task.n_outputs):
                self.fill(out, window.n_rows, paired, 1, ahead)
        code.pointer(task.check, recipe.real).store(self.check)

    def fill(self, out: Pointer, n_rows: Value, output: Value, n_vectors: int, ahead: Lookahead) -> None:
        """Write one or two vectors of each row's scores, from column `output` on."""
        code, task, width, height = self.code, self.task, self.recipe.width, self.recipe.target.tile_rows
        bias = code.pointer(task.bias, self.recipe.real) + output
        n_outputs = (task.n_outputs - output).min(n_vectors * width)
        staged = code.local(self.recipe.real, height * n_vectors * width)
        for top in code.range(0, n_rows, height):
            for row, place, sums in self.multiply(top, output, n_vectors, ahead):
                (staged + (row * n_vectors + place) * width).store(sums + (bias + place * width).load(width))
            for line in code.range(0, (n_rows - top).min(height)):
                for column, mask in code.vectors(n_outputs, width):
                    scores = (staged + line * (n_vectors * width) + column).load(width)
                    (out + (top + line) * task.n_outputs + output + column).store(scores, mask)
                    self.check += scores - scores

    def multiply(self, top: Value, output: Value, n_vectors: int, ahead: Lookahead) -> Tile:
        code, n_columns, width = self.code, self.task.n_columns, self.recipe.width
        matrix = code.pointer(self.task.matrix, self.recipe.real)
        rights = [matrix + (output + place * width) * n_columns for place in range(n_vectors)]
        tile = Tile(code, self.recipe, n_vectors)
        for first in code.range(0, n_columns, width):
            left = self.batch + first * pitch(BATCH) + top * width
            for lane in code.range(0, (n_columns - first).min(width)):
                ahead.step()
                tile.add_outer(left + lane, width, [right + (first + lane) * width for right in rights])
        return tile
