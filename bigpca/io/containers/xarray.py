"""xarray's DataArrays and Datasets: in memory, backed by Dask, or opened from a file and not yet loaded."""

import re
from typing import Any

from bigpca.core.grid import is_data_array
from bigpca.io.containers.gridded import variable_table
from bigpca.io.formats.store import choose_array
from bigpca.io.rules import cf
from bigpca.io.rules.dimensions import CoordinateVariable, Variable
from bigpca.io.scan import Scan

OPTIONS = ("rows", "dataset")
NO_NAME = re.compile(r"None|__xarray_dataarray_variable__|.*[0-9a-f]{32}.*")
"""A DataArray that was given no name takes that of its Dask array."""


class Unloaded:
    """An `xarray.Variable` keeps what it loads, so it is asked through slices that are then let go."""

    def __init__(self, variable: Any) -> None:
        self.variable = variable

    def __getitem__(self, box: Any) -> Any:
        return self.variable[box].data


def open_table(data: Any, scan: Scan) -> Any:
    if not is_data_array(data):
        arrays = {str(name): array for name, array in data.data_vars.items() if not _is_bounds(name, data)}
        data = arrays[choose_array(arrays, scan.dataset, "The Dataset")]
    elif scan.dataset is not None:
        scan.allow([name for name in scan.given() if name != "dataset"], "a DataArray")
    variable = described(data, cf.Packing.left_by_xarray(data.attrs, data.encoding, data.dtype))
    return variable_table(data.data if _is_held(data) else Unloaded(data.variable), variable, scan, "X")


def described(array: Any, packing: cf.Packing) -> Variable:
    stacked = {
        name for name in array.dims if name in array.indexes and array.indexes[name].nlevels > 1
    }  # levels remain
    coords = {
        str(name): CoordinateVariable(tuple(map(str, each.dims)), each, each.attrs)
        for name, each in array.coords.variables.items()
        if name not in stacked
    }
    chunks = None
    if not _is_held(array) and (stored := array.encoding.get("preferred_chunks")):
        chunks = tuple(
            int(max(stored[dim]) if isinstance(stored.get(dim), tuple) else stored.get(dim, 1)) for dim in array.dims
        )
    name = None if NO_NAME.fullmatch(str(array.name)) else str(array.name)
    dims, units = tuple(map(str, array.dims)), cf.text(array.attrs, "units") or None
    return Variable(array.shape, packing, chunks, dims=dims, coords=coords, name=name, units=units)


def _is_held(array: Any) -> bool:
    """Whether `data` is there for the asking. xarray has no public way to tell, so in doubt it is not."""
    return array.chunks is not None or getattr(array.variable, "_in_memory", False)


def _is_bounds(name: Any, dataset: Any) -> bool:
    return any(name in (each.attrs.get("bounds"), each.attrs.get("climatology")) for each in dataset.variables.values())
