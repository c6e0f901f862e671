"""The interface that every sink has."""

from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np

from bigpca._util.arrays import Array


class Sink(ABC):
    """Takes runs of rows from any thread, in any order."""

    path: Path | None = None
    """The file that it writes, if it is picklable and so can be written by another process."""

    def __init__(self, width: int, dtype: np.dtype) -> None:
        self.width = width
        self.dtype = dtype
        """The type in which rows are handed to it."""

    def room(self, first_row: int, n_rows: int) -> Array:
        """A C-ordered array in which to compute those rows."""
        return np.empty((n_rows, self.width), self.dtype)

    @abstractmethod
    def write(self, first_row: int, rows: Array) -> None:
        """Store `rows`. If they are not in this sink's `room`, the caller may reuse their memory afterwards."""
