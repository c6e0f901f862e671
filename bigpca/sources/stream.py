"""Iterators of blocks."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from bigpca.arrays import Array
from bigpca.cuda import require_cupy
from bigpca.grid import check_same_grid
from bigpca.sources.array import ArrayTable
from bigpca.sources.base import Partition, Schema, Source, Table
from bigpca.sources.checks import check_same_columns


class StreamSource(Source):
    """Blocks are copied into partitions as they come, so an iterator may reuse its buffer or yield single rows."""

    n_rows = None
    repeatable = False

    def __init__(self, tables: Iterator[Table]) -> None:
        first = None
        for first in tables:
            if first.n_rows:
                break
        if first is None:
            raise ValueError("The iterator gave no rows. It may have been used up by an earlier call.")
        self.schema = first.schema
        self.tables = chain([first], tables)

    def partitions(self, rows: int) -> Iterator[Partition]:
        first_row = 0
        for table in self._regrouped(rows):
            stop = first_row + table.n_rows
            if self.weights is not None and stop > len(self.weights):
                raise ValueError(f"sample_weight has {len(self.weights)} numbers, but there are more rows.")
            yield Partition(table, first_row, None if self.weights is None else self.weights[first_row:stop])
            first_row = stop
        if self.weights is not None and first_row < len(self.weights):
            raise ValueError(f"sample_weight has {len(self.weights)} numbers, but there are {first_row} rows.")

    def _regrouped(self, rows: int) -> Iterator[Table]:
        schema, buffer, filled = self.schema, np.empty(0), 0
        for table in self.tables:
            self._check(table.schema)
            done = 0
            while done < table.n_rows:
                if filled and (filled == rows or table.schema.dtype != schema.dtype):
                    yield ArrayTable(buffer[:filled], schema)
                    filled = 0
                if not filled:
                    schema, buffer = table.schema, _empty(rows, table.schema)
                size = min(rows - filled, table.n_rows - done)
                table.slice(done, done + size).read_into(buffer[filled : filled + size])
                done, filled = done + size, filled + size
        if filled:
            yield ArrayTable(buffer[:filled], schema)

    def _check(self, schema: Schema) -> None:
        first = self.schema
        found = schema.n_features, schema.columns
        check_same_columns(found, (first.n_features, first.columns), "a later block", "the first block")
        check_same_grid(schema.grid, first.grid, "a later block", "the first block")
        if schema.device != first.device:
            raise ValueError("An iterator's blocks must all be on the host, or all on one GPU.")


def _empty(rows: int, schema: Schema) -> Array:
    xp = np if schema.device is None else require_cupy()
    return xp.empty((rows, schema.n_features), schema.dtype)
