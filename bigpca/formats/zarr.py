"""Zarr 2 and 3: an array, a group of them, an xarray dataset or AnnData."""

import math
import warnings
from base64 import b64decode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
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
sync = require("zarr.core.sync", "Reading Zarr").sync

METADATA = ("zarr.json", ".zarray", ".zattrs", ".zgroup", ".zmetadata")
REMEDY = "If Zarr left that out for holding only the fill value, give fill_chunks=True (--fill-chunks)."


class Complete(zarr.storage.WrapperStore):  # type: ignore[name-defined]
    """A store in which an absent chunk is damage."""

    async def get(self, key: str, *args: Any, **options: Any) -> Any:
        if (found := await super().get(key, *args, **options)) is None and not key.endswith(METADATA):
            raise LookupError(f"the chunk {key} is not there. {REMEDY}")
        return found


@dataclass(frozen=True)
class ZarrStore(Store):
    """Zarr does not write a chunk that holds only the fill value, so an absent chunk is data, as a rule."""

    fill_chunks: bool | None

    def location(self) -> Any:
        if isinstance(self.file, Path):
            return zarr.storage.LocalStore(self.file, read_only=True)
        return zarr.storage.FsspecStore.from_mapper(self.file.system.get_mapper(self.file.path), read_only=True)

    @contextmanager
    def root(self) -> Iterator[Any]:
        yield zarr.open(self.location(), mode="r")

    def slabs(self, name: str, boxes: Sequence[Box]) -> Iterator[np.ndarray]:
        array = zarr.open_array(self.location(), path=name, mode="r")
        holds_entries = array.ndim == 1 and name.endswith(("/data", "/indices"))  # a sparse matrix stores no zeros
        if self.fill_chunks is False or (self.fill_chunks is None and holds_entries):
            array = zarr.open_array(Complete(self.location()), path=name, mode="r")
        for box in boxes:
            yield array[box]

    def check_whole(self, name: str, axis: int) -> None:
        """An array gets its shape before its rows, so a write that stopped early leaves its last chunks absent."""
        array = zarr.open_array(self.location(), path=name, mode="r")
        fill, sizes = array.fill_value, array.shards or array.chunks
        is_gap = fill != fill or (_has_dimensions(array) and np.any(fill == _fill_value(array)))
        if self.fill_chunks is not None or is_gap or not array.size:
            return
        grid = [range(-(-length // size)) for length, size in zip(array.shape, sizes, strict=True)]
        last = product(*grid[:axis], grid[axis][-1:], *grid[axis + 1 :])
        if not any(sync((array.store_path / array.metadata.encode_chunk_key(at)).exists()) for at in last):
            raise ValueError(
                f"{self.file} stores nothing for its last rows, so its writing or copying may have stopped. {REMEDY}"
            )
        total, on_web = math.prod(map(len, grid)), str(self.file).startswith(("http://", "https://"))
        if not on_web and (absent := total - sync(_count_chunks(array))) > 0:  # a web server lists no folders
            warnings.warn(
                f"{self.file} lacks {absent:,} of its {total:,} chunks, which are read as {fill or 0}. Zarr leaves "
                "such chunks out, but so does a failed copy. If it is whole, give fill_chunks=True (--fill-chunks).",
                stacklevel=1,
            )


async def _count_chunks(array: Any) -> int:
    keys = array.store.list_prefix(f"{array.path}/".lstrip("/"))
    return sum([not key.endswith(METADATA) async for key in keys])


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
