"""Pieces of a table whose rows must be decoded in order."""

from collections.abc import Iterator, Sequence

import numpy as np

from bigpca._util.arrays import Array, row_range, stacked
from bigpca.core.block import Labels
from bigpca.core.schema import Schema
from bigpca.io.base import Table


class DecodedTable(Table):
    """Rows in memory that still know where they came from."""

    def __init__(self, values: Array, origin: Table, start: int) -> None:
        self.values, self.origin, self.start = values, origin, start
        self.schema, self.n_rows, self.column_major = origin.schema, values.shape[0], origin.column_major

    def slice(self, start: int, stop: int) -> Table:
        return DecodedTable(row_range(self.values, start, stop), self.origin, self.start + start)

    def read(self) -> Array:
        return self.values

    def labels(self, names: Sequence[str]) -> Iterator[Labels]:
        return self.origin.slice(self.start, self.start + self.n_rows).labels(names)

    def locate(self, row: int) -> str | None:
        return self.origin.locate(self.start + row)


def decoded_pieces(table: Table, rows: int) -> Iterator[Table]:
    """`Table.pieces` from one decoding. Only a piece that spans two runs is copied."""
    held: list[Array] = []
    done = filled = 0
    for run in table.runs():
        taken = 0
        while taken < run.shape[0]:
            size = min(rows - filled, run.shape[0] - taken)
            held.append(row_range(run, taken, taken + size))
            taken, filled = taken + size, filled + size
            if filled == rows or done + filled == table.n_rows:
                piece = DecodedTable(joined(held, table.schema), table, done)
                held, done, filled = [], done + filled, 0
                yield piece


def joined(runs: list[Array], schema: Schema) -> Array:
    if not runs:
        return np.empty((0, schema.n_features), schema.dtype)
    return runs[0] if len(runs) == 1 else stacked(runs)
