"""Rows added up, and not kept."""

from typing import Any

import numpy as np

from bigpca._util.arrays import Array, to_host
from bigpca.io.writers.base import Sink


class TotalSink(Sink):
    """Unlike other sinks, it belongs to one task."""

    def __init__(self, xp: Any, width: int) -> None:
        super().__init__(width, np.dtype(np.float64))
        self.xp = xp
        self.sums = xp.zeros(2)  # on the rows' device, so that the host does not wait for a GPU on every block

    @property
    def total(self) -> np.ndarray:
        """The sum and the number of the values that are not NaN."""
        return to_host(self.sums)

    def room(self, first_row: int, n_rows: int) -> Array:
        return self.xp.empty((n_rows, self.width), self.dtype)

    def write(self, first_row: int, rows: Array) -> None:
        present = ~self.xp.isnan(rows)
        self.sums += self.xp.stack([self.xp.where(present, rows, 0.0).sum(), present.sum(dtype=np.float64)])
