"""Some columns of an array, in a chosen order."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bigpca._util.arrays import Array
from bigpca.core.block import Labels
from bigpca.core.schema import Schema
from bigpca.io.base import Table
from bigpca.io.formats.encoded import decoded_pieces
from bigpca.io.rules.columns import Field, choose, set_aside
from bigpca.io.scan import Scan


class PickedTable(Table):
    def __init__(self, table: Table, chosen: np.ndarray, schema: Schema) -> None:
        self.table, self.chosen, self.schema = table, chosen, schema
        self.n_rows, self.encoded = table.n_rows, table.encoded
        self.step = max(1, max(table.read_bytes, 2**20) // table.schema.stored_bytes)
        self.decode_bytes = table.decode_bytes + 2 * self.step * table.schema.stored_bytes

    def slice(self, start: int, stop: int) -> Table:
        return PickedTable(self.table.slice(start, stop), self.chosen, self.schema)

    def chunk_around(self, row: int) -> tuple[int, int]:
        return self.table.chunk_around(row)

    def runs(self) -> Iterator[Array]:
        """Few rows at a time, since whole rows may be far larger than what is kept of them."""
        for piece in self.table.pieces(self.step):
            yield piece.read()[:, self.chosen]
            piece.release()

    def pieces(self, rows: int) -> Iterator[Table]:
        return decoded_pieces(self, rows)

    def read(self) -> Array:
        return next(self.pieces(self.n_rows)).read() if self.n_rows else self.table.read()[:, self.chosen]

    def labels(self, names: Sequence[str]) -> Iterator[Labels]:
        return self.table.labels(names)

    def locate(self, row: int) -> str | None:
        return self.table.locate(row)


def picked(table: Table, scan: Scan, owner: object) -> Table:
    """The columns that `scan` asks for. Those without names go by their positions."""
    schema = table.schema
    if schema.columns is None:
        scan = replace(scan, expected=None)
    if scan.columns is None and not scan.exclude and scan.expected in (None, schema.columns):
        return table
    names = schema.columns or tuple(map(str, range(schema.n_features)))
    chosen = choose([Field(name, "number") for name in names], scan, owner)
    columns = schema.columns and tuple(names[index] for index in chosen)
    labels = schema.labels + set_aside(names, chosen)
    grid = schema.grid and schema.grid.taken(np.array(chosen))
    schema = replace(schema, n_features=len(chosen), columns=columns, labels=labels, grid=grid)
    return PickedTable(table, np.array(chosen), schema)
