"""DataArrays, and arrays of more than two dimensions. Rows lie along the first axis, and are flattened."""

import math
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from bigpca._util.arrays import Array, device_of, on_device
from bigpca.core.grid import Grid, is_data_array
from bigpca.core.schema import Schema
from bigpca.io.base import Table
from bigpca.io.checks import schema_of
from bigpca.io.containers.array import array_table, as_array
from bigpca.io.scan import Scan

ENCODINGS = ("_FillValue", "missing_value", "scale_factor", "add_offset")
"""The attributes that show that a DataArray's values were not decoded when it was opened."""


class GridTable(Table):
    """Rows that may not be a matrix without a copy: strided ones, or ones that xarray may have yet to load."""

    read_bytes = 2**22

    def __init__(self, values: Any, schema: Schema) -> None:
        self.values, self.schema, self.n_rows = values, schema, values.shape[0]

    def slice(self, start: int, stop: int) -> Table:
        return GridTable(self.values[start:stop], self.schema)

    def read(self) -> Array:
        values = _loaded(self.values).astype(self.schema.dtype, copy=False)
        values = values.filled(np.nan) if np.ma.is_masked(values) else values
        return (values if on_device(values) else np.asarray(values)).reshape(self.n_rows, self.schema.n_features)


def on_grid(data: Any) -> tuple[Any, Grid] | None:
    """The values and their grid, if `data` is a DataArray or a scan of an array with more than two dimensions."""
    scan = data if isinstance(data, Scan) else None
    array = scan.data if scan else data
    if not (is_data_array(array) or (scan and getattr(array, "ndim", 0) > 2)):
        return None
    if array.ndim < 2:
        raise ValueError(f"A DataArray needs a dimension for rows and one or more others, but has {array.dims}.")
    if scan and (scan.columns is not None or scan.exclude):
        raise ValueError("columns and exclude do not apply to a grid. Slice the array before you scan it.")
    if not is_data_array(array):
        return array, Grid.of(array)
    grid, variable = Grid.of(array), array.variable
    if any(name in array.attrs for name in ENCODINGS):
        xarray = sys.modules["xarray"]
        variable = xarray.decode_cf(xarray.Dataset({"values": variable}), decode_times=False)["values"].variable
    return variable.data if variable.chunks else variable, grid


def grid_table(values: Any, grid: Grid) -> Table:
    shape, head = (values.shape[0], math.prod(grid.shape)), _loaded(values[:0])
    if hasattr(values, "flags") and values.flags.c_contiguous:
        table = array_table(values.reshape(shape))
        table.schema = replace(table.schema, grid=grid)
        return table
    schema = replace(schema_of(shape, head.dtype), grid=grid, device=device_of(head))
    if np.ma.isMaskedArray(head):
        schema = replace(schema, dtype=np.result_type(schema.dtype, np.float32))
    return GridTable(values, schema)


def _loaded(values: Any) -> Array:
    """xarray keeps what it loads, so it is asked through a view that is then let go."""
    is_variable = isinstance(values, getattr(sys.modules.get("xarray"), "Variable", ()))
    return as_array(values[:].data if is_variable else values)
