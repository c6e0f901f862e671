"""What the formats that hold named arrays share: choosing an array, and reading it a slab of rows at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from bigpca._util.text import listed
from bigpca.core.block import Labels
from bigpca.core.grid import Grid
from bigpca.core.schema import Schema
from bigpca.io.checks import schema_of
from bigpca.io.files.urls import File
from bigpca.io.formats.encoded import EncodedTable, evenly, reading
from bigpca.io.formats.packing import Packing

Box: TypeAlias = tuple[slice, ...]
Labeller: TypeAlias = Callable[[Sequence[str], int, int], Labels]
"""Picklable. It reads some label columns from one row to another."""

SLAB_BYTES = 2**22
LARGEST_SLAB = 2**27
"""A row of chunks that is larger than this is decoded several times, so that memory does not grow with the file."""
LABEL_ROWS = 2**16


@dataclass(frozen=True)
class Stored:
    """An array in a store."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...] | None = None

    @classmethod
    def of(cls, name: str, array: Any) -> "Stored":
        return cls(name, tuple(array.shape or ()), np.dtype(array.dtype), array.chunks)


@dataclass(frozen=True)
class Store(ABC):
    """Picklable: it holds nothing open."""

    file: File

    @abstractmethod
    def slabs(self, name: str, boxes: Sequence[Box]) -> Iterator[np.ndarray]:
        """Parts of an array, which go forward along one axis."""

    def spans(self, name: str, edges: Sequence[int]) -> Iterator[np.ndarray]:
        return self.slabs(name, [(slice(start, stop),) for start, stop in pairwise(edges)])


class StoredTable(EncodedTable):
    labeller: Labeller | None = None

    def labels(self, names: Sequence[str]) -> Iterator[Labels]:
        if self.labeller is None:
            yield from super().labels(names)
            return
        for start, stop in pairwise(evenly(self.n_rows, LABEL_ROWS)):
            yield self.labeller(names, self.start + start, self.start + stop)


class SlabTable(StoredTable):
    """Each step along `axis` is a row."""

    def __init__(self, store: Store, stored: Stored, attributes: Mapping[str, Any], axis: int = 0) -> None:
        self.store, self.name, self.axis, self.inner = store, stored.name, axis, math.prod(stored.shape[2:])
        self.packing = Packing.of(attributes, stored.dtype)
        shape = (stored.shape[axis], *stored.shape[:axis], *stored.shape[axis + 1 :]) if stored.shape else ()
        self.schema = flat_schema(shape, self.packing.dtype, f"{stored.name} in {store.file}")
        row_bytes, band = self.schema.row_bytes, stored.chunks[axis] if stored.chunks else 1
        step = max(band, SLAB_BYTES // row_bytes // band * band)
        step = -(-step // -(-step * row_bytes // LARGEST_SLAB))
        super().__init__(store.file, evenly(shape[0], step))
        chunk_bytes = math.prod(stored.chunks or [0]) * stored.dtype.itemsize
        self.decode_bytes = 3 * (min(step, self.n_rows) * row_bytes + chunk_bytes)

    def decode(self) -> Iterator[np.ndarray]:
        boxes = [(*[slice(None)] * self.axis, slice(*span)) for span in pairwise(self.rows.tolist())]
        for slab in self.store.slabs(self.name, boxes):
            yield np.moveaxis(self.packing.unpack(slab), self.axis, 0).reshape(-1, self.schema.n_features)

    def read_columns(self, start: int, stop: int) -> np.ndarray:
        if self.axis or self.inner > stop - start:
            return super().read_columns(start, stop)
        box = slice(self.start, self.start + self.n_rows), slice(start // self.inner, -(-stop // self.inner))
        with reading(self.file):
            (slab,) = self.store.slabs(self.name, [box])
        values = self.packing.unpack(slab).reshape(self.n_rows, -1)[:, start % self.inner :][:, : stop - start]
        return values.astype(self.schema.dtype, copy=False)


def flat_schema(shape: tuple[int, ...], dtype: np.dtype, name: str) -> Schema:
    """The schema of an array with two or more axes, all but the first of which are flattened."""
    if len(shape) <= 2:
        return schema_of(shape, dtype, name)
    return replace(schema_of((shape[0], math.prod(shape[1:])), dtype, name), grid=Grid(shape[1:]))


def choose_array(arrays: Mapping[str, Any], dataset: str | None, file: File) -> str:
    """The array that `dataset` names, or else the only one that could hold rows."""
    if dataset is not None and dataset.strip("/") in arrays:
        return dataset.strip("/")
    usable = [name for name, array in arrays.items() if len(array.shape or ()) >= 2 and array.dtype.kind in "biuf"]
    if dataset is None and len(usable) == 1:
        return usable[0]
    shown = listed(f"{name} {tuple(arrays[name].shape or ())}" for name in usable or arrays) or "nothing"
    if not usable:
        raise ValueError(f"{file} has no array of numbers with two or more dimensions. It holds {shown}.")
    fault = "holds several arrays" if dataset is None else f"has no array {dataset!r}"
    raise ValueError(f"{file} {fault}. Choose with dataset (--dataset) from: {shown}.")
