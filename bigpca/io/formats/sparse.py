"""Sparse matrices that are stored as their three vectors."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.sparse import coo_array, csr_array

from bigpca.core.schema import Schema
from bigpca.io.checks import schema_of
from bigpca.io.formats.encoded import evenly
from bigpca.io.formats.store import Store, Stored, StoredTable

RUN_ENTRIES = 2**19
BAND_ENTRIES = 2**22
"""A matrix that is not stored by rows is searched from end to end for each band of about this many entries."""


class CsrTable(StoredTable):
    """Its places count entries."""

    def __init__(self, store: Store, folder: str, shape: Sequence[int], data: Stored) -> None:
        self.store, self.folder, self.schema = store, folder, _schema(store, shape, data)
        n_rows, rows, places = int(shape[0]), [0], [0]
        edges = evenly(n_rows + 1, RUN_ENTRIES)
        for first, starts in zip(edges, store.spans(f"{folder}indptr", edges), strict=False):
            while (row := np.searchsorted(starts, places[-1] + RUN_ENTRIES)) < len(starts) and first + row < n_rows:
                rows.append(first + int(row))
                places.append(int(starts[row]))
        super().__init__(store.file, [*rows, n_rows], [*places, int(starts[-1])])
        self.decode_bytes = 32 * int(np.diff(self.places).max()) + 16 * int(np.diff(self.rows).max())

    def decode(self) -> Iterator[csr_array]:
        places, width = self.places.tolist(), self.schema.n_features
        entries = (self.store.spans(self.folder + name, places) for name in ("data", "indices"))
        ends = self.store.spans(f"{self.folder}indptr", (self.rows + 1).tolist())
        for first, data, indices, stops in zip(places, *entries, ends, strict=False):
            arrays = data.astype(self.schema.dtype, copy=False), indices, np.insert(stops - first, 0, 0)
            run = csr_array(arrays, shape=(len(stops), width))
            run.check_format()  # the kernels trust these indices
            yield run


class ScatteredTable(StoredTable):
    """A CSC or COO matrix."""

    def __init__(self, store: Store, folder: str, shape: Sequence[int], data: Stored, by_columns: bool) -> None:
        self.store, self.folder, self.schema = store, folder, _schema(store, shape, data)
        self.n_entries, self.by_columns = data.shape[0], by_columns
        super().__init__(store.file, evenly(int(shape[0]), int(shape[0]) * BAND_ENTRIES // max(1, self.n_entries)))
        self.decode_bytes = 64 * min(self.n_entries, BAND_ENTRIES)

    def decode(self) -> Iterator[csr_array]:
        for start, stop in pairwise(self.rows.tolist()):
            found = [(np.empty(0, self.schema.dtype), np.empty(0, np.int32), np.empty(0, np.int32))]
            for data, rows, columns in self._entries():
                taken = np.flatnonzero((rows >= start) & (rows < stop))
                found.append((data[taken], rows[taken] - start, columns[taken]))
            data, rows, columns = map(np.concatenate, zip(*found, strict=True))
            yield coo_array((data, (rows, columns)), shape=(stop - start, self.schema.n_features)).tocsr()

    def _entries(self) -> Iterator[tuple[np.ndarray, ...]]:
        edges = evenly(self.n_entries, RUN_ENTRIES)
        data = self.store.spans(f"{self.folder}data", edges)
        if not self.by_columns:
            return zip(data, *(self.store.spans(self.folder + name, edges) for name in ("row", "col")), strict=True)
        (starts,) = self.store.spans(f"{self.folder}indptr", [0, self.schema.n_features + 1])
        numbers = np.arange(self.schema.n_features, dtype=np.int32)
        columns = (np.repeat(numbers, np.diff(starts.clip(*span))) for span in pairwise(edges))
        return zip(data, self.store.spans(f"{self.folder}indices", edges), columns, strict=True)


def sparse_on_disk(store: Store, layout: str, folder: str, shape: Sequence[int], data: Stored) -> StoredTable:
    """`folder` starts the names of the vectors."""
    if layout == "csr":
        return CsrTable(store, folder, shape, data)
    if layout in ("csc", "coo"):
        return ScatteredTable(store, folder, shape, data, layout == "csc")
    raise ValueError(f"{store.file} holds a {layout.upper()} matrix, which cannot be read by rows. Save it as CSR.")


def _schema(store: Store, shape: Sequence[int], data: Stored) -> Schema:
    dtype = np.dtype(np.float32) if data.dtype == np.float16 else data.dtype  # SciPy has no sparse float16
    schema = schema_of(tuple(map(int, shape)), dtype, str(store.file))
    return replace(schema, sparse=True, density=data.shape[0] / max(1, int(shape[0]) * int(shape[1])))
