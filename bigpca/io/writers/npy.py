"""Rows written to a .npy file, each run at its own place."""

from pathlib import Path

import numpy as np
from numpy.lib import format as npy_format

from bigpca.io.writers.base import Sink

HEADER_BYTES = 128
"""NumPy pads the header of a matrix to this, whatever its number of rows."""


class NpySink(Sink):
    """Picklable: each write opens the file, which must exist."""

    path: Path

    def __init__(self, path: Path, width: int, dtype: np.dtype, stored: np.dtype) -> None:
        super().__init__(width, dtype)
        self.path = path
        self.stored = stored

    def write(self, first_row: int, rows: np.ndarray) -> None:
        try:
            with np.errstate(over="raise"):
                rows = rows.astype(self.stored, copy=False)
        except FloatingPointError:
            largest = np.abs(rows).max()
            raise ValueError(f"A score of {largest:.3g} is too large for {self.stored}. Use a wider dtype.") from None
        with open(self.path, "r+b") as file:
            file.seek(HEADER_BYTES + first_row * self.width * self.stored.itemsize)
            file.write(rows.data)

    def finish(self, n_rows: int) -> None:
        header = {"descr": self.stored.str, "fortran_order": False, "shape": (n_rows, self.width)}
        with open(self.path, "r+b") as file:
            npy_format.write_array_header_1_0(file, header)
            assert file.tell() == HEADER_BYTES
