"""NumPy's .npy files, read with plain reads so that no page stays mapped."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from io import FileIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy_format

from bigpca.core.schema import Schema
from bigpca.io.base import Table
from bigpca.io.files.urls import File, stamp
from bigpca.io.formats.store import flat_schema
from bigpca.io.scan import Scan
from bigpca.io.views.picked import picked

READ_AHEAD = 2**24
"""The bytes past a lone read that the system is asked to fetch while the block is computed."""


class Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype
    fortran: bool
    size: int


@dataclass(eq=False)
class NpyTable(Table):
    path: File
    schema: Schema
    stored: np.dtype
    fortran: bool
    header_bytes: int
    file_rows: int
    start: int
    n_rows: int
    opened: FileIO | None = None
    """Lent to a piece for as long as `pieces` goes on."""

    def __post_init__(self) -> None:
        self.column_major = self.fortran
        is_quick = isinstance(self.path, Path) and not self.fortran  # Fortran order takes a read for each column
        self.reads_columns = is_quick
        self.read_bytes = 2**19 if is_quick else 2**24

    def slice(self, start: int, stop: int) -> Table:
        return replace(self, start=self.start + start, n_rows=stop - start, opened=None)

    def pieces(self, rows: int) -> Iterator[Table]:
        """Through one open file, the system reads ahead in large pages, for 60% of the work that asking it takes."""
        if self.fortran or not isinstance(self.path, Path) or rows >= self.n_rows:
            yield from super().pieces(rows)
            return
        with FileIO(self.path) as file:
            _advise(file, 0, 0, "SEQUENTIAL")
            for start in range(0, self.n_rows, rows):
                yield replace(self, start=self.start + start, n_rows=min(rows, self.n_rows - start), opened=file)

    def read(self) -> np.ndarray:
        values = np.empty((self.n_rows, self.schema.n_features), self.stored, "F" if self.fortran else "C")
        self._fill(values)
        return values.astype(self.schema.dtype, copy=False)

    def read_columns(self, start: int, stop: int) -> np.ndarray:
        if not (self.reads_columns and isinstance(self.path, Path)):
            return super().read_columns(start, stop)
        values = np.empty((self.n_rows, stop - start), self.stored)
        with FileIO(self.path) as file:
            for index, row in enumerate(values, self.start):
                self._read_run(file, index * self.schema.n_features + start, row)
        return values.astype(self.schema.dtype, copy=False)

    def read_into(self, out: np.ndarray) -> None:
        if out.dtype == self.stored and out.flags["F" if self.fortran else "C"]:
            self._fill(out)
        else:
            super().read_into(out)

    def locate(self, row: int) -> str:
        return f"{self.path}, row {self.start + row}"

    def _fill(self, out: np.ndarray) -> None:
        if self.opened and not self.opened.closed:
            self._read_run(self.opened, self.start * self.schema.n_features, out.reshape(-1))
            return
        with FileIO(self.path) if isinstance(self.path, Path) else self.path.open(least=1) as file:
            if self.fortran:
                grid, columns = self.schema.grid, np.arange(self.schema.n_features)
                for index, column in enumerate(columns.reshape(grid.shape if grid else -1).ravel("F").tolist()):
                    self._read_run(file, index * self.file_rows + self.start, out[:, column])
            else:
                self._read_run(file, self.start * self.schema.n_features, out.reshape(-1))
                _advise(file, file.tell() + READ_AHEAD, out.nbytes, "WILLNEED")

    def _read_run(self, file: Any, first_item: int, out: np.ndarray) -> None:
        file.seek(self.header_bytes + first_item * self.stored.itemsize)
        rest = out.view(np.uint8).data
        while len(rest):
            if not (size := file.readinto(rest)):
                raise ValueError(f"{self.path} was truncated while it was being read.")
            rest = rest[size:]


def _advise(file: Any, start: int, size: int, advice: str) -> None:
    if isinstance(file, FileIO) and hasattr(os, "posix_fadvise"):
        os.posix_fadvise(file.fileno(), start, size, getattr(os, f"POSIX_FADV_{advice}"))


def open_table(file: File, scan: Scan) -> Table:
    with file.open("rb") as stream:
        shape, stored, fortran, header_bytes = read_header(stream, str(file))
    if stored.hasobject:
        raise ValueError(f"{file} holds pickled objects. Save it as an array of numbers.")
    schema = flat_schema(shape, stored, str(file))
    size, expected = stamp(file).size, header_bytes + math.prod(shape) * stored.itemsize
    if size != expected:
        fault = "is truncated" if size < expected else "holds more than one array"
        raise ValueError(f"{file} {fault}: it has {size:,} bytes, and shape {shape} takes {expected:,}.")
    return picked(NpyTable(file, schema, stored, fortran, header_bytes, shape[0], 0, shape[0]), scan, file)


def read_header(stream: Any, name: str) -> Header:
    try:
        first_version = npy_format.read_magic(stream) == (1, 0)
        read = npy_format.read_array_header_1_0 if first_version else npy_format.read_array_header_2_0
        shape, fortran, dtype = read(stream)
    except ValueError as error:
        raise ValueError(f"{name} is not a .npy file, or is truncated: {error}") from None
    return Header(shape, dtype, fortran, stream.tell())
