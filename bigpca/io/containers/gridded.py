"""Arrays in memory or in Dask, whose rows may lie along any of their dimensions."""

import math
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from bigpca._util.arrays import Array, device_of, is_sparse
from bigpca.core.schema import Schema
from bigpca.io.base import Table
from bigpca.io.containers.array import MappedTable, array_table, as_array, memmap_under
from bigpca.io.formats.slabs import Box, Reader, SlabTable
from bigpca.io.rules.cf import Packing
from bigpca.io.rules.dimensions import Layout, Variable, layout_of, samples_in_columns
from bigpca.io.rules.missing import dtype_with_nan
from bigpca.io.scan import Scan
from bigpca.io.views.annotated import coordinate_labels, with_coordinates

OPTIONS = ("rows",)
DASK_CHUNK_BYTES = 2**27


class HeldReader(Reader):
    """Anything that NumPy's slices work on. What a slice gives may have yet to be loaded."""

    file, lends = None, True

    def __init__(self, values: Any, encoded: bool) -> None:
        self.values, self.encoded = values, encoded

    def slabs(self, boxes: Iterable[Box]) -> Iterator[Array]:
        for box in boxes:
            slab = as_array(self.values[box])
            yield np.ma.filled(slab.astype(_dtype(slab)), np.nan) if np.ma.isMaskedArray(slab) else slab

    def release(self, boxes: Iterable[Box]) -> None:
        for box in boxes if memmap_under(self.values) is not None else ():
            MappedTable(self.values[box], Schema(1, self.values.dtype)).release()


def open_table(data: Any, scan: Scan) -> Any:
    return held_table(data, scan, "X")


def held_table(values: Any, scan: Scan, owner: object) -> Any:
    """For an array with no names or attributes."""
    if is_sparse(values):
        return array_table(values.T if samples_in_columns(scan.rows, values.shape, owner) else values)
    return variable_table(values, Variable(tuple(values.shape), Packing(_dtype(values))), scan, owner)


def variable_table(values: Any, variable: Variable, scan: Scan, owner: object) -> Any:
    """A `Table`, or a lazy source for a Dask array."""
    layout = layout_of(variable, scan.rows, owner)
    if isinstance(values, getattr(sys.modules.get("dask.array"), "Array", ())):
        return _dask_source(values, variable.packing, layout)
    table: Table
    if variable.packing.is_idle and (matrix := _as_matrix(values, layout)) is not None:
        table = array_table(matrix)
    else:
        table = SlabTable(HeldReader(values, variable.chunks is not None), variable, layout)
        table.schema = replace(table.schema, device=device_of(values))
    return with_coordinates(table, layout.schema)


def _dtype(values: Any) -> np.dtype:
    return dtype_with_nan(values.dtype) if np.ma.isMaskedArray(values) else np.dtype(values.dtype)


def _as_matrix(values: Any, layout: Layout) -> Array | None:
    """A view of shape (rows, features), if the strides allow one."""
    if not hasattr(values, "strides"):
        return None
    for axes in layout.row_axes, layout.feature_axes:
        for outer, inner in pairwise(axis for axis in axes if values.shape[axis] > 1):
            if values.strides[outer] != values.strides[inner] * values.shape[inner]:
                return None
    return values.transpose(layout.row_axes + layout.feature_axes).reshape(layout.n_rows, layout.schema.n_features)


def _dask_source(array: Any, packing: Packing, layout: Layout) -> Any:
    from bigpca.io.containers.chunked import ChunkedSource

    if not packing.is_idle:
        array = array.map_blocks(packing.unpack, meta=np.empty((0,) * array.ndim, packing.dtype))
    array, schema, n_axes = array.transpose(layout.row_axes + layout.feature_axes), layout.schema, len(layout.row_axes)
    if n_axes > 1 and math.isnan(layout.n_rows):
        raise ValueError("The lengths of the Dask array's chunks are unknown. Call its compute_chunk_sizes() first.")
    if n_axes != 1:
        fits = math.prod(array.shape[1:]) * array.itemsize <= DASK_CHUNK_BYTES
        array = array.reshape(layout.n_rows, *array.shape[n_axes:], merge_chunks=fits)
    source = ChunkedSource(array, grid=schema.grid)
    source.schema = replace(source.schema, columns=schema.columns)
    if schema.row_grid and not math.isnan(layout.n_rows):
        source.schema = replace(source.schema, labels=schema.labels, row_grid=schema.row_grid)
        source.row_labels = partial(coordinate_labels, schema.row_grid)
    return source
