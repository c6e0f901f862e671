"""A source whose rows are another's columns."""

from dataclasses import replace
from typing import Any

from bigpca._util.arrays import Array, is_sparse
from bigpca.core.schema import Schema
from bigpca.io.base import Source, Table, TableSource
from bigpca.io.containers.array import ArrayTable, array_table

RESCAN_BYTES = 2**27
"""What is kept from each reading of a table that can give only whole rows."""


class TransposedTable(Table):
    column_major = True

    def __init__(self, table: Table, start: int, stop: int) -> None:
        self.table, self.start, self.n_rows = table, start, stop - start
        self.schema = _turned(table.schema, table.n_rows)
        self.read_bytes = 2**23 if table.reads_columns else RESCAN_BYTES

    def slice(self, start: int, stop: int) -> Table:
        return TransposedTable(self.table, self.start + start, self.start + stop)

    def read(self) -> Array:
        values = self.table.read_columns(self.start, self.start + self.n_rows).T
        return values.tocsr() if is_sparse(values) else values

    def release(self) -> None:
        self.table.release()


def transposed(source: Source) -> Source:
    """`source` can be read twice, and its length is known. Its weights are not carried over."""
    if not isinstance(source, TableSource):
        from bigpca.io.containers.chunked import ChunkedSource

        return ChunkedSource(_dask_array(source).T)
    table = source.table
    if isinstance(table, ArrayTable):
        return TableSource(type(table)(table.values.T, _turned(table.schema, table.n_rows)))
    matrix: Any = getattr(table, "matrix", None)
    if is_sparse(matrix) and matrix.shape[0] == table.n_rows:
        return TableSource(array_table(matrix.T))
    result = TableSource(TransposedTable(table, 0, table.schema.n_features))
    result.paths, result.partition_bytes = source.paths, result.table.read_bytes
    return result


def transposing_bytes(source: Source, *, limited: bool) -> int:
    """What a task holds to read columns. Dask must first compute every chunk that has any of them.

    Those may be spread over a cluster, so they count only if memory is `limited`.
    """
    size = (source.n_rows or 0) * source.schema.stored_bytes
    if source.lazy:
        return 3 * size // _dask_array(source).numblocks[1] if limited else 0
    table = source.table if isinstance(source, TableSource) else None
    if table is None or (isinstance(table, ArrayTable) and not table.read_bytes):
        return 0
    return source.task_bytes + 3 * min(size, 2**23 if table.reads_columns else RESCAN_BYTES)


def _dask_array(source: Source) -> Any:
    from bigpca.io.containers.chunked import ChunkedSource

    assert isinstance(source, ChunkedSource)
    return source.as_chunked()


def _turned(schema: Schema, n_rows: int) -> Schema:
    return replace(schema, n_features=n_rows, columns=None, grid=None, labels=())
