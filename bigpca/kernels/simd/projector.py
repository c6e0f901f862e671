"""Applies an affine map to blocks with the projection program."""

import numpy as np

from bigpca.core.projection import Affine
from bigpca.kernels.simd.jit import Buffer, compiled
from bigpca.kernels.simd.project import Task, batch_rows, write_project
from bigpca.kernels.simd.read import stride
from bigpca.kernels.simd.recipe import Recipe
from bigpca.kernels.simd.tile import pace

PRODUCTS_PER_CALL = 2**29
"""About 50 ms on a slow core. Python sees Ctrl-C only between calls."""


class PackedAffine:
    """An affine map laid out for one recipe. With `factors`, it can also sum the scaled rows' squares."""

    def __init__(self, recipe: Recipe, affine: Affine, factors: np.ndarray | None = None) -> None:
        self.recipe, self.program = recipe, compiled(write_project, recipe)
        real, width, rows = recipe.real, recipe.width, batch_rows(recipe)
        self.shape = n_features, n_outputs = affine.matrix.shape
        columns, outputs = recipe.padded(n_features), recipe.padded(n_outputs)
        shapes = (outputs // width, n_features, width), (outputs,), (columns // width, rows + 1, width), (width,)
        self.buffers = [Buffer(shape, real) for shape in shapes]
        panels, bias, batch, self.check = (buffer.array for buffer in self.buffers)

        origin = np.zeros(columns, real)
        origin[:n_features] = affine.mean
        batch[:, rows] = origin.reshape(-1, width)
        bias[:n_outputs] = affine.bias_about(origin[:n_features])
        self.scaling = Buffer((2, 0 if factors is None else columns), real)
        if factors is not None:
            self.scaling.array[:, :n_features] = (affine.mean - origin[:n_features]) + affine.mean_low, factors
        for number, panel in enumerate(panels):
            part = affine.matrix[:, number * width : (number + 1) * width]
            panel[:, : part.shape[1]] = part
        self.rows_per_call = max(PRODUCTS_PER_CALL // (panels.size * rows or 1), 1) * rows
        self.steps_per_row = n_features * -(-len(panels) // 2) / recipe.target.tile_rows

    def apply(self, values: np.ndarray, out: np.ndarray, squares: np.ndarray | None = None) -> bool:
        """Fill `out`, and `squares` if it is given, and return whether `out` is all finite."""
        if values.shape[1:] + out.shape[1:] != self.shape or len(values) != len(out):
            raise ValueError(f"A {self.shape} matrix cannot map {values.shape} to {out.shape}.")
        if out.size == 0:
            return True
        if out.dtype != self.recipe.real or not out.flags.c_contiguous:
            scores = np.empty(out.shape, self.recipe.real)
            self.apply(values, scores)
            out[...] = scores
            return bool(np.isfinite(out).all())
        finite, addresses = True, [buffer.address for buffer in (*self.buffers, self.scaling)]
        sizes = stride(values), values.shape[1], out.shape[1], pace(values, self.steps_per_row)
        for start in range(0, len(values), self.rows_per_call):
            rows = values[start : start + self.rows_per_call]
            lengths = 0 if squares is None else squares[start:].ctypes.data
            task = Task._make([rows.ctypes.data, out[start:].ctypes.data, len(rows), *sizes, *addresses, lengths])
            self.program.run("project", *task)
            finite &= not self.check.any()
        return finite
