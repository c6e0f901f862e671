"""Dask arrays and data frames, whose rows exist only inside the tasks that compute them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from operator import methodcaller
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array

from bigpca._util.arrays import Array, is_sparse, on_device
from bigpca.core.grid import Grid
from bigpca.core.schema import Columns, Schema
from bigpca.io.base import Partition, Source, Table
from bigpca.io.checks import checked_weights, schema_of
from bigpca.io.containers.array import array_table, as_array
from bigpca.io.containers.frame import frame_table

JOINED_BYTES = 2**27
"""Chunks that hold only some of the columns are joined into whole rows, in chunks of at most this size."""
ASSUMED_DENSITY = 0.02
"""How full sparse chunks are taken to be. Computing one to find out would compute it twice."""
ROW_STRIDE = 1_000_000_007
"""Chunks of unknown length are numbered as if they began this far apart, since row numbers seed the dither."""


class ChunkedSource(Source):
    """`schema.device` says only whether the chunks are on GPUs. Which one is known inside each task."""

    lazy = True
    weights: Any = None
    """A Dask vector with the rows' chunks."""

    def __init__(self, data: Any, sample_weight: Any = None, grid: Grid | None = None) -> None:
        if grid:
            data = _flattened(data)
        self.rows, self.schema = _array_rows(data) if isinstance(data, da.Array) else _frame_rows(data)
        self.schema = replace(self.schema, grid=grid)
        self.given, self.n_rows = data, _length(self.rows)
        if sample_weight is not None:
            self._attach(sample_weight)

    def partitions(self, rows: int) -> Iterator[Partition]:
        raise TypeError("Dask input can be read only by the Dask backend.")

    def count_rows(self) -> int:
        """If the chunks' lengths are unknown, this computes each of them to find out."""
        if self.n_rows is None:
            self.rows = _with_known_chunks(self.rows)
            self.n_rows = len(self.rows)
        return self.n_rows

    def as_chunked(self) -> da.Array:
        """The rows in the chunks that they came in, if those are known, and not joined across columns."""
        return self.given if isinstance(self.given, da.Array) and _length(self.given) is not None else self.rows

    def coarsen(self, fewest_rows: int) -> None:
        """Join neighbouring chunks, where their lengths are known, until they have `fewest_rows` rows."""
        if not self.n_rows or not fewest_rows:
            return
        lengths = [0]
        for length in self.rows.chunks[0]:
            if lengths[-1] >= fewest_rows and length:
                lengths.append(0)
            lengths[-1] += length
        self.rows = _rechunk(self.rows, {0: tuple(lengths)})
        if self.weights is not None:
            self.weights = _rechunk(self.weights, {0: tuple(lengths)})

    def map(self, work: Callable[[Partition], Any], meta: Array, width: int) -> da.Array:
        """A lazy array whose chunks are what `work` makes of each of these. The graph holds `work` once."""
        return da.map_blocks(
            _on_chunk,
            self.rows,
            None if self.weights is None else self.weights[:, None],
            dask.delayed(
                _Work(work, self.n_rows is not None, self.schema.columns),
                name=f"bigpca-work-{uuid4().hex}",
                traverse=False,
            ),
            name=f"bigpca-{uuid4().hex}",
            chunks=(self.rows.chunks[0], (width,)),
            meta=meta,
        )

    def empty(self, dtype: np.dtype) -> Array:
        """A matrix of no rows, on the host or a GPU as the chunks are."""
        return np.empty((0, 0), dtype) if self.schema.device is None else meta_from_array(self.rows, dtype=dtype)

    def _attach(self, sample_weight: Any) -> None:
        if not dask.is_dask_collection(sample_weight):
            weights = checked_weights(as_array(sample_weight), self.count_rows())
            self.weights = da.from_array(weights, chunks=self.rows.chunks[:1], name=False)
            return
        lazy = sample_weight.to_dask_array() if hasattr(sample_weight, "to_dask_array") else da.asarray(sample_weight)
        if lazy.ndim != 1:
            raise ValueError(f"sample_weight must have one number a row, but has shape {lazy.shape}.")
        if self.n_rows is not None or _length(lazy) is not None or lazy.npartitions != self.rows.npartitions:
            lazy = _with_known_chunks(lazy)
            if len(lazy) != self.count_rows():
                raise ValueError(f"sample_weight has {len(lazy)} numbers, but there are {self.n_rows} rows.")
            lazy = _rechunk(lazy, {0: self.rows.chunks[0]})
        self.weights = lazy


class ChunkTable(Table):
    """The rows of a chunk whose place in the whole input is unknown."""

    def __init__(self, table: Table, chunk: int, start: int = 0) -> None:
        self.table, self.chunk, self.start = table, chunk, start
        self.schema, self.n_rows, self.column_major = table.schema, table.n_rows, table.column_major

    def slice(self, start: int, stop: int) -> Table:
        return ChunkTable(self.table.slice(start, stop), self.chunk, self.start + start)

    def read(self) -> Array:
        return self.table.read()

    def locate(self, row: int) -> str:
        return f"chunk {self.chunk}, row {self.start + row}"


@dataclass(frozen=True)
class _Work:
    run: Callable[[Partition], Any]
    lengths_known: bool
    columns: Columns


def _on_chunk(values: Array, weights: Array | None, work: _Work, block_info: Any = None) -> Any:
    chunk, (start, stop) = block_info[0]["chunk-location"][0], block_info[0]["array-location"][0]
    table = array_table(values, work.columns)
    expected = stop - start if work.lengths_known else table.n_rows, block_info[0]["shape"][1]
    if values.shape != expected:
        raise ValueError(f"Chunk {chunk} has shape {values.shape}, but its Dask array declares {expected}.")
    if weights is not None:
        try:
            weights = checked_weights(weights[:, 0], table.n_rows)
        except ValueError as error:
            raise ValueError(f"In chunk {chunk}, {error}") from None
    if work.lengths_known:
        return work.run(Partition(table, start, weights))
    return work.run(Partition(ChunkTable(table, chunk), chunk * ROW_STRIDE, weights))


def _array_rows(array: da.Array) -> tuple[da.Array, Schema]:
    schema = schema_of(array.shape, array.dtype)
    if math.isnan(array.shape[1]):
        raise ValueError("The Dask array's number of columns is unknown. Call its compute_chunk_sizes() first.")
    if is_sparse(meta := meta_from_array(array)):
        schema = replace(schema, sparse=True, density=ASSUMED_DENSITY)
    elif on_device(as_array(meta)):
        schema = replace(schema, device=0)
    return _whole_rows(array, schema.stored_bytes), schema


def _whole_rows(array: da.Array, row_bytes: int) -> da.Array:
    if array.npartitions == array.numblocks[0]:
        return array
    chunks: dict[int, Any] = dict.fromkeys(range(1, array.ndim), -1)
    if _length(array):
        most = max(1, JOINED_BYTES // row_bytes)
        chunks[0] = tuple(min(most, length - done) for length in array.chunks[0] for done in range(0, length, most))
    return _rechunk(array, chunks)


def _flattened(array: da.Array) -> da.Array:
    """Unlike Dask's `reshape`, this takes chunks of unknown length."""
    width = math.prod(array.shape[1:])
    array = _whole_rows(array, width * array.itemsize)
    return array.map_blocks(
        methodcaller("reshape", (-1, width)),
        drop_axis=range(2, array.ndim),
        chunks=(array.chunks[0], (width,)),
        meta=meta_from_array(array, ndim=2),
    )


def _frame_rows(frame: Any) -> tuple[da.Array, Schema]:
    from dask.dataframe.utils import make_meta

    empty = make_meta(frame)
    schema = _table(empty).schema
    return frame.map_partitions(_values, list(empty.columns), meta=np.empty(empty.shape, schema.dtype)), schema


def _values(frame: Any, columns: list[Any]) -> np.ndarray:
    if list(frame.columns) != columns:
        raise ValueError(f"A partition has the columns {list(frame.columns)}, but its Dask frame declares {columns}.")
    return _table(frame).read()


def _table(frame: Any) -> Table:
    return frame_table(frame) or array_table(frame)


def _length(array: da.Array) -> int | None:
    return None if math.isnan(array.shape[0]) else int(array.shape[0])


def _with_known_chunks(array: da.Array) -> da.Array:
    return array if _length(array) is not None else array.copy().compute_chunk_sizes()


def _rechunk(array: da.Array, chunks: dict[int, Any]) -> da.Array:
    return array.rechunk(chunks, method="tasks")  # the other method goes through the workers' disks
