"""SciPy's sparse arrays and matrices, read a run of rows at a time whatever their format."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csc_array, csr_array

from bigpca._util.arrays import checked_indices, row_range
from bigpca.core.schema import Columns, Schema
from bigpca.io.base import Table
from bigpca.io.checks import schema_of

ZONE = 2**16
"""The entries of a COO matrix whose first and last row are noted, so that a read can pass over them."""


class SparseTable(Table):
    def __init__(self, matrix: Any, schema: Schema) -> None:
        self.matrix, self.schema = matrix, schema
        self.start, self.n_rows = 0, matrix.shape[0]

    def slice(self, start: int, stop: int) -> Table:
        part = object.__new__(type(self))
        vars(part).update(vars(self))
        part.start, part.n_rows = self.start + start, stop - start
        return part

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process is sent these rows alone."""
        return SparseTable, (self.read(), self.schema)

    def read(self) -> csr_array:
        rows = self.rows(self.start, self.start + self.n_rows)
        rows.data = rows.data.astype(self.schema.dtype, copy=False)
        return rows

    def rows(self, start: int, stop: int) -> csr_array:
        return row_range(self.matrix, start, stop)


class CscTable(SparseTable):
    read_bytes = 2**25  # each read visits every column

    def rows(self, start: int, stop: int) -> csr_array:
        matrix = self.matrix
        if not matrix.has_sorted_indices:
            return matrix[start:stop].tocsr()
        first, last = self._positions(start), self._positions(stop)
        ends = np.concatenate([[0], np.cumsum(last - first)])
        taken = np.repeat(first - ends[:-1], last - first) + np.arange(ends[-1])
        arrays = matrix.data[taken], matrix.indices[taken] - start, ends.astype(matrix.indptr.dtype)
        return csc_array(arrays, shape=(stop - start, matrix.shape[1])).tocsr()

    def _positions(self, row: int) -> np.ndarray:
        """Where each column's entries reach `row`, by bisecting all the columns at once."""
        low, high = self.matrix.indptr[:-1].astype(np.int64), self.matrix.indptr[1:]
        while (unsettled := low < high).any():
            middle = (low + high) // 2
            before = unsettled & (self.matrix.indices.take(middle, mode="clip") < row)
            low, high = np.where(before, middle + 1, low), np.where(before, high, middle)
        return low


class CooTable(SparseTable):
    read_bytes = 2**25  # entries in no order are all looked at by each read

    def __init__(self, matrix: Any, schema: Schema) -> None:
        super().__init__(matrix, schema)
        self.zones = np.arange(0, matrix.nnz, ZONE)
        self.lowest, self.highest = (extreme.reduceat(matrix.row, self.zones) for extreme in (np.minimum, np.maximum))

    def rows(self, start: int, stop: int) -> csr_array:
        matrix, found = self.matrix, [np.empty(0, np.int64)]
        for zone in self.zones[(self.lowest < stop) & (self.highest >= start)]:
            rows = matrix.row[zone : zone + ZONE]
            found.append(zone + np.flatnonzero((rows >= start) & (rows < stop)))
        taken = np.concatenate(found)
        entries = matrix.data[taken], (matrix.row[taken] - start, matrix.col[taken])
        return coo_array(entries, shape=(stop - start, matrix.shape[1])).tocsr()


def sparse_table(matrix: Any, columns: Columns = None) -> Table:
    """The formats that exist to build a matrix, such as LIL and DOK, are converted to CSR."""
    schema = schema_of(matrix.shape, matrix.dtype)
    density = matrix.nnz / max(1, matrix.shape[0] * matrix.shape[1])
    schema = replace(schema, columns=columns, sparse=True, density=density)
    if matrix.format == "csc":
        return CscTable(checked_indices(csc_array(matrix)), schema)
    if matrix.format == "bsr":
        matrix.check_format()
    if matrix.format == "coo":
        for indices, limit in zip(matrix.coords, matrix.shape, strict=True):
            if len(indices) != len(matrix.data) or (len(indices) and not 0 <= indices.min() <= indices.max() < limit):
                raise ValueError("The sparse matrix is damaged: its row or col point outside it.")
        return CooTable(matrix, schema)
    return SparseTable(checked_indices(csr_array(matrix)), schema)
