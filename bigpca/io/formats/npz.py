"""NumPy's .npz archives: a matrix from `scipy.sparse.save_npz`, or dense arrays."""

import math
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bigpca.io.base import Table
from bigpca.io.files.urls import File
from bigpca.io.formats.forward import Forward
from bigpca.io.formats.npy import Header, read_header
from bigpca.io.formats.sparse import sparse_on_disk
from bigpca.io.formats.store import Box, SlabTable, Store, Stored, choose_array
from bigpca.io.scan import Scan
from bigpca.io.views.picked import picked


@dataclass(frozen=True)
class NpzStore(Store):
    headers: dict[str, Header]
    members: dict[str, Forward]

    def slabs(self, name: str, boxes: Sequence[Box]) -> Iterator[np.ndarray]:
        header = self.headers[name]
        inner = header.shape[1:]
        size = math.prod(inner) * header.dtype.itemsize
        ranges = [(header.size + box[0].start * size, header.size + box[0].stop * size) for box in boxes]
        for data in self.members[name].read(ranges):
            yield np.frombuffer(data, header.dtype).reshape(-1, *inner)


def open_table(file: File, scan: Scan) -> Table:
    headers = {}
    with file.open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
        if others := [name for name in archive.zip.namelist() if not name.endswith(".npy")]:  # type: ignore[union-attr]
            raise ValueError(
                f"{file} is a zip archive that holds {others[0]!r}, not NumPy's arrays. Unpack it, or if it holds one "
                "CSV file, give format='csv' (--format csv)."
            )
        for name in archive:
            with archive.zip.open(f"{name}.npy") as member:  # type: ignore[union-attr]
                headers[name] = read_header(member, f"{name} in {file}")
        if "format_version" in headers:
            raise ValueError(f"{file} is a saved summary or model, which holds no rows.")
        store = NpzStore(file, headers, {name: Forward(partial(_member, file, name)) for name in headers})
        if {"format", "shape", "data"} <= set(headers):
            layout, data = str(archive["format"].astype(str)), Stored("data", *headers["data"][:2])
            return picked(sparse_on_disk(store, layout, "", archive["shape"].tolist(), data), scan, file)
    name = choose_array(headers, scan.dataset, file)
    if headers[name].fortran:
        raise ValueError(f"{name} in {file} is in Fortran order, so cannot be read by rows. Save it with numpy.save.")
    return picked(SlabTable(store, Stored(name, *headers[name][:2]), {}), scan, file)


@contextmanager
def _member(file: File, name: str) -> Iterator[Any]:
    with file.open("rb") as stream, zipfile.ZipFile(stream) as archive, archive.open(f"{name}.npy") as member:
        yield member
