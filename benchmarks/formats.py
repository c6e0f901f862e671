"""For each format: how to write a matrix many times over, and how its quickest libraries load a file whole."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module as library
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.data import make_data

GROUP_ROWS = 25_000


@dataclass(frozen=True)
class Format:
    suffix: str
    write: Callable[[Path, np.ndarray, int], None]
    loaders: dict[str, Callable[[Path], object]]
    rows: int = 500_000
    """At full size."""
    columns: int = 256
    density: float = 1


def data_for(case, size):
    X = make_data(size.rows(case.rows, fewest=2000), case.columns)
    if case.density < 1:
        X *= np.random.default_rng(0).random(X.shape, np.float32) < case.density
    return X


def arrow_table(X, lists):
    pa = library("pyarrow")
    if lists:
        return pa.table(
            {"id": np.arange(len(X)), "embedding": pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1])}
        )
    return pa.table({f"c{index}": column for index, column in enumerate(np.ascontiguousarray(X.T))})


def write_parquet(path, X, copies, lists=False, group_rows=GROUP_ROWS):
    table = arrow_table(X, lists)
    with library("pyarrow.parquet").ParquetWriter(path, table.schema, use_dictionary=False) as writer:
        for _ in range(copies):
            writer.write_table(table, group_rows)


def write_arrow(path, X, copies):
    ipc, table = library("pyarrow.ipc"), arrow_table(X, lists=True)
    with ipc.new_file(str(path), table.schema, options=ipc.IpcWriteOptions(compression="lz4")) as writer:
        for _ in range(copies):
            writer.write_table(table, GROUP_ROWS)


def write_csv(path, X, copies):
    frame = library("polars").DataFrame(X)
    with library("isal.igzip").open(path, "wb") if path.suffix == ".gz" else open(path, "wb") as file:
        for copy in range(copies):
            file.write(frame.write_csv(include_header=copy == 0).encode())


def fill(array, X, copies):
    for copy in range(copies):
        array[copy * len(X) : (copy + 1) * len(X)] = X


def write_zarr(path, X, copies):
    shape = copies * len(X), X.shape[1]
    fill(library("zarr").create_array(path, shape=shape, chunks=(4096, X.shape[1]), dtype=X.dtype), X, copies)


def write_hdf5(path, X, copies, **options):
    with library("h5py").File(path, "w") as file:
        fill(file.create_dataset("X", (copies * len(X), X.shape[1]), X.dtype, **options), X, copies)


def write_netcdf(path, X, copies):
    with library("h5netcdf").File(path, "w") as file:
        file.dimensions = {"time": copies * len(X), "cell": X.shape[1]}
        options = {"chunks": (min(1024, len(X)), X.shape[1]), "fillvalue": 1e20, **GZIP}
        fill(file.create_variable("X", ("time", "cell"), X.dtype, **options), X, copies)


def write_npz(path, X, copies):
    sparse.save_npz(path, sparse.vstack([sparse.csr_array(X)] * copies), compressed=False)


def write_h5ad(path, X, copies):
    matrix = sparse.vstack([sparse.csr_array(X)] * copies)
    with library("h5py").File(path, "w") as file:
        for name in ("data", "indices", "indptr"):
            file[f"X/{name}"] = getattr(matrix, name)
        file["X"].attrs.update({"encoding-type": "csr_matrix", "shape": matrix.shape})
        for name, size in zip(("obs", "var"), matrix.shape, strict=True):
            file[f"{name}/_index"] = np.arange(size).astype("S")
            file[name].attrs.update({"_index": "_index", "column-order": []})


def from_polars(reader, path):
    frame = getattr(library("polars"), reader)(path)
    return frame["embedding"].to_numpy() if "embedding" in frame else frame.to_numpy()


def from_arrow(path):
    is_parquet = path.suffix == ".parquet"
    table = (
        library("pyarrow.parquet").read_table(path) if is_parquet else library("pyarrow.ipc").open_file(path).read_all()
    )
    if "embedding" in table.column_names:
        return table["embedding"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    return table.to_pandas().to_numpy()


def from_hdf5(path):
    with library("h5py").File(path) as file:
        if hasattr(file["X"], "shape"):
            return file["X"][:]
        arrays = tuple(file["X"][name][:] for name in ("data", "indices", "indptr"))
        return sparse.csr_array(arrays, shape=tuple(file["X"].attrs["shape"]))


GZIP = {"compression": "gzip", "compression_opts": 1, "shuffle": True}
PARQUET = {"polars": partial(from_polars, "read_parquet"), "pyarrow": from_arrow}
ARROW = {"polars": partial(from_polars, "read_ipc"), "pyarrow": from_arrow}
CSV = {"polars": partial(from_polars, "read_csv"), "pandas": lambda path: library("pandas").read_csv(path).to_numpy()}
SPARSE = {"rows": 200_000, "columns": 1000, "density": 0.08}

FORMATS = {
    "parquet-columns": Format(".parquet", write_parquet, PARQUET),
    "parquet-lists": Format(".parquet", partial(write_parquet, lists=True), PARQUET),
    "parquet-one-group": Format(".parquet", partial(write_parquet, lists=True, group_rows=2**20), PARQUET),
    "arrow-lz4": Format(".arrow", write_arrow, ARROW),
    "zarr": Format(".zarr", write_zarr, {"zarr": lambda path: library("zarr").open(path, mode="r")[:]}),
    "hdf5": Format(".h5", write_hdf5, {"h5py": from_hdf5}),
    "hdf5-gzip": Format(".h5", partial(write_hdf5, **GZIP), {"h5py": from_hdf5}),
    "netcdf-gzip": Format(".nc", write_netcdf, {"h5py": from_hdf5}),
    "h5ad": Format(".h5ad", write_h5ad, {"h5py": from_hdf5}, **SPARSE),
    "npz": Format(".npz", write_npz, {"SciPy": sparse.load_npz}, **SPARSE),
    "csv": Format(".csv", write_csv, CSV, columns=64),
    "csv-gzip": Format(".csv.gz", write_csv, CSV, columns=64),
}
