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
        self.total = np.zeros(2)
        """The sum and the number of the values that are not NaN."""

    def room(self, first_row: int, n_rows: int) -> Array:
        return self.xp.empty((n_rows, self.width), self.dtype)

    def write(self, first_row: int, rows: Array) -> None:
        values = to_host(rows)
        self.total += np.nansum(values), np.count_nonzero(~np.isnan(values))
