"""Zarr 2 and 3: an array, a group of them, an xarray dataset or AnnData."""

from base64 import b64decode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bigpca.extras import require
from bigpca.formats import h5ad
from bigpca.formats.store import Box, SlabTable, Store, Stored, choose_array
from bigpca.scanning import Scan
from bigpca.sources.base import Table
from bigpca.sources.picked import picked
from bigpca.sources.urls import File

zarr = require("zarr", "Reading Zarr")

METADATA = ("zarr.json", ".zarray", ".zattrs", ".zgroup", ".zmetadata")


class Complete(zarr.storage.WrapperStore):  # type: ignore[name-defined]
    """Zarr takes a chunk that is not there to be all fill values, so half a copy would read without complaint."""

    async def get(self, key: str, *args: Any, **options: Any) -> Any:
        if (found := await super().get(key, *args, **options)) is None and not key.endswith(METADATA):
            raise LookupError(
                f"the chunk {key} is not there. If it was left out for holding only the fill value, "
                "give fill_chunks=True (--fill-chunks)."
            )
        return found


@dataclass(frozen=True)
class ZarrStore(Store):
    fill_chunks: bool

    def location(self) -> Any:
        if isinstance(self.file, Path):
            return zarr.storage.LocalStore(self.file, read_only=True)
        return zarr.storage.FsspecStore.from_mapper(self.file.system.get_mapper(self.file.path), read_only=True)

    @contextmanager
    def root(self) -> Iterator[Any]:
        yield zarr.open(self.location(), mode="r")

    def slabs(self, name: str, boxes: Sequence[Box]) -> Iterator[np.ndarray]:
        array = zarr.open_array(self.location(), path=name, mode="r")
        fill = array.fill_value
        is_gap = fill != fill or (_has_dimensions(array) and np.any(fill == _fill_value(array)))
        if not (self.fill_chunks or is_gap):
            array = zarr.open_array(Complete(self.location()), path=name, mode="r")
        for box in boxes:
            yield array[box]


def open_table(file: File, scan: Scan) -> Table:
    store = ZarrStore(file, scan.fill_chunks)
    with store.root() as root:
        if isinstance(root, zarr.Array):
            arrays = {"": root}
        elif h5ad.is_anndata(root):
            return h5ad.anndata_table(store, root, scan)
        else:
            arrays = {name: item for name, item in root.members(max_depth=None) if isinstance(item, zarr.Array)}
    group, _, variable = (scan.dataset or "").strip("/").rpartition("/")
    siblings = [array for name, array in arrays.items() if name and name.rpartition("/")[0] == group]
    if siblings and all(map(_has_dimensions, siblings)):
        from bigpca.formats import netcdf

        options = {"group": group or None, "chunks": None, "consolidated": None}
        dataset = netcdf.quietly(partial(netcdf.xarray.open_zarr, store.location(), **options))
        return netcdf.variable_table(store, dataset, group, replace(scan, dataset=variable or None), {})
    name = choose_array(arrays, scan.dataset, file)
    array = arrays[name]
    attributes = dict(array.attrs)
    if _has_dimensions(array):  # one variable of a dataset, with its fill value where xarray puts it
        attributes["_FillValue"] = _fill_value(array)
    return picked(SlabTable(store, Stored.of(name, array), attributes), scan, file)


def _has_dimensions(array: Any) -> bool:
    names = getattr(array.metadata, "dimension_names", None)
    return bool(names and all(names)) or "_ARRAY_DIMENSIONS" in array.attrs or not array.shape


def _fill_value(array: Any) -> Any:
    if array.metadata.zarr_format == 2:
        return array.fill_value
    if not isinstance(stored := array.attrs.get("_FillValue"), str):
        return stored
    return np.frombuffer(b64decode(stored), "<f8")
