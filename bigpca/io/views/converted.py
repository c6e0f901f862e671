"""A table whose values are converted as they are read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from bigpca._util.arrays import Array
from bigpca.core.block import Labels
from bigpca.io.base import Table


class ConvertedTable(Table):
    """`convert` works on each value alone, and returns a new array of type `dtype`."""

    def __init__(self, table: Table, convert: Callable[[Array], Array], dtype: np.dtype) -> None:
        self.table, self.convert, self.schema = table, convert, replace(table.schema, dtype=dtype)
        self.n_rows, self.encoded, self.decode_bytes = table.n_rows, table.encoded, table.decode_bytes
        self.column_major, self.reads_columns = table.column_major, table.reads_columns
        self.read_bytes = max(table.read_bytes, 2**19)

    def slice(self, start: int, stop: int) -> Table:
        return self._over(self.table.slice(start, stop))

    def read(self) -> Array:
        return self.convert(self.table.read())

    def read_columns(self, start: int, stop: int) -> Array:
        return self.convert(self.table.read_columns(start, stop))

    def pieces(self, rows: int) -> Iterator[Table]:
        return map(self._over, self.table.pieces(rows))

    def chunk_around(self, row: int) -> tuple[int, int]:
        return self.table.chunk_around(row)

    def release(self) -> None:
        self.table.release()

    def locate(self, row: int) -> str | None:
        return self.table.locate(row)

    def labels(self, names: Sequence[str]) -> Iterator[Labels]:
        return self.table.labels(names)

    def _over(self, table: Table) -> Table:
        return ConvertedTable(table, self.convert, self.schema.dtype)
