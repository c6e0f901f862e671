"""A matrix as a file of each format, written by that format's own library, in chunks of a few rows."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

import bigpca
from bigpca._util.arrays import dense
from bigpca.io.opening import open_source
from tests.containers import column_names, uneven_blocks

CHUNK = 170


def rows_of(data, **options):
    """The matrix that a fit of `data` would see."""
    source = open_source(bigpca.scan(data, **options) if options else data)
    return dense(source.rows.compute(scheduler="sync") if source.lazy else source.table.read())


def largest_file(path):
    files = [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]
    return max(files, key=lambda file: file.stat().st_size)


def need_io():
    for name in ("pyarrow", "polars", "chardet", "openpyxl", "h5py", "h5netcdf", "isal", "xarray", "zarr"):
        pytest.importorskip(name)


def arrow_table(X, lists=None):
    pa = pytest.importorskip("pyarrow")
    names = {"name": pa.array([f"row {row}" for row in range(len(X))], pa.string())}
    if lists is None:
        return pa.table({**names, **dict(zip(column_names(X), np.ascontiguousarray(X.T), strict=True))})
    column = pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1])
    column = column if lists == "fixed" else column.cast(pa.list_(column.type.value_type))
    return pa.table({"id": np.arange(len(X)), "embedding": column, **names})


def parquet(X, folder, lists=None, name="rows.parquet", **options):
    options.setdefault("row_group_size", CHUNK)
    pytest.importorskip("pyarrow.parquet").write_table(arrow_table(X, lists), folder / name, **options)
    return folder / name


def parquet_folder(X, folder):
    for number, block in enumerate(uneven_blocks(X), start=8):
        parquet(block, folder, "fixed", f"part{number}.parquet")
    return folder


def arrow(X, folder, stream=False, lists=None, compression=None):
    ipc, table = pytest.importorskip("pyarrow.ipc"), arrow_table(X, lists)
    options = ipc.IpcWriteOptions(compression=compression)
    with (ipc.new_stream if stream else ipc.new_file)(str(folder / "rows.arrow"), table.schema, options=options) as out:
        out.write_table(table, CHUNK)
    return folder / "rows.arrow"


def csv(X, folder, name="rows.csv"):
    need_io()
    pytest.importorskip("pandas").DataFrame(X, columns=column_names(X)).to_csv(folder / name, na_rep="NA")
    return folder / name


def hdf5(X, folder, **options):
    need_io()
    with pytest.importorskip("h5py").File(folder / "rows.h5", "w") as file:
        file.create_dataset("group/rows", data=X, **options)
        file["lengths"] = np.arange(3)
    return folder / "rows.h5"


def hdf5_chunked(X, folder, compression="gzip", **options):
    chunks = (CHUNK, *(-(-size // 2) for size in X.shape[1:]))
    return hdf5(X, folder, chunks=chunks, maxshape=(None, *X.shape[1:]), compression=compression, **options)


def zarr(X, folder, **options):
    chunks = (CHUNK, *(-(-size // 2) for size in X.shape[1:]))
    pytest.importorskip("zarr").create_array(folder / "rows.zarr", data=X, chunks=chunks, **options)
    return folder / "rows.zarr"


def zipped_zarr(X, folder, with_folder=True):
    path = zarr(X, folder)
    made = shutil.make_archive(path, "zip", *((folder, path.name) if with_folder else (path,)))
    shutil.rmtree(path)
    return Path(made)


def npy(X, folder, order="C"):
    np.save(folder / "rows.npy", np.asarray(X, order=order))
    return folder / "rows.npy"


def mat5(X, folder):
    savemat(folder / "rows.mat", {"X": X, "rate": 100.0, "title": "trial"}, do_compression=True)
    return folder / "rows.mat"


def mat73(X, folder, **options):
    """As MATLAB lays it out: HDF5 after a header of 512 bytes, with the dimensions reversed."""
    with pytest.importorskip("h5py").File(folder / "rows.mat", "w", userblock_size=512) as file:
        if sparse.issparse(X):
            matrix, item = sparse.csc_array(X), file.create_group("X")
            item.update({"data": matrix.data, "ir": matrix.indices.astype("u8"), "jc": matrix.indptr.astype("u8")})
            item.attrs["MATLAB_sparse"] = np.uint64(X.shape[0])
        else:
            file.create_dataset("X", data=X.T, **options)
        file["rate"], file["title"] = [[100.0]], np.full((5, 2), 65, "u2")
        for name, kind in {"X": "double", "rate": "double", "title": "char"}.items():
            file[name].attrs["MATLAB_class"] = np.bytes_(kind)
    with open(folder / "rows.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return folder / "rows.mat"


def netcdf(X, folder, engine="h5netcdf", **encoding):
    need_io()
    dataset = pytest.importorskip("xarray").Dataset({"values": (("time", "cell", "level", "member")[: X.ndim], X)})
    dataset.to_netcdf(folder / "rows.nc", engine=engine, encoding={"values": encoding})
    return folder / "rows.nc"


def npz(X, folder, layout="csr"):
    sparse.save_npz(folder / "rows.npz", sparse.csr_array(X).asformat(layout))
    return folder / "rows.npz"


def dense_npz(X, folder):
    np.savez_compressed(folder / "rows.npz", X=X, y=np.arange(len(X)))
    return folder / "rows.npz"


def h5ad(X, folder, layout="csr"):
    """By AnnData's specification of its files, with the layer "double" and the label "kind"."""
    need_io()
    with pytest.importorskip("h5py").File(folder / "cells.h5ad", "w") as file:
        for name, values in ("X", X), ("layers/double", 2 * X):
            if layout == "dense":
                file[name] = values
                continue
            matrix, group = sparse.csr_array(values).asformat(layout), file.create_group(name)
            group.attrs.update({"encoding-type": f"{layout}_matrix", "shape": X.shape})
            for part in ("data", "indices", "indptr"):
                group.create_dataset(part, data=getattr(matrix, part), compression="gzip")
        file["var/_index"], file["obs/_index"] = column_names(X), [f"row {row}" for row in range(len(X))]
        file["obs/kind/codes"], file["obs/kind/categories"] = np.arange(len(X)) % 3 - 1, ["B", "T"]
        file["var"].attrs.update({"_index": "_index", "column-order": []})
        file["obs"].attrs.update({"_index": "_index", "column-order": ["kind"]})
    return folder / "cells.h5ad"


WRITERS = {
    "parquet": parquet,
    "parquet-lists": partial(parquet, lists="variable", write_page_checksum=True),
    "parquet-folder": parquet_folder,
    "arrow": partial(arrow, compression="zstd"),
    "arrow-stream": partial(arrow, stream=True, lists="fixed"),
    "csv": csv,
    **{f"csv-{suffix}": partial(csv, name=f"rows.csv.{suffix}") for suffix in ("gz", "bz2", "xz", "zip")},
    "hdf5": hdf5,
    "hdf5-gzip": partial(hdf5_chunked, shuffle=True),
    "hdf5-lzf": partial(hdf5_chunked, compression="lzf"),
    "zarr2": partial(zarr, zarr_format=2),
    "zarr3": zarr,
    "zarr-zip": zipped_zarr,
    "npy-fortran": partial(npy, order="F"),
    "mat5": mat5,
    "mat73": partial(mat73, compression="gzip"),
    "netcdf3": partial(netcdf, engine="scipy"),
    "netcdf4": partial(netcdf, zlib=True),
    **{f"npz-{layout}": partial(npz, layout=layout) for layout in ("csr", "csc", "coo")},
    "npz-dense": dense_npz,
    **{f"h5ad-{layout}": partial(h5ad, layout=layout) for layout in ("csr", "csc", "dense")},
}


def use_small_chunks(monkeypatch):
    """So that a small file has many chunks, and is cut into several partitions."""
    need_io()
    for name, value in {
        "io.formats.text.chunks.CHUNK_BYTES": 9000,
        "io.formats.parquet.BATCH_BYTES": 3000,
        "io.formats.parquet.FEWEST_ROWS": 1,
        "io.formats.parquet.LABEL_ROWS": 70,
        "io.formats.sparse.BAND_ENTRIES": 2500,
        "io.formats.sparse.RUN_ENTRIES": 800,
        "io.views.annotated.LABEL_ROWS": 70,
        "io.formats.slabs.SLAB_BYTES": 9000,
        "passes.plan.SMALLEST_PARTITION": 1,
        "io.writers.output.BATCH_BYTES": 256 * 304,
    }.items():
        monkeypatch.setattr(f"bigpca.{name}", value)
