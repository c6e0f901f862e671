"""Rows gathered into an array."""

from typing import Any

import numpy as np

from bigpca._util.arrays import Array
from bigpca.io.writers.base import Sink


class ArraySink(Sink):
    """An array of known length, in which rows are computed in place."""

    def __init__(self, xp: Any, n_rows: int, width: int, dtype: np.dtype) -> None:
        super().__init__(width, dtype)
        self.array = xp.empty((n_rows, width), dtype)

    def room(self, first_row: int, n_rows: int) -> Array:
        return self.array[first_row : first_row + n_rows]

    def write(self, first_row: int, rows: Array) -> None:
        if rows.base is not self.array:
            self.array[first_row : first_row + len(rows)] = rows

    def result(self) -> Array:
        return self.array


class GrowingSink(Sink):
    """For input whose length is not known until it ends."""

    def __init__(self, xp: Any, width: int, dtype: np.dtype) -> None:
        super().__init__(width, dtype)
        self.xp = xp
        self.runs: dict[int, Array] = {}

    def room(self, first_row: int, n_rows: int) -> Array:
        return self.xp.empty((n_rows, self.width), self.dtype)

    def write(self, first_row: int, rows: Array) -> None:
        self.runs[first_row] = rows if rows.base is None else rows.copy()

    def result(self) -> Array:
        runs = [self.runs[first_row] for first_row in sorted(self.runs)]
        return self.xp.concatenate(runs or [self.room(0, 0)])
