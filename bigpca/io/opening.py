"""Every kind of input, as a `Source` of partitions."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib import import_module
from itertools import chain
from typing import Any

import numpy as np

from bigpca.core.schema import Columns
from bigpca.io.base import Source, Table, TableSource
from bigpca.io.checks import checked_weights
from bigpca.io.containers.array import array_table, as_array
from bigpca.io.containers.frame import frame_table
from bigpca.io.containers.labelled import frame_features, is_frame, labelled_table
from bigpca.io.containers.stream import StreamSource
from bigpca.io.files.finding import find_files, names_files
from bigpca.io.reading import read
from bigpca.io.scan import Scan, as_scan
from bigpca.io.views.picked import picked

CONTAINERS: dict[str, str] = {
    "xarray.DataArray": "xarray",
    "xarray.Dataset": "xarray",
    "anndata.AnnData": "anndata",
    "anndata.abc.CSRDataset": "anndata",
    "anndata.abc.CSCDataset": "anndata",
    "h5py.Dataset": "hdf5",
    "h5py.Group": "hdf5",
    "zarr.Array": "zarr",
    "zarr.Group": "zarr",
    "netCDF4.Variable": "netcdf4",
}
"""For each type, the reader in `containers`. A library that the user has not imported is never looked at."""
DASK_TYPES = (("dask.array", "Array"), ("dask.dataframe", "DataFrame"), ("dask.dataframe", "Series"))


def open_source(data: Any, sample_weight: Any = None, *, counted: bool = True) -> Source:
    """Unless it must be `counted`, a file whose rows take a reading to count may come as a stream."""
    if isinstance(data, Source):
        return data
    is_array, counted = isinstance(data, np.ndarray), counted or sample_weight is not None
    source = TableSource(array_table(data)) if is_array else _open_any(data, sample_weight, counted)
    if sample_weight is not None and not source.lazy:
        source.weights = checked_weights(as_array(sample_weight), source.n_rows)
    return source


def _open_any(data: Any, sample_weight: Any, counted: bool) -> Source:
    """Only a lazy source takes the weights, which it cuts as its rows are cut."""
    scan = as_scan(data)
    if (opened := _open_container(data)) is not None:
        if isinstance(opened, Table):
            return TableSource(opened)
        if sample_weight is not None:
            opened._attach(sample_weight)
        return opened
    if is_dask(values := scan.data):
        from bigpca.io.containers.chunked import ChunkedSource

        return ChunkedSource(_dask_features(values, scan) if data is scan else values, sample_weight)
    if isinstance(scan.data, Iterator):
        blocks = (replace(scan, data=block) for block in scan.data) if data is scan else data
        return StreamSource(chain.from_iterable(map(_decoded_once, blocks)))
    if paths := find_files(scan):
        from bigpca.io.formats.opening import files_source

        source = files_source(paths, replace(scan, data=paths), counted=counted)
        source.paths, source.reading = tuple(paths), repr(replace(scan, data=None))
        return source
    return TableSource(open_table(data))


def _open_container(data: Any) -> Any:
    scan = as_scan(data)
    for name, module in CONTAINERS.items():
        library, _, kind = name.rpartition(".")
        if isinstance(scan.data, getattr(sys.modules.get(library), kind, ())):
            return read(import_module(f"bigpca.io.containers.{module}"), scan.data, scan, f"the {kind}")
    if data is scan and getattr(scan.data, "ndim", 0) > 2:
        return read(import_module("bigpca.io.containers.gridded"), scan.data, scan, "the array")
    return None


def open_table(data: Any) -> Table:
    if (opened := _open_container(data)) is not None:
        return opened
    if paths := find_files(data):
        from bigpca.io.formats.opening import files_table

        return files_table(paths, as_scan(data))
    if not isinstance(data, Scan):
        return frame_table(data) or array_table(data)
    if data.dataset is not None:
        raise ValueError("dataset chooses an array in a file. In memory, pass the array itself.")
    return labelled_table(data.data, data) if is_frame(data.data) else picked(array_table(data.data), data, "X")


def matched(data: Any, columns: Columns) -> Any:
    """`data`, with its columns to be found by these names if it is a scan or names files."""
    is_matched = columns and (isinstance(data, Scan) or names_files(data))
    return replace(as_scan(data), expected=columns) if is_matched else data


def _decoded_once(block: Any) -> Iterable[Table]:
    """An iterator may yield the paths of large files."""
    table = open_table(block)
    return table.pieces(1 + 2**22 // table.schema.stored_bytes) if table.encoded else [table]


def _dask_features(values: Any, scan: Scan) -> Any:
    if hasattr(values, "columns"):
        return frame_features(values, scan)[0]
    if scan.columns is not None or scan.exclude:
        raise ValueError("columns and exclude do not apply to a Dask array. Slice it before you scan it.")
    return values


def is_dask(data: Any) -> bool:
    if isinstance(data, np.ndarray):
        return False
    return any(isinstance(data, getattr(sys.modules.get(module), name, ())) for module, name in DASK_TYPES)
