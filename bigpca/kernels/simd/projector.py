"""Applies an affine map to blocks with the projection program."""

import numpy as np

from bigpca.kernels.base import Affine
from bigpca.kernels.simd.jit import CACHE_LINE, address, aligned_zeros, compiled
from bigpca.kernels.simd.project import BATCH, Task, write_project
from bigpca.kernels.simd.read import layout
from bigpca.kernels.simd.recipe import Recipe, pitch

PRODUCTS_PER_CALL = 2**29
"""About 50 ms on a slow core. Python sees Ctrl-C only between calls."""


class Projection:
    """An affine map laid out for one recipe."""

    def __init__(self, recipe: Recipe, affine: Affine) -> None:
        self.recipe, self.program = recipe, compiled(write_project, recipe)
        real, width = recipe.real, recipe.width
        n_features, n_outputs = affine.matrix.shape
        origin = aligned_zeros((recipe.padded(n_features),), real)
        bias = aligned_zeros((recipe.padded(n_outputs),), real)
        panels = aligned_zeros((len(bias) // width, n_features, width), real)
        origin[:n_features] = affine.mean
        bias[:n_outputs] = ((origin[:n_features] - affine.mean) - affine.mean_low) @ affine.matrix + (
            0 if affine.bias is None else affine.bias
        )
        for number, panel in enumerate(panels):
            columns = affine.matrix[:, number * width : (number + 1) * width]
            panel[:, : columns.shape[1]] = columns
        self.check = aligned_zeros((width,), real)
        self.buffers = origin, panels, bias, aligned_zeros((len(origin), pitch(BATCH)), real), self.check
        self.addresses = [address(buffer) for buffer in self.buffers]
        self.rows_per_call = max(PRODUCTS_PER_CALL // (panels.size * BATCH), 1) * BATCH

    def apply(self, values: np.ndarray, out: np.ndarray) -> bool:
        """Fill `out`, and return whether it is all finite."""
        if out.dtype != self.recipe.real or not out.flags.c_contiguous:
            scores = np.empty(out.shape, self.recipe.real)
            self.apply(values, scores)
            out[...] = scores
            return bool(np.isfinite(out).all())
        stride, finite = layout(values).stride, True
        sizes = values.shape[1], out.shape[1], self.pace(stride, values.shape[1], out.shape[1])
        for start in range(0, len(values), self.rows_per_call):
            rows = values[start : start + self.rows_per_call]
            task = Task(address(rows), address(out[start:]), stride, len(rows), *sizes, *self.addresses)
            self.program.run("project", *task)
            finite &= not self.check.any()
        return finite

    def pace(self, stride: int, n_features: int, n_outputs: int) -> int:
        recipe = self.recipe
        if recipe.by_column or not 0 < stride <= 2 * n_features * recipe.stored.itemsize:
            return 0
        steps = n_features * -(-n_outputs // (2 * recipe.width)) / recipe.target.tile_rows
        return min(int(np.ceil(stride / steps)), CACHE_LINE)
