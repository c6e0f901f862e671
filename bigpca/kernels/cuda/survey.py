"""The first look at a block on a GPU: each column's mean and range. See centre.cu."""

import numpy as np

from bigpca.arrays import Array, namespace
from bigpca.kernels.base import Block
from bigpca.kernels.cuda.launch import THREADS, attributes, block_struct, ceil_div, is_column_major, program


class Survey:
    """With `exact`, the block holds whole numbers that are to be packed without rounding."""

    def __init__(self, block: Block, *, exact: bool = False) -> None:
        self.values, weights = block
        self.exact = exact
        xp, (rows, d) = namespace(self.values), self.values.shape
        if weights is None:
            self.roots, anchor, weight, root_range = None, 0, float(rows), (1.0, 1.0)
        else:
            roots = np.sqrt(weights)
            self.roots, anchor, weight = xp.asarray(roots), int(roots.argmax()), float(weights.sum())
            root_range = float(roots.min()), float(roots[anchor])
        self.struct = block_struct(self.values, self.roots)
        self.program = program("centre.cu", self.values.dtype, self.values.device.id)

        self.table = xp.empty((4, d))
        self.origin, self.offset, self.step = self.table[0], self.table[1], self.table[2]
        across, grid = self._layout(rows_at_once=8, fortran_across=1)
        parts = xp.empty((d, grid[1], 3))
        self.program.launch("survey", grid, self.struct, anchor, across, parts)
        self.program.launch(
            "settle", (d,), self.struct, anchor, parts, grid[1], weight, *root_range, int(exact), self.table
        )

    def centred(self) -> Array:
        """The centred rows times the roots of their weights, in float64 and C order."""
        centred = namespace(self.values).empty(self.values.shape)
        across, grid = self._layout(rows_at_once=4, fortran_across=4)
        self.program.launch("centre", grid, self.struct, self.table, across, centred)
        return centred

    def _layout(self, rows_at_once: int, fortran_across: int) -> tuple[int, tuple[int, int]]:
        """The columns that a thread block spans, so that a warp reads neighbouring bytes, and the grid."""
        rows, d = self.values.shape
        across = fortran_across if is_column_major(self.values) else min(32, 1 << (d - 1).bit_length())
        wide = ceil_div(d, across)
        enough = 32 * attributes(self.values.device.id)["MultiProcessorCount"]
        return across, (wide, min(ceil_div(enough, wide), ceil_div(rows, THREADS // across * rows_at_once)))
