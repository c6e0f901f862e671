"""A source whose rows are another's columns."""

from collections.abc import Iterator
from copy import copy
from typing import Any

from bigpca._util.arrays import Array, is_sparse
from bigpca.core.schema import Schema
from bigpca.io.base import Source, Table, TableSource
from bigpca.io.containers.array import ArrayTable, array_table
from bigpca.io.formats.encoded import decoded_pieces
from bigpca.io.views.annotated import AnnotatedTable

RESCAN_BYTES = 2**27
"""What is kept from each reading of a table that can give only whole rows."""


class TransposedTable(Table):
    """Columns `start` to `stop` of a table. If that gives only whole rows, each band of columns is a chunk."""

    column_major = True

    def __init__(self, table: Table, start: int, stop: int) -> None:
        self.table, self.start, self.n_rows = table, start, stop - start
        self.schema = _turned(table.schema, table.n_rows)
        self.encoded, self.reads_columns = not table.reads_columns, not table.encoded
        self.read_bytes, self.decode_bytes = RESCAN_BYTES if self.encoded else 2**23, table.decode_bytes

    def slice(self, start: int, stop: int) -> Table:
        part = copy(self)
        part.start, part.n_rows = self.start + start, stop - start
        return part

    def chunk_around(self, row: int) -> tuple[int, int]:
        band = max(1, self.read_bytes // self.schema.stored_bytes) if self.encoded else 1
        low = row - (self.start + row) % band
        return max(0, low), min(self.n_rows, low + band)

    def pieces(self, rows: int) -> Iterator[Table]:
        return decoded_pieces(self, rows) if self.encoded else super().pieces(rows)

    def runs(self) -> Iterator[Array]:
        return (piece.read() for piece in super().pieces(max(1, self.read_bytes // self.schema.stored_bytes)))

    def read(self) -> Array:
        return _flipped(self.table.read_columns(self.start, self.start + self.n_rows))

    def read_columns(self, start: int, stop: int) -> Array:
        rows, is_whole = self.table.slice(start, stop), self.n_rows == self.table.schema.n_features
        return _flipped(rows.read() if is_whole else rows.read_columns(self.start, self.start + self.n_rows))

    def release(self) -> None:
        self.table.release()


def transposed(source: Source) -> Source:
    """`source` can be read twice, and its length is known. Its weights are not carried over."""
    if not isinstance(source, TableSource):
        from bigpca.io.containers.chunked import ChunkedSource

        return ChunkedSource(_dask_array(source).T)
    table = _unlabelled(source.table)
    if isinstance(table, ArrayTable):
        return TableSource(type(table)(table.values.T, _turned(table.schema, table.n_rows)))
    matrix: Any = getattr(table, "matrix", None)
    if is_sparse(matrix) and matrix.shape[0] == table.n_rows:
        return TableSource(array_table(matrix.T))
    result = TableSource(TransposedTable(table, 0, table.schema.n_features))
    result.paths, result.versions, result.marks = source.paths, source.versions, source.marks
    result.partition_bytes = result.table.read_bytes
    return result


def transposing_bytes(source: Source, *, limited: bool) -> int:
    """What a task holds to read columns. Dask must first compute every chunk that has any of them.

    Those may be spread over a cluster, so they count only if memory is `limited`.
    """
    size = (source.n_rows or 0) * source.schema.stored_bytes
    if source.lazy:
        return 3 * size // _dask_array(source).numblocks[1] if limited else 0
    table = _unlabelled(source.table) if isinstance(source, TableSource) else None
    if table is None or (isinstance(table, ArrayTable) and not table.read_bytes):
        return 0
    return source.task_bytes + 3 * min(size, 2**23 if table.reads_columns else RESCAN_BYTES)


def _dask_array(source: Source) -> Any:
    from bigpca.io.containers.chunked import ChunkedSource

    assert isinstance(source, ChunkedSource)
    return source.as_chunked()


def _unlabelled(table: Table) -> Table:
    return table.table if isinstance(table, AnnotatedTable) else table


def _flipped(values: Array) -> Array:
    return values.T.tocsr() if is_sparse(values) else values.T


def _turned(schema: Schema, n_rows: int) -> Schema:
    return Schema(n_rows, schema.dtype, device=schema.device, sparse=schema.sparse, density=schema.density)
