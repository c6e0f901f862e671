"""A variable of a file that the netCDF4 library has open."""

import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bigpca.io.base import Table
from bigpca.io.formats.data_array import described
from bigpca.io.formats.netcdf import opened, xarray
from bigpca.io.formats.slabs import Box, Reader, slab_table
from bigpca.io.rules import cf
from bigpca.io.scan import Scan

OPTIONS = ("rows",)
LOCK = threading.Lock()
"""The library is not safe for threads."""


class VariableReader(Reader):
    file = None

    def __init__(self, variable: Any) -> None:
        self.variable = variable

    def slabs(self, boxes: Iterable[Box]) -> Iterator[np.ndarray]:
        return (_stored(self.variable, box) for box in boxes)


def open_table(variable: Any, scan: Scan) -> Table:
    """xarray decodes the coordinates, and is given a stand-in for the values."""
    attrs, siblings = variable.__dict__, variable.group().variables
    names = [name for name in (*variable.dimensions, *cf.text(attrs, "coordinates").split()) if name in siblings]
    coords = {
        name: (siblings[name].dimensions, _stored(siblings[name], ...), siblings[name].__dict__) for name in names
    }
    stand_in = variable.dimensions, np.broadcast_to(0, variable.shape), {"units": attrs.get("units")}
    dataset = xarray.Dataset({variable.name: stand_in}, coords)
    array = opened(partial(xarray.decode_cf, dataset))[variable.name]
    chunks = tuple(chunking) if isinstance(chunking := variable.chunking(), list) else None
    description = replace(described(array, cf.Packing.of(attrs, np.dtype(variable.dtype), netcdf=True)), chunks=chunks)
    return slab_table(VariableReader(variable), description, scan, variable.name)


def _stored(variable: Any, box: Any) -> np.ndarray:
    """The values as they are in the file. The variable is left set as the user had it."""
    with LOCK:
        mask, scale = variable.mask, variable.scale
        variable.set_auto_maskandscale(False)
        try:
            return variable[box]
        finally:
            variable.set_auto_mask(mask)
            variable.set_auto_scale(scale)
