"""Every format gives the right rows, in any slice, on any backend, and says so when it is damaged."""

import pickle
import shutil

import numpy as np
import pytest

import bigpca
from bigpca._util.arrays import dense
from bigpca.io.opening import open_source
from tests import writers
from tests.commands import facts_of, fails, succeeds
from tests.reference import assert_promises, assert_scores, gaussian, reference
from tests.writers import WRITERS

X = gaussian(1000) + 100
ONE_OF_EACH = ["parquet-folder", "arrow-stream", "csv-gz", "hdf5-gzip", "zarr3", "netcdf3", "npz-csr", "h5ad-csr"]


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    writers.use_small_chunks(monkeypatch)


def rows_of(data):
    return dense(open_source(data).table.read())


@pytest.mark.parametrize("kind", WRITERS)
def test_fit_and_transform(kind, tmp_path):
    path = WRITERS[kind](X, tmp_path)
    pca = bigpca.PCA(n_jobs=3).fit(path)
    assert_scores(pca.transform(path), pca, assert_promises(pca, X))
    np.testing.assert_array_equal(bigpca.PCA(n_jobs=1).fit(path).components_, pca.components_)


@pytest.mark.parametrize("kind", WRITERS)
def test_any_slice_in_any_pieces_in_any_process(kind, tmp_path):
    table, rng = open_source(WRITERS[kind](X, tmp_path)).table, np.random.default_rng(0)
    for start, stop in [
        (0, 0),
        (170, 340),
        (999, 1000),
        (1000, 1000),
        *np.sort(rng.integers(0, 1000, (4, 2))).tolist(),
    ]:
        part, rows = pickle.loads(pickle.dumps(table.slice(start, stop))), int(rng.integers(50, 300))
        np.testing.assert_array_equal(dense(part.read()), X[start:stop])
        for first, piece in zip(range(start, stop, rows), part.pieces(rows), strict=True):
            np.testing.assert_array_equal(dense(piece.read()), X[first : min(first + rows, stop)])


@pytest.mark.parametrize("kind", ONE_OF_EACH)
@pytest.mark.parametrize("backend", ["dask", pytest.param("cupy", marks=pytest.mark.gpu)])
def test_backends(kind, backend, tmp_path, request):
    path = WRITERS[kind](X, tmp_path)
    request.getfixturevalue("client" if backend == "dask" else "cupy")
    pca = bigpca.PCA(backend=backend).fit(path)
    pca.transform_to(path, tmp_path.with_name(f"{tmp_path.name}.npy"))
    assert_scores(np.load(tmp_path.with_name(f"{tmp_path.name}.npy")), pca, assert_promises(pca, X))


@pytest.mark.parametrize("batch_rows", [100, 400])
@pytest.mark.parametrize("backend", ["numpy", pytest.param("cupy", marks=pytest.mark.gpu)])
def test_each_chunk_is_decoded_once(backend, batch_rows, tmp_path, monkeypatch, request):
    """On a GPU, a chunk here is larger than a pinned slot, and larger or smaller than a device buffer."""
    from bigpca.io.formats.parquet import ParquetTable

    if backend == "cupy":
        request.getfixturevalue("cupy")
        monkeypatch.setattr("bigpca.backends.gpu.BATCH_BYTES", 48 * batch_rows)
        monkeypatch.setattr("bigpca.backends.gpu.ring.SLOT_BYTES", 48 * 30)
    decoded, decode = [], ParquetTable.decode
    monkeypatch.setattr(ParquetTable, "decode", lambda self: decoded.extend(self.places[:-1]) or decode(self))
    assert_promises(bigpca.PCA(backend=backend).fit(writers.parquet(X, tmp_path)), X)
    assert sorted(decoded) == list(range(6))


@pytest.mark.parametrize("kind", ONE_OF_EACH)
def test_shards_of_copies_and_checkpoints(kind, tmp_path):
    (folder := tmp_path / "data").mkdir()
    path = WRITERS[kind](X, folder)
    for number in range(2):
        copy = shutil.copytree(folder, tmp_path / f"node{number}") / path.relative_to(folder)
        succeeds("summarize", copy, "--shard", f"{number}/2", "-o", tmp_path / f"part{number}.npz")
    variances = facts_of("fit", tmp_path / "part*.npz")["explained_variance"]
    np.testing.assert_allclose(variances, reference(X).variances, rtol=1e-11)

    first, again = (facts_of("fit", path, "--checkpoint", tmp_path / "work") for _ in range(2))
    assert first["explained_variance"] == again["explained_variance"]
    shutil.rmtree(folder)
    folder.mkdir()
    assert "has changed" in fails("fit", WRITERS[kind](X[::-1].copy(), folder), "--checkpoint", tmp_path / "work")


def test_a_checkpoint_knows_how_its_files_were_read(tmp_path):
    path = writers.csv(X, tmp_path)
    bigpca.summarize(path, checkpoint=tmp_path / "work")
    with pytest.raises(ValueError, match="has changed"):
        bigpca.summarize(bigpca.scan(path, na_values="-999"), checkpoint=tmp_path / "work")


def largest_file(path):
    files = [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]
    return max(files, key=lambda file: file.stat().st_size)


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("share", [0, 0.01, 0.6, 0.97])
def test_truncated_file(kind, share, tmp_path):
    victim = largest_file(path := WRITERS[kind](X, tmp_path))
    data = victim.read_bytes()
    size = int(len(data) * share)
    victim.write_bytes(data[: data.index(b"\n", size) + 9 if kind == "csv" and size else size])
    with pytest.raises(ValueError, match=r"rows\.|cells\.h5ad|part\d+\.parquet"):
        bigpca.PCA().fit(path)


@pytest.mark.parametrize("kind", ["parquet-lists", "csv-gz", "csv-zip", "hdf5-gzip", "netcdf4", "npz-csr", "npz-dense"])
def test_corrupt_file_with_checksums(kind, tmp_path):
    data = bytearray((path := WRITERS[kind](X, tmp_path)).read_bytes())
    data[len(data) // 2 : len(data) // 2 + 4000] = bytes(4000)
    path.write_bytes(data)
    with pytest.raises(ValueError, match=path.name):
        bigpca.PCA().fit(path)


def test_a_zip_archive_whose_name_does_not_say_what_it_holds(tmp_path):
    path = WRITERS["csv-zip"](X, tmp_path).rename(tmp_path / "archive.zip")
    with pytest.raises(ValueError, match=r"holds 'rows\.csv'.*Unpack it.*--format csv"):
        rows_of(path)
    np.testing.assert_array_equal(rows_of(bigpca.scan(path, format="csv")), X)


def test_a_npy_file_is_closed_after_its_pieces(tmp_path):
    np.save(path := tmp_path / "rows.npy", X)
    table = open_source(path).table
    pieces = table.pieces(300)
    first = next(pieces)
    assert not first.opened.closed
    del pieces  # as when a task fails
    assert first.opened.closed
    np.testing.assert_array_equal(first.read(), X[:300])
    np.testing.assert_array_equal(np.vstack([piece.read() for piece in table.pieces(300)]), X)


ZARR_CODECS = {
    "none": {"compressors": None},
    "blosc": {"compressors": {"name": "blosc", "configuration": {"cname": "lz4", "shuffle": "bitshuffle"}}},
    "two": {"compressors": [{"name": name, "configuration": {"level": 1}} for name in ("gzip", "zstd")]},
    "checksum": {"compressors": {"name": "crc32c"}},
    "big-endian": {"serializer": {"name": "bytes", "configuration": {"endian": "big"}}},
    "transposed": {"filters": [{"name": "transpose", "configuration": {"order": [1, 0]}}]},
    "dotted keys": {"chunk_key_encoding": {"name": "default", "separator": "."}, "name": "group/rows"},
    "2, big-endian": {"zarr_format": 2, "dtype": ">f8", "compressors": {"id": "blosc"}},
    "2, fortran": {"zarr_format": 2, "order": "F"},
    "2, filtered": {"zarr_format": 2},
}


@pytest.mark.parametrize("chunks", [(300, 4), (300, 6), (2000, 8)])
@pytest.mark.parametrize("way", ZARR_CODECS)
def test_zarr_codecs(way, chunks, tmp_path):
    options = {"shape": X.shape, "chunks": chunks, "dtype": X.dtype} | ZARR_CODECS[way]
    if way == "2, filtered":
        options["filters"] = [pytest.importorskip("numcodecs").Shuffle(8)]
    pytest.importorskip("zarr").create_array(path := tmp_path / "rows.zarr", **options)[:] = X
    np.testing.assert_array_equal(rows_of(path), X)
    np.testing.assert_array_equal(open_source(path).table.slice(10, 320).read_columns(1, 5), X[10:320, 1:5])


@pytest.mark.parametrize("options", [{"zarr_format": 2}, {}, {"shards": (340, 6)}])
def test_zarr_with_a_chunk_lost(options, tmp_path):
    largest_file(path := writers.zarr(X, tmp_path, **options)).unlink()
    with pytest.raises(ValueError, match=r"rows\.zarr.*is not there.*--fill-chunks"):
        bigpca.PCA().fit(path)
    filled = pytest.importorskip("zarr").open(path, mode="r")[:]
    np.testing.assert_array_equal(rows_of(bigpca.scan(path, fill_chunks=True)), filled)


@pytest.mark.parametrize("options", [{"zarr_format": 2}, {}, {"shards": (340, 6)}])
def test_zarr_leaves_out_chunks_of_zeros(options, tmp_path):
    values = X.copy()
    values[:340] = 0
    path = writers.zarr(values, tmp_path, **options)
    np.testing.assert_array_equal(rows_of(bigpca.scan(path, fill_chunks=True)), values)


@pytest.mark.parametrize("options", [{"fill_value": np.nan}, {"fill_value": -9, "attributes": {"_FillValue": -9}}])
def test_zarr_leaves_out_chunks_of_missing_values(options, tmp_path):
    values = X.copy()
    values[:340] = options["fill_value"]
    path = writers.zarr(values, tmp_path, **options)
    np.testing.assert_array_equal(rows_of(path), np.r_[np.nan * X[:340], X[340:]])
    with pytest.raises(ValueError, match="is not there"):
        rows_of(bigpca.scan(path, fill_chunks=False))


def test_zarr_variable_with_no_fill_value_and_a_chunk_lost(tmp_path):
    path = writers.zarr(X, tmp_path, zarr_format=2, fill_value=None, attributes={"_ARRAY_DIMENSIONS": ["a", "b"]})
    (path / "1.0").unlink()
    with pytest.raises(ValueError, match=r"chunk 1\.0 is not there"):
        rows_of(path)


@pytest.mark.parametrize("options", [{"zarr_format": 2}, {"name": "group/rows"}, {"shards": (200, 6)}])
@pytest.mark.parametrize("pipeline", ["BatchedCodecPipeline", "FusedCodecPipeline"])
def test_zarr_whose_writing_stopped(options, pipeline, tmp_path):
    zarr, path = pytest.importorskip("zarr"), tmp_path / "rows.zarr"
    if not hasattr(zarr.core.codec_pipeline, pipeline):
        pytest.skip("This version of Zarr has one pipeline.")
    zarr.create_array(path, shape=(500, 6), chunks=(100, 3), dtype=float, **options)[:400] = X[:400, :6]
    with zarr.config.set({"codec_pipeline.path": f"zarr.core.codec_pipeline.{pipeline}"}):
        with pytest.raises(ValueError, match=r"rows\.zarr.*is not there.*--fill-chunks"):
            bigpca.PCA().fit(path)
        np.testing.assert_array_equal(rows_of(bigpca.scan(path, fill_chunks=True)), np.r_[X[:400], 0 * X[:100]])


@pytest.mark.parametrize(("chunks", "written"), [((100, 3), 400), (None, 0)])
def test_hdf5_whose_writing_stopped(chunks, written, tmp_path):
    with pytest.importorskip("h5py").File(path := tmp_path / "rows.h5", "w") as file:
        file.create_dataset("X", (500, 6), float, chunks=chunks)[:written] = X[:written, :6]
    with pytest.raises(ValueError, match=r"rows\.h5 stores nothing for the last rows.*--fill-chunks"):
        bigpca.PCA().fit(path)
    assert not rows_of(bigpca.scan(path, fill_chunks=True))[written:].any()


def test_sparse_zarr_with_entries_lost(tmp_path):
    root = pytest.importorskip("zarr").open_group(path := tmp_path / "cells.zarr", mode="w")
    matrix = pytest.importorskip("scipy.sparse").csr_array(np.r_[0 * X[:100], X])
    root.attrs["encoding-type"] = "anndata"
    root.create_group("X", attributes={"encoding-type": "csr_matrix", "shape": matrix.shape})
    for name in ("data", "indices", "indptr"):
        root.create_array(f"X/{name}", data=getattr(matrix, name), chunks=(150 if name == "indptr" else 2000,))
    for name, size in zip(("obs", "var"), matrix.shape, strict=True):
        frame = root.create_group(name, attributes={"_index": "_index", "column-order": []})
        frame.create_array("_index", shape=(size,), dtype=str)[:] = np.arange(size).astype(str)
    np.testing.assert_array_equal(rows_of(path), matrix.toarray())
    (path / "X/data/c/1").unlink()
    with pytest.raises(ValueError, match="the chunk X/data/c/1 is not there"):
        bigpca.PCA().fit(path)


def test_categories_that_are_numbers_are_labels(tmp_path):
    frame = pytest.importorskip("pandas").DataFrame({"a": X[:, 0], "b": X[:, 1], "cluster": np.arange(len(X)) % 3})
    frame.astype({"cluster": "category"}).to_parquet(path := tmp_path / "rows.parquet")
    np.testing.assert_array_equal(rows_of(path), X[:, :2])
    np.testing.assert_array_equal(rows_of(bigpca.scan(path, ["a", "cluster"])), frame[["a", "cluster"]])


def test_sparse_indices_are_checked(tmp_path):
    import h5py

    with h5py.File(path := writers.h5ad(X, tmp_path), "r+") as file:
        file["X/indices"][5000] = 10**6
    with pytest.raises(ValueError, match=r"cells\.h5ad.*damaged"):
        bigpca.PCA().fit(path)


@pytest.mark.parametrize("kind", [*ONE_OF_EACH[1:], "parquet"])
def test_missing_value_is_located(kind, tmp_path):
    gappy = X.copy()
    gappy[777, 4] = np.nan
    with pytest.raises(ValueError, match=r"(rows\.[\w.]+|cells\.h5ad), row 777, column \S*4"):
        bigpca.PCA().fit(WRITERS[kind](gappy, tmp_path))


@pytest.mark.parametrize("kind", ["parquet", "parquet-lists", "arrow", "arrow-stream", "hdf5", "hdf5-gzip", "zarr3"])
@pytest.mark.parametrize("dtype", ["float16", "int8", "int64"])
def test_stored_type_is_kept(kind, dtype, tmp_path):
    values = X.astype(dtype) + (2**60 if dtype == "int64" else 0)
    np.testing.assert_array_equal(rows_of(WRITERS[kind](values, tmp_path)), values, strict=True)


@pytest.mark.parametrize("suffix", ["parquet", "feather"])
def test_arrow_nulls_and_mixed_types(suffix, tmp_path):
    from decimal import Decimal

    import pyarrow as pa
    import pyarrow.dataset as ds

    columns = {"n": [1, None, 3], "flag": [True, False, None], "price": [Decimal("1.5"), None, Decimal("2.0")]}
    columns |= {"lists": [None, [1, None], [3, 4]], "ragged": [[1.0], [2.0], [3.0, 4.0]]}
    ds.write_dataset(pa.table(columns), tmp_path, format=suffix)
    nan = np.nan
    expected = [[1, 1, 1.5, nan, nan], [nan, 0, nan, 1, nan], [3, nan, 2, 3, 4]]
    np.testing.assert_array_equal(rows_of(bigpca.scan(tmp_path, "n:lists")), expected)
    np.testing.assert_array_equal(rows_of(bigpca.scan(tmp_path, ["n", "flag"])), np.array(expected)[:, :2])
    with pytest.raises(ValueError, match="several list columns: lists, ragged"):
        rows_of(tmp_path)
    with pytest.raises(ValueError, match="row 2, column 'ragged' has 2 values, but earlier rows have 1"):
        rows_of(bigpca.scan(tmp_path, "ragged"))


def fortran_npy(values, folder):
    np.save(folder / "rows.npy", np.asfortranarray(values))
    return folder / "rows.npy"


@pytest.mark.parametrize("write", [fortran_npy, writers.hdf5, writers.hdf5_chunked, writers.zarr, writers.dense_npz])
def test_more_dimensions_are_flattened(write, tmp_path):
    path = write(X.reshape(-1, 2, 3), tmp_path)
    np.testing.assert_array_equal(rows_of(path), X)
    assert open_source(path).schema.grid.shape == (2, 3)


def test_hdf5_choices_and_oddities(tmp_path):
    import h5py

    with h5py.File(path := tmp_path / "many.h5", "w") as file:
        file["big-endian"] = X.astype(">f8")
        file.create_dataset("unwritten", (1000, 6), "f8", chunks=(100, 4), compression="gzip", fillvalue=7)[:300] = X[
            :300
        ]
        file["link"] = h5py.SoftLink("/big-endian")
    with pytest.raises(ValueError, match=r"several arrays.*--dataset.*big-endian \(1000, 6\), unwritten \(1000, 6\)"):
        rows_of(path)
    with pytest.raises(ValueError, match="has no array 'nope'"):
        rows_of(bigpca.scan(path, dataset="nope"))
    np.testing.assert_array_equal(rows_of(bigpca.scan(path, dataset="/link")), X)
    unwritten = bigpca.scan(path, dataset="unwritten", fill_chunks=True)
    np.testing.assert_array_equal(rows_of(unwritten), np.r_[X[:300], np.full((700, 6), 7)])


PACKED = {"dtype": "int16", "scale_factor": 0.01, "add_offset": 100.0, "_FillValue": -999}


@pytest.mark.parametrize("target", ["scipy", "h5netcdf", "zarr2", "zarr3"])
@pytest.mark.parametrize("encoding", [PACKED, {"dtype": "float32", "_FillValue": 1e20}], ids=["packed", "filled"])
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_fill_values_packing_and_time(target, encoding, tmp_path):
    import xarray

    values = X[:40].reshape(40, 2, 3).copy()
    values[:, 1, 1] = np.nan
    times = np.datetime64("2020-01-01", "ns") + np.arange(40) * np.timedelta64(1, "D")
    field = xarray.DataArray(values, {"time": times, "lat": [10.0, 20.0], "lon": [1.0, 2.0, 3.0]})
    dataset, path = xarray.Dataset({"sst": field.transpose("lat", "time", "lon")}), tmp_path / "sea.nc"
    if target.startswith("zarr"):
        dataset.to_zarr(path := tmp_path / "sea.zarr", zarr_format=int(target[-1]), encoding={"sst": encoding})
        assert np.isnan(rows_of(path / "sst")).sum() == 40
    else:
        dataset.to_netcdf(path, engine=target, encoding={"sst": encoding})
    with xarray.open_dataset(path, engine="zarr" if path.is_dir() else target) as decoded:
        np.testing.assert_allclose(rows_of(path), decoded.sst.transpose("time", ...).values.reshape(40, 6), rtol=1e-15)
    source = open_source(path)
    assert source.schema.grid.dims == ("lat", "lon")
    np.testing.assert_array_equal(next(source.table.labels(["time"]))["time"], times)
    assert bigpca.PCA().fit(path).fit_info_.columns_left_out == (4,)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"valid_range": np.array([0, 5], "i1")}, [np.nan, 0, 5, np.nan]),
        ({"missing_value": [5, 6], "valid_min": 0}, [np.nan, 0, np.nan, np.nan]),
        ({"_Unsigned": "true", "_FillValue": np.int8(-1), "scale_factor": 2.0}, [np.nan, 0, 10, 12]),
        ({"missing_value": 1e20}, [-1, 0, 5, 6]),
    ],
)
def test_other_marks_of_missing_values(attributes, expected, tmp_path):
    import h5py

    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", data=np.array([[-1, 0, 5, 6]], "i1")).attrs.update(attributes)
    np.testing.assert_array_equal(rows_of(tmp_path / "a.h5"), [expected])


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
@pytest.mark.filterwarnings("ignore")
def test_files_that_anndata_writes(suffix, tmp_path):
    anndata, pandas = pytest.importorskip("anndata"), pytest.importorskip("pandas")
    anndata.settings.allow_write_nullable_strings = True
    obs = {"kind": pandas.Categorical(["B", None, "T"]), "n": pandas.array([1, None, 3]), "x": [0.5, 1.5, 2.5]}
    cells = anndata.AnnData(
        writers.sparse.csr_matrix(X[:3]), pandas.DataFrame(obs, list("abc")), obsm={"pc": X[:3, :2]}
    )
    cells.raw, cells.layers["counts"], cells.var_names = cells.copy(), 2 * X[:3], list("uvwxyz")
    getattr(cells, f"write_{suffix}")(path := tmp_path / f"cells.{suffix}")
    for dataset, expected in {None: X[:3], "counts": 2 * X[:3], "raw": X[:3], "obsm/pc": X[:3, :2]}.items():
        np.testing.assert_array_equal(rows_of(bigpca.scan(path, dataset=dataset)), expected)
    table = open_source(bigpca.scan(path, ["w", "u"])).table
    np.testing.assert_array_equal(dense(table.read()), X[:3, [2, 0]])
    labels = next(table.labels(["index", "kind", "n", "x"])).to_pydict()
    assert labels == {"index": list("abc"), "kind": ["B", None, "T"], "n": [1, None, 3], "x": [0.5, 1.5, 2.5]}


def test_anndata_layers_and_genes(tmp_path):
    path = writers.h5ad(X, tmp_path)
    np.testing.assert_array_equal(rows_of(bigpca.scan(path, ["c3", "c1"], dataset="double")), 2 * X[:, [3, 1]])
    with pytest.raises(ValueError, match=r"no array 'counts'.*X \(1000, 6\), layers/double"):
        rows_of(bigpca.scan(path, dataset="counts"))


@pytest.mark.parametrize("kind", ["parquet", "csv", "hdf5-gzip", "h5ad-csr"])
@pytest.mark.parametrize("solver", ["gram_eigh", "krylov", "full"])
def test_other_solvers(kind, solver, tmp_path):
    wide = gaussian(200, 300) + 5
    pca = bigpca.PCA(3, svd_solver=solver).fit(WRITERS[kind](wide, tmp_path))
    assert_promises(pca, wide)
    assert bool(pca.fit_info_.columns_set_aside) == (kind != "hdf5-gzip")


def test_formats_mix(tmp_path):
    parts = zip(("parquet", "npz-csr", "csv", "hdf5"), np.split(X, 4), strict=True)
    paths = [WRITERS[kind](part, tmp_path) for kind, part in parts]
    assert_promises(bigpca.PCA().fit(paths), X)
    assert_promises(bigpca.PCA().fit(iter(paths)), X)
