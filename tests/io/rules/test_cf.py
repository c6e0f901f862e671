"""Missing and packed values mean the same in a file, and in whatever library has opened it."""

from contextlib import ExitStack

import numpy as np
import pytest

import bigpca
from bigpca.io.opening import open_source
from tests.reference import gaussian
from tests.writers import rows_of

X = gaussian(1000) + 100


pytestmark = pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")
NAN = np.nan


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
        ({"_Unsigned": "True", "_FillValue": -1}, [np.nan, 0, 5, 6]),
        ({"_Unsigned": np.bytes_("true"), "_FillValue": 255}, [np.nan, 0, 5, 6]),
        ({"missing_value": "5", "scale_factor": "0.5"}, [-0.5, 0, np.nan, 3]),
        ({"scale_factor": 0.5, "valid_range": [0.0, 2.5]}, [np.nan, 0, 2.5, np.nan]),
        ({"scale_factor": -0.5, "valid_min": -2.5}, [0.5, 0, -2.5, np.nan]),
        ({"scale_factor": 2.0**-7, "valid_range": [0.0, 5.0]}, [np.nan, 0, 5 / 128, np.nan]),
    ],
)
def test_other_marks_of_missing_values(attributes, expected, tmp_path):
    import h5py

    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", data=np.array([[-1, 0, 5, 6]], "i1")).attrs.update(attributes)
    np.testing.assert_array_equal(rows_of(tmp_path / "a.h5"), [expected])


def written(path, stored, attrs, rows=None):
    """By the netCDF library itself, with `rows` rows of which only the first are written."""
    with pytest.importorskip("netCDF4").Dataset(path, "w") as file:
        file.createDimension("time", rows or len(stored)), file.createDimension("x", stored.shape[1])
        variable = file.createVariable("v", stored.dtype, ("time", "x"))
        variable.set_auto_maskandscale(False)
        variable.setncatts(attrs)
        variable[: len(stored)] = stored
    return path


def assert_read_everywhere_as(path, expected):
    xarray, netcdf4, h5py = map(pytest.importorskip, ("xarray", "netCDF4", "h5py"))
    with ExitStack() as stack:
        opened = [
            xarray.load_dataset(path),
            stack.enter_context(xarray.open_dataarray(path, chunks={})),
            stack.enter_context(xarray.open_dataarray(path, mask_and_scale=False)),
            stack.enter_context(netcdf4.Dataset(path))["v"],
            stack.enter_context(h5py.File(path))["v"],
        ]
        for data in path, *opened:
            np.testing.assert_allclose(rows_of(data), expected, rtol=1e-6, err_msg=repr(data))
        assert opened[3].mask and opened[3].scale


@pytest.mark.parametrize(
    ("dtype", "attrs", "expected"),
    [
        ("f8", {"valid_range": [0.0, 500]}, [NAN, 0, 500, NAN]),
        ("i2", {"scale_factor": np.float32(0.01), "valid_range": np.array([0, 500], "i2")}, [NAN, 0, 5, NAN]),
        ("i2", {"scale_factor": np.float32(0.01), "valid_range": np.array([0, 5], "f4")}, [NAN, 0, 5, NAN]),
        ("i2", {"scale_factor": -2.0, "add_offset": 1.0, "valid_max": np.int16(500)}, [3, 1, -999, NAN]),
        ("i2", {"_Unsigned": "true"}, [65535, 0, 500, 501]),
    ],
)
def test_attributes(dtype, attrs, expected, tmp_path):
    assert_read_everywhere_as(written(tmp_path / "a.nc", np.array([[-1, 0, 500, 501]], dtype), attrs), [expected])


@pytest.mark.parametrize(("dtype", "scale"), [("u2", 1), ("u4", 1), ("i8", 1), ("u8", 1), ("f4", 1), ("i2", 0.5)])
def test_the_default_fill_value_is_missing(dtype, scale, tmp_path):
    path = written(tmp_path / "a.nc", np.array([[1, 2]], dtype), {} if scale == 1 else {"scale_factor": scale}, rows=2)
    assert_read_everywhere_as(path, [[scale, 2 * scale], [NAN, NAN]])


def test_a_valid_range_does_not_apply_to_what_was_computed_from_the_values(tmp_path):
    xarray = pytest.importorskip("xarray")
    field = xarray.load_dataarray(written(tmp_path / "a.nc", X, {"valid_range": [50.0, 150]}))
    with xarray.set_options(keep_attrs=True):
        np.testing.assert_array_equal(rows_of(field - 100), X - 100)


@pytest.mark.filterwarnings("ignore")
def test_an_unsigned_fill_value_in_zarr(tmp_path):
    field = pytest.importorskip("xarray").DataArray([[NAN, 40000]], dims=("time", "x"), name="v")
    field.to_zarr(tmp_path / "a.zarr", encoding={"v": {"dtype": "i2", "_Unsigned": "true", "_FillValue": -1}})
    for path in tmp_path / "a.zarr", tmp_path / "a.zarr/v":
        np.testing.assert_array_equal(rows_of(path), field)


def test_a_variable_that_is_shorter_than_unlimited_time(tmp_path):
    with pytest.importorskip("netCDF4").Dataset(path := tmp_path / "a.nc", "w") as file:
        file.createDimension("time", None), file.createDimension("x", 6)
        file.createVariable("time", "f8", ("time",))[:] = np.arange(30)
        file.createVariable("v", "f8", ("time", "x"), fill_value=-9.0, zlib=True)[:28] = X[:28]
    np.testing.assert_array_equal(rows_of(path), np.r_[X[:28], NAN * X[:2]])


def test_a_factor_that_is_no_number_is_refused():
    field = pytest.importorskip("xarray").DataArray(X, attrs={"scale_factor": "unknown"})
    with pytest.raises(ValueError, match="scale_factor must be one number"):
        rows_of(field)


@pytest.mark.parametrize("attrs", [{}, {"valid_min": np.int16(0)}, {"missing_value": np.int16(-9)}])
def test_results_have_one_type_by_path_and_through_xarray(attrs, tmp_path):
    path = written(tmp_path / "a.nc", X[:20].astype("i2"), attrs)
    for data in path, pytest.importorskip("xarray").load_dataarray(path):
        assert bigpca.PCA(2).fit(data).components_.dtype == ("f4" if "missing_value" in attrs else "f8")
