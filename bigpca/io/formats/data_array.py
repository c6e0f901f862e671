"""The description of an xarray DataArray, whether the user opened it or a format's reader did."""

import re
from typing import Any

from bigpca.io.rules import cf
from bigpca.io.rules.dimensions import CoordinateVariable, Variable

NO_NAME = re.compile(r"None|__xarray_dataarray_variable__|.*[0-9a-f]{32}.*")
"""A DataArray that was given no name takes that of its Dask array."""


def described(array: Any, packing: cf.Packing, *, is_held: bool = False) -> Variable:
    """Unless its values are held in memory or by Dask, they are read in the chunks of their file."""
    stacked = {name for name in array.dims if name in array.indexes and array.indexes[name].nlevels > 1}
    coords = {
        str(name): CoordinateVariable(tuple(map(str, each.dims)), each, each.attrs)
        for name, each in array.coords.variables.items()
        if name not in stacked  # its levels are coordinates too
    }
    chunks = None
    if not is_held and (stored := array.encoding.get("preferred_chunks")):
        chunks = tuple(
            int(max(stored[dim]) if isinstance(stored.get(dim), tuple) else stored.get(dim, 1)) for dim in array.dims
        )
    name = None if NO_NAME.fullmatch(str(array.name)) else str(array.name)
    dims, units = tuple(map(str, array.dims)), cf.text(array.attrs, "units") or None
    return Variable(array.shape, packing, chunks, dims=dims, coords=coords, name=name, units=units)
