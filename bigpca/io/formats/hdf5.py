"""HDF5. The library runs one call at a time in a process, so the usual compression is undone outside it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from bigpca._util.extras import require
from bigpca.io.base import Table
from bigpca.io.files.urls import File
from bigpca.io.formats import h5ad
from bigpca.io.formats.chunks import assembled
from bigpca.io.formats.npy import NpyTable
from bigpca.io.formats.store import Box, SlabTable, Store, Stored, choose_array
from bigpca.io.scan import Scan
from bigpca.io.views.picked import picked

h5py = require("h5py", "Reading HDF5")
zlib = require("isal.isal_zlib", "Reading HDF5")

DEFLATE, SHUFFLE = h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE


class Hdf5Store(Store):
    @contextmanager
    def root(self) -> Iterator[Any]:
        opened = nullcontext(self.file) if isinstance(self.file, Path) else self.file.open()
        with opened as stream, h5py.File(stream, "r") as root:
            yield root

    def slabs(self, name: str, boxes: Sequence[Box]) -> Iterator[np.ndarray]:
        with self.root() as root:
            array = root[name]
            settings = array.id.get_create_plist()
            filters = [settings.get_filter(index)[0] for index in range(settings.get_nfilters())]
            if not all(map(h5py.h5z.filter_avail, filters)):
                require("hdf5plugin", f"The compression of {self.file}")
            inflated = filters in ([DEFLATE], [SHUFFLE, DEFLATE]) and array.id.get_type() == h5py.h5t.py_create(
                array.dtype
            )
            for box in boxes:
                yield assembled(array, box, partial(_inflate, array, SHUFFLE in filters)) if inflated else array[box]


def open_table(file: File, scan: Scan) -> Table:
    store = Hdf5Store(file)
    with store.root() as root:
        if h5ad.is_anndata(root):
            return h5ad.anndata_table(store, root, scan)
        arrays: dict[str, Any] = {}
        root.visititems(lambda name, item: arrays.update({name: item} if isinstance(item, h5py.Dataset) else {}))
        with suppress(KeyError):  # a link is not visited
            if scan.dataset and isinstance(root[scan.dataset], h5py.Dataset):
                arrays[scan.dataset.strip("/")] = root[scan.dataset]
        name = choose_array(arrays, scan.dataset, file)
        array = arrays[name]
        table = SlabTable(store, Stored.of(name, array), array.attrs)
        is_gap = array.fillvalue != array.fillvalue or array.fillvalue in table.packing.gaps
        if not (scan.fill_chunks or is_gap or _has_last_rows(array)):
            raise ValueError(
                f"{file} stores nothing for the last rows of {name}, so its writing may have stopped. "
                f"To read them as {array.fillvalue}, give fill_chunks=True (--fill-chunks)."
            )
        offset = array.id.get_offset() if array.file == root and not root.userblock_size else None
        if offset and table.packing.is_idle and array.id.get_type() == h5py.h5t.py_create(array.dtype):
            plain = NpyTable(file, table.schema, array.dtype, False, offset, table.n_rows, 0, table.n_rows)
            return picked(plain, scan, file)  # it is laid out as in a .npy file
    return picked(table, scan, file)


def _has_last_rows(array: Any) -> bool:
    """A dataset gets its shape before its rows, and room for a chunk when that is first written."""
    if not array.chunks or not array.size:
        return bool(array.id.get_storage_size() or array.is_virtual or array.external or not array.size)
    corners = [range(0, length, size) for length, size in zip(array.shape, array.chunks, strict=True)]
    return any(array.id.get_chunk_info_by_coord(at).size for at in product(corners[0][-1:], *corners[1:]))


def _inflate(array: Any, shuffled: bool, corner: tuple[int, ...]) -> np.ndarray | None:
    try:
        skipped_filters, packed = array.id.read_direct_chunk(corner)
    except (OSError, RuntimeError):  # it was never written, and holds the fill value
        return None
    if skipped_filters:
        return None
    data = np.frombuffer(zlib.decompress(packed), np.uint8)
    if shuffled:
        data = np.stack(list(data.reshape(array.dtype.itemsize, -1)), axis=1)
    return data.view(array.dtype)
