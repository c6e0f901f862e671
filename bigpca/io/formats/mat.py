"""MATLAB's .mat files. Version 7.3 is HDF5, and is streamed. SciPy loads a variable of an earlier version whole."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy.io import matlab

from bigpca._util.arrays import checked_indices
from bigpca.io.base import Table
from bigpca.io.files.urls import File
from bigpca.io.formats.anndata import Matrix
from bigpca.io.formats.slabs import Box, Reader, slab_table
from bigpca.io.formats.sparse import Vector, sparse_on_disk
from bigpca.io.formats.store import choose_array
from bigpca.io.rules.cf import Packing, text
from bigpca.io.rules.dimensions import Variable, samples_in_columns
from bigpca.io.scan import Scan

OPTIONS = ("rows", "dataset", "fill_chunks")
NUMERIC = ("double", "single", "logical", "sparse", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)))
SPARSE_VECTORS = {"data": "data", "indices": "ir", "indptr": "jc"}


class LoadedReader(Reader):
    file, encoded, lends = None, False, True

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def slabs(self, boxes: Iterable[Box]) -> Iterator[np.ndarray]:
        return (self.values[box] for box in boxes)


def open_table(file: File, scan: Scan) -> Table:
    with file.open("rb") as stream:
        if matlab.matfile_version(stream)[0] == 2:
            return _hdf5_table(file, scan)
        name = _choose({name: (shape, kind) for name, shape, kind in matlab.whosmat(stream)}, scan, file)
        values = matlab.loadmat(stream, variable_names=[name])[name]
    if isinstance(values, np.ndarray):
        variable = Variable(values.shape, Packing(values.dtype), fortran=True)
        return slab_table(LoadedReader(values), variable, scan, f"{name} in {file}")
    values = checked_indices(values.tocsc())
    values = values if samples_in_columns(scan.rows, values.shape, file) else values.tocsr()
    arrays = {key: getattr(values, key) for key in SPARSE_VECTORS}
    vectors = {key: Vector(LoadedReader(each), each.shape, each.dtype) for key, each in arrays.items()}
    return sparse_on_disk(values.format, values.shape, vectors, scan, file)


def _hdf5_table(file: File, scan: Scan) -> Table:
    from bigpca.io.formats.hdf5 import Hdf5Store

    with (store := Hdf5Store(file, scan.fill_chunks)).root() as root:
        names: list[str] = []
        root.visit(names.append)
        found = {name: each for name in names if not name.startswith("#") and (each := _shape_and_class(root[name]))}
        if hasattr(item := root[name := _choose(found, scan, file)], "shape"):
            return store.table(root, name, scan)
        vectors = {
            ours: Vector(store.reader(root, f"{name}/{theirs}"), item[theirs].shape, item[theirs].dtype)
            for ours, theirs in SPARSE_VECTORS.items()
            if theirs in item
        }
        return sparse_on_disk("csc", found[name][0], vectors, scan, file)


def _shape_and_class(item: Any) -> tuple[tuple[int, ...], str] | None:
    kind = text(item.attrs, "MATLAB_class")
    if "MATLAB_sparse" in item.attrs:
        return (int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1), kind
    return (item.shape[::-1], kind) if kind and hasattr(item, "shape") and "MATLAB_empty" not in item.attrs else None


def _choose(variables: Mapping[str, tuple[tuple[int, ...], str]], scan: Scan, file: File) -> str:
    """MATLAB gives scalars and vectors two dimensions, but beside a matrix they are not the data."""
    numeric = {name: Matrix(shape, np.dtype(float)) for name, (shape, kind) in variables.items() if kind in NUMERIC}
    if not numeric:
        raise ValueError(f"{file} has no numeric matrix. Take it out of its struct, cell or table, and save it again.")
    matrices = {name: each for name, each in numeric.items() if sum(length > 1 for length in each.shape) > 1}
    return choose_array(matrices if matrices and scan.dataset is None else numeric, scan.dataset, file)
