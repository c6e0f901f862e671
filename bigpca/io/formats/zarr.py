"""Zarr 2 and 3: an array, a group of them, an xarray dataset or AnnData."""

import sys
from base64 import b64decode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bigpca._util.extras import require
from bigpca.io.base import Table
from bigpca.io.files.urls import File
from bigpca.io.formats import h5ad
from bigpca.io.formats.chunks import assembled
from bigpca.io.formats.packing import Packing
from bigpca.io.formats.store import Box, SlabTable, Store, Stored, choose_array
from bigpca.io.scan import Scan
from bigpca.io.views.picked import picked

zarr = require("zarr", "Reading Zarr")
numcodecs = require("numcodecs", "Reading Zarr")

METADATA = ("zarr.json", ".zarray", ".zattrs", ".zgroup", ".zmetadata")
REMEDY = "If Zarr left that out for holding only the fill value, give fill_chunks=True (--fill-chunks)."


class Complete(zarr.storage.WrapperStore):  # type: ignore[name-defined]
    """A store in which an absent chunk is damage."""

    async def get(self, key: str, *args: Any, **options: Any) -> Any:
        return _present(key, await super().get(key, *args, **options))

    def get_sync(self, key: str, *args: Any, **options: Any) -> Any:
        """The fused pipeline of later versions reads through this."""
        return _present(key, super().get_sync(key, *args, **options))


def _present(key: str, found: Any) -> Any:
    if found is None and not key.endswith(METADATA):
        raise LookupError(f"the chunk {key} is not there. {REMEDY}")
    return found


@dataclass(frozen=True)
class ZarrStore(Store):
    fill_chunks: bool | None

    def location(self) -> Any:
        if isinstance(self.file, Path):
            return zarr.storage.LocalStore(self.file, read_only=True)
        return zarr.storage.FsspecStore.from_mapper(self.file.system.get_mapper(self.file.path), read_only=True)

    @contextmanager
    def root(self) -> Iterator[Any]:
        yield zarr.open(self.location(), mode="r")

    def slabs(self, name: str, boxes: Sequence[Box]) -> Iterator[np.ndarray]:
        """Nothing in a store tells a lost chunk from one that Zarr left out for holding only the fill value."""
        array = zarr.open_array(self.location(), path=name, mode="r")
        if not (_fills_with_gaps(array) if self.fill_chunks is None else self.fill_chunks):
            array = zarr.open_array(Complete(self.location()), path=name, mode="r")
        codecs = _plain_codecs(array) if isinstance(self.file, Path) else None
        for box in boxes:
            yield array[box] if codecs is None else assembled(array, box, partial(_decode, self.file, array, codecs))


def _plain_codecs(array: Any) -> Sequence[Any] | None:
    """The compressors, if a chunk is no more than its values compressed.

    Zarr hands each chunk from thread to thread and copies it, which takes as long again as decompressing it.
    """
    if array.shards or array.filters or array.order != "C" or array.dtype.kind not in "biuf":
        return None
    if array.metadata.zarr_format == 2:
        return array.compressors
    layout, *others = (codec.to_dict() for codec in array.metadata.codecs)
    is_native = layout["name"] == "bytes" and layout.get("configuration", {}).get("endian") in (None, sys.byteorder)
    if is_native and all(codec["name"] in ("zstd", "blosc", "gzip") for codec in others):
        return [numcodecs.get_codec({"id": codec["name"]}) for codec in others]
    return None


def _decode(folder: Any, array: Any, codecs: Sequence[Any], corner: tuple[int, ...]) -> np.ndarray | None:
    key = array.metadata.encode_chunk_key(tuple(at // size for at, size in zip(corner, array.chunks, strict=True)))
    try:
        data = Path(folder, array.path, key).read_bytes()
    except FileNotFoundError:
        return None
    for codec in reversed(codecs):
        data = codec.decode(data)
    return np.frombuffer(data, array.dtype)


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
        from bigpca.io.formats import netcdf

        options = {"group": group or None, "chunks": None, "consolidated": None}
        dataset = netcdf.quietly(partial(netcdf.xarray.open_zarr, store.location(), **options))
        return netcdf.variable_table(store, dataset, group, replace(scan, dataset=variable or None), {})
    name = choose_array(arrays, scan.dataset, file)
    return picked(SlabTable(store, Stored.of(name, arrays[name]), _attributes(arrays[name])), scan, file)


def _attributes(array: Any) -> dict[str, Any]:
    """One variable of a dataset has its fill value where xarray puts it."""
    return dict(array.attrs) | ({"_FillValue": _fill_value(array)} if _has_dimensions(array) else {})


def _fills_with_gaps(array: Any) -> bool:
    """Whether an absent chunk is read as missing values, which never pass unnoticed."""
    filled = np.full(1, array.fill_value or 0, array.dtype)
    return bool(np.isnan(Packing.of(_attributes(array), filled.dtype).unpack(filled)[0]))


def _has_dimensions(array: Any) -> bool:
    names = getattr(array.metadata, "dimension_names", None)
    return bool(names and all(names)) or "_ARRAY_DIMENSIONS" in array.attrs or not array.shape


def _fill_value(array: Any) -> Any:
    if array.metadata.zarr_format == 2:
        return array.fill_value
    if not isinstance(stored := array.attrs.get("_FillValue"), str):
        return stored
    return np.frombuffer(b64decode(stored), "<f8")
