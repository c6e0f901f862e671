"""NumPy's .npy files, read with plain reads so that no page stays mapped."""

import os
from dataclasses import dataclass, replace
from io import FileIO
from pathlib import Path

import numpy as np
from numpy.lib import format as npy_format

from bigpca.sources.base import Schema, Table
from bigpca.sources.checks import schema_of

READ_AHEAD = 2**24
"""The bytes past each read that the system is asked to fetch while the block is computed."""


@dataclass(eq=False)
class NpyTable(Table):
    path: Path
    schema: Schema
    stored: np.dtype
    fortran: bool
    header_bytes: int
    file_rows: int
    start: int
    n_rows: int

    def __post_init__(self) -> None:
        self.column_major = self.fortran
        self.read_bytes = 2**24 if self.fortran else 2**19  # Fortran order takes a read for each column

    def slice(self, start: int, stop: int) -> Table:
        return replace(self, start=self.start + start, n_rows=stop - start)

    def read(self) -> np.ndarray:
        values = np.empty((self.n_rows, self.schema.n_features), self.stored, "F" if self.fortran else "C")
        self._fill(values)
        return values.astype(self.schema.dtype, copy=False)

    def read_into(self, out: np.ndarray) -> None:
        if out.dtype == self.stored and out.flags["F" if self.fortran else "C"]:
            self._fill(out)
        else:
            super().read_into(out)

    def locate(self, row: int) -> str:
        return f"{self.path}, row {self.start + row}"

    def _fill(self, out: np.ndarray) -> None:
        with FileIO(self.path) as file:
            if self.fortran:
                for index, column in enumerate(out.T):
                    self._read_run(file, index * self.file_rows + self.start, column)
            else:
                self._read_run(file, self.start * self.schema.n_features, out.reshape(-1))
                if hasattr(os, "posix_fadvise"):
                    os.posix_fadvise(file.fileno(), file.tell() + READ_AHEAD, out.nbytes, os.POSIX_FADV_WILLNEED)

    def _read_run(self, file: FileIO, first_item: int, out: np.ndarray) -> None:
        file.seek(self.header_bytes + first_item * self.stored.itemsize)
        rest = out.view(np.uint8).data
        while len(rest):
            if not (size := file.readinto(rest)):
                raise ValueError(f"{self.path} was truncated while it was being read.")
            rest = rest[size:]


def npy_table(path: Path) -> Table:
    with open(path, "rb") as file:
        try:
            first_version = npy_format.read_magic(file) == (1, 0)
            read_header = npy_format.read_array_header_1_0 if first_version else npy_format.read_array_header_2_0
            shape, fortran, stored = read_header(file)
        except ValueError as error:
            raise ValueError(f"{path} is not a .npy file, or is truncated: {error}") from None
        header_bytes = file.tell()
    if stored.hasobject:
        raise ValueError(f"{path} holds pickled objects. Save it as an array of numbers.")
    schema = schema_of(shape, stored, str(path))
    size, expected = path.stat().st_size, header_bytes + shape[0] * shape[1] * stored.itemsize
    if size != expected:
        fault = "is truncated" if size < expected else "holds more than one array"
        raise ValueError(f"{path} {fault}: it has {size:,} bytes, and shape {shape} takes {expected:,}.")
    return NpyTable(path, schema, stored, fortran, header_bytes, shape[0], 0, shape[0])
