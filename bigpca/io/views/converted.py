"""A table whose values are converted as they are read."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from bigpca._util.arrays import Array
from bigpca.io.base import Table
from bigpca.io.views.view import View


class ConvertedTable(View):
    """`convert` works on each value alone, and returns a new array of type `dtype`."""

    def __init__(self, table: Table, convert: Callable[[Array], Array], dtype: np.dtype) -> None:
        super().__init__(table, replace(table.schema, dtype=dtype))
        self.convert, self.read_bytes = convert, max(table.read_bytes, 2**19)

    def slice(self, start: int, stop: int) -> Table:
        return self._over(self.table.slice(start, stop))

    def read(self) -> Array:
        return self.convert(self.table.read())

    def read_columns(self, start: int, stop: int) -> Array:
        return self.convert(self.table.read_columns(start, stop))

    def pieces(self, rows: int) -> Iterator[Table]:
        return map(self._over, self.table.pieces(rows))

    def _over(self, table: Table) -> Table:
        return ConvertedTable(table, self.convert, self.schema.dtype)
