"""Vectors, statistics, rebuilt rows, images and NetCDF, from `transform_to` and `bigpca transform`."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import bigpca
from bigpca import steps
from tests.commands import fails, succeeds
from tests.engine.results.samples import NAMES, X, field, frame
from tests.reference import gaussian

pandas, xarray = pytest.importorskip("pandas"), pytest.importorskip("xarray")
pq, zarr = pytest.importorskip("pyarrow.parquet"), pytest.importorskip("zarr")
ALL = ["t2", "q", "t2_features", "q_features"]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("bigpca.io.writers.output.BATCH_BYTES", 256 * 17)


def netcdf(path):
    return xarray.load_dataset(path, engine="h5netcdf")


def largest(parts, is_alarm, names):
    order = np.argsort(-parts, axis=1)[:, :3]
    return [", ".join(names[i] for i in row) if alarm else "" for row, alarm in zip(order, is_alarm, strict=True)]


def assert_statistics(table, pca, data, names, rtol=1e-9):
    for name, method in ("t2", pca.hotelling_t2), ("q", pca.reconstruction_error):
        values = np.asarray(method(data))
        np.testing.assert_allclose(np.asarray(table[name]), values, rtol=rtol, atol=1e-12)
        expected = largest(np.asarray(pca.contributions(data, name)), values > getattr(pca.limits(), name), names)
        assert [
            text if isinstance(text, str) else "" for text in np.asarray(table[f"{name}_features"], object)
        ] == expected


def test_a_column_of_unit_vectors():
    table = frame().assign(name=[f"row {row}" for row in range(300)])
    table.iloc[5, :6] = 0
    pca = bigpca.PCA(3, center=False).fit(bigpca.scan(table))
    for _ in range(2):
        pca.transform_to(table, "z.parquet", keep="name", vector="embedding", normalize=True, dtype="float32")
    written, scores = pq.read_table("z.parquet"), pca.transform(bigpca.scan(table))
    assert written.column_names == ["name", "embedding"]
    assert (written["embedding"].type.list_size, str(written["embedding"].type.value_type)) == (3, "float")
    expected = scores / np.maximum(np.linalg.norm(scores, axis=1, keepdims=True), 1e-300)
    np.testing.assert_allclose(written["embedding"].to_pylist(), expected, atol=1e-7)


def test_every_arithmetic_path(arithmetic):
    rows = X + 9 * np.eye(300, 6)
    pca = arithmetic.pca(2, scale=True).fit(arithmetic(X))
    pca.transform_to(arithmetic(rows), "z.parquet", statistics=ALL, normalize=True)
    pca.transform_to(arithmetic(rows), "clean.npy", reconstruct=True)
    table, scores = pandas.read_parquet("z.parquet"), pca.transform(rows)
    assert list(table) == ["pca0", "pca1", *ALL]
    np.testing.assert_allclose(table.iloc[:, :2], scores / np.linalg.norm(scores, axis=1, keepdims=True), atol=1e-10)
    assert_statistics(table, pca, rows, [f"x{index}" for index in range(6)])
    assert table["q_features"].notna().sum() >= 6
    np.testing.assert_allclose(np.load("clean.npy"), scores @ pca.components_ * pca.scale_ + pca.mean_)


@pytest.mark.slow
def test_on_a_cluster(client, tmp_path):
    np.save(path := tmp_path / "rows.npy", rows := X + 9 * np.eye(300, 6))
    pca = bigpca.PCA(2, backend="dask").fit(X).rotated()
    pca.transform_to(path, "z.parquet", statistics=ALL, reconstruct=True)
    table, pca = pandas.read_parquet("z.parquet"), pca.set_params(backend="numpy")
    assert_statistics(table, pca, rows, [f"x{index}" for index in range(6)])
    np.testing.assert_allclose(table.iloc[:, :6], pca.inverse_transform(pca.transform(rows)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("output", "options"),
    [("z.nc", {"reconstruct": True}), ("z.parquet", {"vector": "v", "normalize": True, "statistics": ALL})],
)
def test_memory_does_not_grow_with_the_rows(output, options, monkeypatch):
    monkeypatch.setattr("bigpca.io.writers.output.BATCH_BYTES", 2**20)
    pca, peaks = bigpca.PCA(16, n_jobs=1).fit(block := gaussian(10_000, 32)), []
    for n_blocks in 10, 20, 60:
        tracemalloc.start()
        pca.transform_to(iter([block] * n_blocks), output, **options)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 2**21


@pytest.mark.parametrize("suffix", ["csv", "zarr", "nc"])
@pytest.mark.parametrize(
    ("options", "turn"), [({"missing": "drop", "whiten": True}, False), ({"missing": "mean"}, False), ({}, True)]
)
def test_statistics_in_every_format(suffix, options, turn):
    table = frame().set_axis(list("abcdef"), axis=1)
    pca = bigpca.PCA(2, **options).fit(table)
    pca = pca.aligned_to(bigpca.PCA(2).fit(table[:20])) if turn else pca
    table.iloc[3, 2] += 50
    table.iloc[4, 1] = np.nan if options else 0
    for _ in range(2):
        pca.transform_to(table, f"z.{suffix}", statistics=ALL)
    written = {"csv": pandas.read_csv, "zarr": zarr.open, "nc": netcdf}[suffix](f"z.{suffix}")
    assert_statistics(written, pca, table, "abcdef")


def test_the_feature_at_fault_is_named_and_stays_text():
    rng = np.random.default_rng(0)
    table = pandas.DataFrame(rng.standard_normal((300, 1)) + 0.01 * rng.standard_normal((300, 6)), columns=NAMES)
    pca = bigpca.PCA(1).fit(table)
    table.iloc[7, 0] += 1000
    pca.transform_to(table, "z.csv", statistics=["q", "q_features"], dtype="float16", limits=(np.inf, 1))
    written = pandas.read_csv("z.csv").dropna()
    assert (list(written.index), written["q_features"][7][:4], written["q"][7] > 65504) == ([7], "'=a,", True)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_with_steps(kind):
    counts = np.random.default_rng(0).poisson(0.15, (300, 12)).astype(float)
    pca = bigpca.PCA(2, steps=[steps.Log1p(), steps.Standardize()]).fit(kind(counts))
    logs = np.log1p(counts)
    plain = bigpca.PCA(2, scale=True).fit(logs)
    pca.transform_to(kind(counts), "z.parquet", statistics=["t2", "q"], reconstruct=True)
    table = pandas.read_parquet("z.parquet")
    np.testing.assert_allclose(table["q"], plain.reconstruction_error(logs), atol=1e-9)
    np.testing.assert_allclose(table["t2"], plain.hotelling_t2(logs), atol=1e-9)
    np.testing.assert_allclose(table.iloc[:, :12], np.expm1(plain.inverse_transform(plain.transform(logs))), atol=1e-9)


def test_rebuilt_rows_have_the_features_names():
    pca = bigpca.PCA(2).fit(table := frame())
    for name in "clean.parquet", "clean.parquet", "clean.csv", "clean.zarr":
        pca.transform_to(table, name, reconstruct=True)
    expected = pandas.DataFrame(pca.inverse_transform(pca.transform(table)), columns=NAMES)
    pandas.testing.assert_frame_equal(pandas.read_parquet("clean.parquet"), expected)
    pandas.testing.assert_frame_equal(pandas.read_csv("clean.csv"), expected.rename(columns={"=a": "'=a"}))
    np.testing.assert_allclose(zarr.open("clean.zarr")[:], expected)


@pytest.mark.parametrize("form", ["array", "dask", "files"])
def test_a_field_keeps_its_coordinates(form):
    sst = field()
    for name, part in ("a.nc", sst[:25]), ("b.nc", sst[25:]):
        part.to_netcdf(name, engine="h5netcdf")
    data = {"array": sst, "dask": sst.chunk(time=15), "files": ["a.nc", "b.nc"]}[form]
    pca = bigpca.PCA(3).fit(data)
    pca.transform_to(data, "z.nc", keep="time", statistics="q")
    pca.transform_to(data, "clean.nc", reconstruct=True)
    expected = xarray.dot(pca.table("components").fillna(0), (sst - sst.mean("time")).fillna(0), dim=("lat", "lon")).T
    xarray.testing.assert_allclose(netcdf("z.nc")["scores"], expected)
    xarray.testing.assert_allclose(pca.transform_xarray(data).compute(), expected)
    clean = netcdf("clean.nc")["sst"]
    xarray.testing.assert_allclose(clean, xarray.dot(expected, pca.table("components")) + sst.mean("time"))
    assert (netcdf("z.nc")["q"].dims, clean.units) == (("time",), "K")


@pytest.mark.parametrize("shape", [(20, 15), (5, 2, 30)])
def test_scores_of_pixels_have_the_shape_of_the_image(shape):
    cube = bigpca.scan(X.reshape(*shape, 6), rows=range(len(shape)))
    pca = bigpca.PCA(2).fit(cube)
    expected = ((X - X.mean(0)) @ pca.components_.T).reshape(*shape, 2)
    for name, keep in ("z.npy", None), ("z.npy", None), ("z.nc", "dim_0"):
        pca.transform_to(cube, name, keep=keep)
    for found in np.load("z.npy"), netcdf("z.nc")["scores"], pca.transform_xarray(cube):
        np.testing.assert_allclose(found, expected, atol=1e-12)
    pca.transform_to(cube, "clean.npy", reconstruct=True)
    np.testing.assert_allclose(np.load("clean.npy"), expected @ pca.components_ + X.mean(0))


@pytest.mark.parametrize("n_rows", [0, 300])
def test_labels_in_netcdf(n_rows):
    days = pandas.date_range("2020-01-01", periods=300).where(np.arange(300) != 4)
    table = frame().assign(name=[f"ü{row}" for row in range(300)], day=days, late=np.arange(300) > 9)
    pca = bigpca.PCA(2).fit(frame())
    pca.transform_to(table[:n_rows], "z.nc", keep=["name", "day", "late"] if n_rows else "b")
    written = netcdf("z.nc")
    assert written["scores"].shape == (n_rows, 2)
    for name in ("name", "day", "late") if n_rows else ():
        np.testing.assert_array_equal(written[name], table[name])


def test_a_frames_index_labels_the_data_array():
    table = frame().set_axis(pandas.Index(np.arange(300) + 7, name="sample"))
    scores = bigpca.PCA(2).fit(table).transform_xarray(table)
    assert scores.to_pandas().index.identical(table.index)


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        ("z.csv", {"vector": "v"}, "cannot hold a vector"),
        ("z.parquet", {"vector": True}, "vector must be the name"),
        ("z.parquet", {"vector": "b", "keep": "b"}, "another column has that name"),
        ("z.parquet", {"vector": "q", "statistics": "q"}, "another column has that name"),
        ("z.csv", {"reconstruct": True, "keep": "b"}, "another column has that name"),
        ("z.csv", {"statistics": "spe"}, "no statistic 'spe'"),
        ("z.csv", {"statistics": "q", "limits": (1, 1)}, "limits only says"),
        ("z.npy", {"statistics": "q"}, "only numbers"),
        ("z.npz", {}, "the output must be"),
        ("z.nc", {"dtype": "float16"}, "no float16"),
        ("z.nc", {"keep": "list"}, "NetCDF cannot hold"),
        ("z.csv", {"keep": "list"}, "CSV cannot hold"),
        ("z.npy", {"normalize": True, "reconstruct": True}, "Choose one"),
    ],
)
def test_what_does_not_suit_is_refused_before_the_pass(output, options, message):
    unreadable = (frame() * np.nan).assign(list=[["a"]] * 300)
    with pytest.raises(ValueError, match=message):
        bigpca.PCA(2).fit(frame()).transform_to(bigpca.scan(unreadable), output, **options)
    assert not list(Path().iterdir())


def test_commands():
    np.save("rows.npy", rows := np.r_[gaussian(100), [[np.nan, 1, 2, 3, 4, 5]]])
    succeeds("fit", "rows.npy", "-k", 2, "--missing", "mean", "--whiten", "-o", "model.npz")
    pca, command = bigpca.load("model.npz"), ("transform", "model.npz", "rows.npy", "-o")
    succeeds(*command, "z.parquet", "--vector", "v", "--normalize", "--statistics", "t2,q")
    table, scores = pandas.read_parquet("z.parquet"), pca.transform(rows)
    np.testing.assert_allclose(np.stack(table["v"]), scores / np.linalg.norm(scores, axis=1, keepdims=True))
    np.testing.assert_allclose(table["q"], pca.reconstruction_error(rows))
    assert "6 rebuilt values" in succeeds(*command, "clean.npy", "--reconstruct")
    np.testing.assert_allclose(np.load("clean.npy"), pca.inverse_transform(scores))
    assert "missing value" in fails(*command, "z.npy", "--missing", "error")


@pytest.mark.parametrize("steps", [None, ["standardize"]])
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_an_iterator_keeps_its_labels(suffix, steps):
    pandas, rows = pytest.importorskip("pandas"), frame()
    pca = bigpca.PCA(2, steps=steps).fit(rows)
    rows = rows.assign(id=np.arange(300), kind=[f"k{row // 50}" for row in range(300)])
    blocks = (rows[start:stop].astype({"kind": "category"}) for start, stop in [(0, 0), (0, 1), (1, 170), (170, 300)])
    pca.transform_to(blocks, f"scores.{suffix}", keep=["kind", "id"])
    found = getattr(pandas, f"read_{suffix}")(f"scores.{suffix}")
    assert found[["kind", "id"]].to_dict("list") == rows[["kind", "id"]].to_dict("list")
    np.testing.assert_allclose(found[["pca0", "pca1"]], pca.transform(frame()), atol=1e-12)


def test_a_field_named_q_does_not_hide_the_statistic():
    humidity = field().rename("q")
    pca = bigpca.PCA(2).fit(humidity)
    pca.transform_to(humidity, "clean.nc", reconstruct=True, statistics="q")
    found = pytest.importorskip("xarray").load_dataset("clean.nc")
    np.testing.assert_allclose(found["q"], pca.reconstruction_error(humidity))
    assert found["rows"].shape == humidity.shape


@pytest.mark.parametrize("limits", [0.95, (1, np.nan)])
def test_limits_are_two_numbers(limits):
    with pytest.raises(ValueError, match="limits must be"):
        bigpca.PCA(2).fit(X).transform_to(X, "scores.csv", statistics="q_features", limits=limits)
