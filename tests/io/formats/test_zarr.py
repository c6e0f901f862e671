"""Zarr stores: their codecs, their absent chunks, and zip archives of them."""

import shutil

import numpy as np
import pytest

import bigpca
from bigpca.io.opening import open_source
from tests import writers
from tests.reference import gaussian
from tests.writers import largest_file, rows_of

X = gaussian(1000) + 100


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


@pytest.mark.parametrize("chunks", [(300, 4), pytest.param((300, 6), marks=pytest.mark.slow), (2000, 8)])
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
    with pytest.raises(ValueError, match=r"at \(170, 0\) is not there"):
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
    with pytest.raises(ValueError, match=r"X/data at \(2000,\) is not there"):
        bigpca.PCA().fit(path)


@pytest.mark.parametrize("dtype", ["f8", "u1", "bool"])
@pytest.mark.parametrize("is_open", [False, True])
def test_a_chunk_that_a_shard_lacks(dtype, is_open, tmp_path):
    values = np.full((1000, 4), 113).astype(dtype)  # the value by which absent chunks are looked for
    array = pytest.importorskip("zarr").create_array(
        path := tmp_path / "rows.zarr", shape=values.shape, dtype=dtype, chunks=(100, 4), shards=(1000, 4)
    )
    array[:500] = values[:500]
    with pytest.raises(ValueError, match=r"at \(500, 0\) is not there.*--fill-chunks"):
        rows_of(array if is_open else path)
    array[500:] = values[500:]
    np.testing.assert_array_equal(rows_of(array if is_open else path), values)


def test_the_levels_of_a_pyramid(tmp_path):
    group = pytest.importorskip("zarr").open_group(path := tmp_path / "levels.zarr", mode="w")
    for name, values in ("0", X), ("1", X[::2, ::2]):
        group.create_array(name, data=values, dimension_names=["y", "x"])
    np.testing.assert_array_equal(rows_of(path, dataset="0"), X)
    np.testing.assert_array_equal(rows_of(group, dataset="1"), X[::2, ::2])
    with pytest.raises(ValueError, match=r"several arrays.*0 \(1000, 6\)"):
        rows_of(path)


@pytest.mark.parametrize("with_folder", [False, True])
def test_zipped(with_folder, tmp_path):
    np.testing.assert_array_equal(rows_of(writers.zipped_zarr(X, tmp_path, with_folder)), X)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_zipped_dataset_keeps_its_dimensions(tmp_path):
    pytest.importorskip("xarray").Dataset({"v": (("site", "time"), X.T)}).to_zarr(tmp_path / "a.zarr")
    np.testing.assert_array_equal(rows_of(shutil.make_archive(tmp_path / "a.zarr", "zip", tmp_path, "a.zarr")), X)


def test_an_open_array_whose_type_has_another_byte_order_than_its_chunks(tmp_path):
    values = np.random.default_rng(0).random((20, 3))
    array = pytest.importorskip("zarr").create_array(
        tmp_path / "a.zarr", shape=values.shape, chunks=(8, 3), dtype=">f8"
    )
    array[:] = values
    np.testing.assert_allclose(bigpca.summarize(array).mean, values.mean(0))
