"""NetCDF 3 and 4. xarray says what the variables and coordinates are, and the values are read without it."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bigpca._util.extras import require
from bigpca.core.block import Labels
from bigpca.core.grid import Grid
from bigpca.io.base import Table
from bigpca.io.files.urls import File
from bigpca.io.formats.store import Box, SlabTable, Store, Stored, choose_array
from bigpca.io.rules.columns import no_such_column
from bigpca.io.scan import Scan
from bigpca.io.views.picked import picked

xarray = require("xarray", "Reading NetCDF")

DECODING = {"decode_coords": "all", "decode_timedelta": False}
UNWRITTEN = {"f4": 9.969209968386869e36, "f8": 9.969209968386869e36, "i2": -32767, "i4": -2147483647}
"""What the netCDF library leaves where nothing was written, in a variable that names no fill value."""


class ClassicStore(Store):
    def slabs(self, name: str, boxes: Sequence[Box]) -> Iterator[np.ndarray]:
        from scipy.io import netcdf_file

        for box in boxes:  # mapped anew for each, so that no page stays resident
            with netcdf_file(self.file, mmap=True) as dataset:
                slab = np.array(dataset.variables[name][box], dataset.variables[name].data.dtype.newbyteorder("="))
            yield slab


def open_table(file: File, scan: Scan) -> Table:
    group, _, name = (scan.dataset or "").strip("/").rpartition("/")
    with ExitStack() as stack:
        stream = stack.enter_context(file.open("rb"))
        signature = stream.read(4)
        stream.seek(0)
        store: Store
        if not signature.startswith(b"CDF"):
            from bigpca.io.formats.hdf5 import Hdf5Store

            require("h5netcdf", "Reading NetCDF 4")
            store, opening = (
                Hdf5Store(file),
                partial(xarray.open_dataset, stream, engine="h5netcdf", group=group or None),
            )
        elif signature == b"CDF\x05" or not isinstance(file, Path):
            kind = (
                "CDF-5, which is not supported" if signature == b"CDF\x05" else "NetCDF 3, which must be a local file"
            )
            raise ValueError(f"{file} is {kind}. Convert it with: nccopy -k nc4")
        else:
            store, opening = ClassicStore(file), partial(xarray.open_dataset, file, engine="scipy")
        dataset = stack.enter_context(quietly(opening))
        return variable_table(store, dataset, group, replace(scan, dataset=name or None), UNWRITTEN)


def quietly(opening: Any) -> Any:
    """xarray's warnings are about how it would decode values, which it is not asked to do."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return opening(**DECODING)
        except ValueError:  # times in units that it cannot decode, such as months
            return opening(**DECODING, decode_times=False)


def variable_table(store: Store, dataset: Any, group: str, scan: Scan, unwritten: Mapping[str, Any]) -> Table:
    """A variable of an xarray dataset. Rows run along time, or else its first dimension."""
    name = choose_array(dataset.data_vars, scan.dataset, store.file)
    variable = dataset[name]
    encoding, attributes = variable.encoding, {**variable.attrs, **variable.encoding}
    dtype, axis = np.dtype(encoding["dtype"]), variable.dims.index("time") if "time" in variable.dims else 0
    if attributes.get("_FillValue") is None and dtype.str[1:] in unwritten:
        attributes["_FillValue"] = unwritten[dtype.str[1:]]
    chunks = encoding.get("chunksizes") or encoding.get("chunks")
    table = SlabTable(store, Stored(f"{group}/{name}".lstrip("/"), variable.shape, dtype, chunks), attributes, axis)
    along = variable.dims[axis]
    labels = {str(key): values.to_numpy() for key, values in variable.coords.items() if values.dims == (along,)}
    table.schema = replace(table.schema, grid=Grid.of(variable.transpose(along, ...)), labels=tuple(labels))
    table.labeller = partial(_coordinates, store.file, labels)
    return picked(table, scan, store.file)


def _coordinates(file: File, labels: Mapping[str, np.ndarray], names: Sequence[str], start: int, stop: int) -> Labels:
    columns = {}
    for name in names:
        if name not in labels:
            raise no_such_column(name, list(labels), file)
        values = labels[name][start:stop]
        columns[name] = values.astype(str) if values.dtype == object else values  # dates of a model's calendar
    return require("pyarrow", "Reading label columns").table(columns)
