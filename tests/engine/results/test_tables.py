"""`PCA.table` and `bigpca export`."""

import csv
from pathlib import Path

import numpy as np
import pytest

import bigpca
from tests.commands import fails, in_new_process, succeeds
from tests.engine.results.samples import NAMES, X, field, frame

pandas, xarray = pytest.importorskip("pandas"), pytest.importorskip("xarray")
BY_FEATURE = ["components", "loadings", "contributions", "cos2"]


def npz(path):
    with np.load(path) as arrays:
        return dict(arrays)


def test_tables_of_features():
    pca = bigpca.PCA(3, scale=True, feature_weights=[1, 2, 1, 3, 1, 1]).fit(frame())
    scores = pca.transform(frame())
    slopes = np.cov(X.T, (scores / scores.std(axis=0, ddof=1)).T)[:6, 6:]
    expected = pca.components_.T, pca.loadings_, pca.components_.T**2, np.corrcoef(X.T, scores.T)[:6, 6:] ** 2
    for name, values in zip(BY_FEATURE, expected, strict=True):
        table = pca.table(name)
        assert (list(table.index), list(table.columns)) == (NAMES, ["pca0", "pca1", "pca2"])
        np.testing.assert_allclose(table, values, atol=1e-12)
    np.testing.assert_allclose(pca.table("loadings", data_units=True), slopes, atol=1e-12)


def test_the_variance_table():
    values = np.linalg.eigvalsh(np.corrcoef(X.T))[::-1]
    table = (pca := bigpca.PCA(5, scale=True).fit(X)).table("variance")
    expected = np.c_[values, values * np.sqrt(2 / 300), values / 6, values.cumsum() / 6][:5]
    np.testing.assert_allclose(table[["variance", "error", "ratio", "cumulative"]], expected)
    assert table["kaiser"].tolist() == (values[:5] > 1).tolist()
    assert table["within_80"].sum() == bigpca.PCA(0.8, scale=True).fit(X).n_components_
    assert list(pca.rotated().table("variance")) == ["variance", "ratio", "cumulative"]


def test_maps_in_the_units_of_the_data():
    pca = bigpca.PCA(2, feature_weights="area").fit(sst := field())
    scores, maps = pca.transform_xarray(sst), pca.table("loadings", data_units=True)
    expected = xarray.cov(scores / scores.std("time", ddof=1), sst, "time")
    xarray.testing.assert_allclose(maps, expected.transpose(*maps.dims))
    assert (maps.dims, maps.units, int(maps.isnull().sum())) == (("component", "lat", "lon"), "K", 2)


def test_a_grid_without_names():
    pca = bigpca.PCA(2).fit(bigpca.scan(X.reshape(300, 2, 3)))
    np.testing.assert_array_equal(pca.table("components"), pca.components_.reshape(2, 2, 3))


@pytest.mark.parametrize("name", ["variance", "limits", *BY_FEATURE])
def test_every_format_holds_the_table(name):
    (pca := bigpca.PCA(3).fit(frame())).save("model.npz")
    for suffix in ["csv", "parquet", "nc", "npz"] * 2:  # an earlier table is replaced
        succeeds("export", "model.npz", name, "-o", f"table.{suffix}")
    table, arrays, dataset = pca.table(name), npz("table.npz"), xarray.load_dataset("table.nc", engine="h5netcdf")
    pandas.testing.assert_frame_equal(pandas.read_parquet("table.parquet").set_index(table.index.name), table)
    np.testing.assert_allclose(pandas.read_csv("table.csv", index_col=0).to_numpy(float), table.to_numpy(float))
    assert arrays[table.index.name].tolist() == list(table.index)
    if name in BY_FEATURE:
        np.testing.assert_array_equal(arrays[name], table)
        np.testing.assert_array_equal(dataset[name].sel(feature="b"), table.loc["b"])
        assert [row[0] for row in csv.reader(Path("table.csv").read_text().splitlines())][1:3] == ["'=a", "b"]
    for column in () if name in BY_FEATURE else table:
        assert arrays[column].tolist() == dataset[column].values.tolist() == table[column].tolist()


def test_maps_in_every_format():
    (pca := bigpca.PCA(2).fit(field())).save("model.npz")
    for suffix in "csv", "parquet", "nc", "npz":
        succeeds("export", "model.npz", "loadings", "--data-units", "-o", f"maps.{suffix}")
    maps = pca.table("loadings", data_units=True)
    xarray.testing.assert_identical(xarray.load_dataarray("maps.nc", engine="h5netcdf"), maps)
    np.testing.assert_array_equal(npz("maps.npz")["loadings"], maps)
    for table in pandas.read_csv("maps.csv"), pandas.read_parquet("maps.parquet"):
        np.testing.assert_allclose(table.set_index(["lat", "lon"]).to_xarray()["pca1"], maps[1])


def test_the_affine_form_in_every_format():
    (pca := bigpca.PCA(3, whiten=True).fit(X).rotated()).save("model.npz")
    for suffix in "csv", "nc", "npz":
        succeeds("export", "model.npz", "affine", "-o", f"map.{suffix}")
    table = pandas.read_csv("map.csv", index_col=0).to_numpy()
    for found in npz("map.npz"), xarray.load_dataset("map.nc", engine="h5netcdf"), {"W": table[:6], "b": table[6]}:
        np.testing.assert_allclose(X @ np.array(found["W"]) + np.array(found["b"]), pca.transform(X), atol=1e-11)


def test_mistakes_lose_nothing():
    (pca := bigpca.PCA(2).fit(X)).save("model.npz")
    pca.save("other.npz"), frame().to_csv("data.csv"), np.savez("data.npz", X=X)
    field().to_netcdf("data.nc", engine="h5netcdf"), field().to_netcdf("classic.nc", engine="scipy")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "also an input" in fails("export", "model.npz", "affine", "-o", "model.npz")
    for name in "other.npz", "data.csv", "data.npz", "data.nc", "classic.nc":
        assert "not replaced" in fails("export", "model.npz", "loadings", "-o", name)
    assert "a table must be" in fails("export", "model.npz", "loadings", "-o", "table.zarr")
    assert "only to loadings" in fails("export", "model.npz", "cos2", "--data-units", "-o", "table.csv")
    assert before == {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(ValueError, match="no table 'scores'"):
        pca.table("scores")


@pytest.mark.slow
def test_the_commands_need_no_scikit_learn():
    np.save("rows.npy", X)
    for command in (
        "fit rows.npy -k 2 --rotate varimax -o model.npz",
        "export model.npz loadings -o loadings.nc",
        "transform model.npz rows.npy --statistics t2,q_features -o scores.csv",
    ):
        result = in_new_process(*command.split(), python=("-X", "importtime"))
        assert result.returncode == 0
        assert "sklearn" not in result.stderr
