"""DataArrays and arrays of more than two dimensions."""

import numpy as np
import pytest

import bigpca
from tests.reference import gaussian, reference

xr = pytest.importorskip("xarray")
da = pytest.importorskip("dask.array")

LAND = np.zeros((3, 4), bool)
LAND[0, 1:3] = LAND[2, 0] = True
FIELDS = np.where(LAND, np.nan, gaussian(200, 12).reshape(200, 3, 4) + 300)
SEA = FIELDS[:, ~LAND]
LATITUDES = np.array([-60.0, 10, 45])


def labelled(values=FIELDS):
    coords = {
        "time": np.arange(len(values)),
        "lat": LATITUDES,
        "lon": list("wxyz"),
        "area": (("lat", "lon"), np.arange(12.0).reshape(3, 4)),
    }
    return xr.DataArray(values, coords, ("time", "lat", "lon"))


def unknown_lengths():
    delayed = pytest.importorskip("dask").delayed
    chunks = [da.from_delayed(delayed(block), (np.nan, 3, 4), float) for block in np.split(FIELDS, [70, 70])]
    return bigpca.scan(da.concatenate(chunks))


def undecoded():
    return labelled(np.nan_to_num(FIELDS, nan=1e20)).assign_attrs(_FillValue=1e20)


def masked():
    return np.ma.masked_equal(np.nan_to_num(FIELDS, nan=1e20), 1e20)


INPUTS = {
    "array": lambda: bigpca.scan(FIELDS),
    "fortran": lambda: bigpca.scan(np.asfortranarray(FIELDS)),
    "masked": lambda: bigpca.scan(masked()),
    "masked-fortran": lambda: bigpca.scan(masked().T.copy().T),
    "dask": lambda: bigpca.scan(da.from_array(FIELDS, (70, 2, 3))),
    "dask-masked": lambda: bigpca.scan(da.from_array(masked(), (70, 2, 3), asarray=False)),
    "dask-unknown": unknown_lengths,
    "xarray": labelled,
    "xarray-scan": lambda: bigpca.scan(labelled()),
    "xarray-dask": lambda: bigpca.scan(labelled().chunk(time=64, lon=3)),
    "xarray-undecoded": undecoded,
    "iterator": lambda: (labelled()[start : start + 64] for start in range(0, 200, 64)),
}


def assert_sea(pca, scores, weights=1.0):
    exact = reference(SEA * weights)
    np.testing.assert_allclose(pca.explained_variance_, exact.variances[:3], rtol=1e-11)
    assert pca.fit_info_.columns_left_out == tuple(np.flatnonzero(LAND))
    maps = np.asarray(pca.unflatten(pca.components_))
    assert np.isnan(maps[:, LAND]).all()
    np.testing.assert_allclose(np.abs(maps[:, ~LAND] @ exact.axes[:3].T), np.eye(3), atol=1e-9)
    np.testing.assert_allclose(scores, exact.rows @ maps[:, ~LAND].T, atol=1e-10)


@pytest.mark.parametrize("backend", ["auto", "dask"])
@pytest.mark.parametrize("make", INPUTS.values(), ids=INPUTS)
def test_a_land_mask_is_left_out(make, backend):
    pca = bigpca.PCA(3, backend=backend).fit(make())
    assert_sea(pca, np.asarray(pca.transform(make())))


@pytest.mark.gpu
def test_on_a_gpu(cupy):
    for values in cupy.asarray(FIELDS), cupy.asarray(np.ascontiguousarray(FIELDS.T)).T:
        pca = bigpca.PCA(3).fit(bigpca.scan(values))
        assert_sea(pca, pca.transform(bigpca.scan(values)).get())
    pca = bigpca.PCA(3, backend="cupy").fit(labelled())
    assert_sea(pca, pca.transform(labelled()))


@pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")
def test_a_netcdf_fill_value_is_missing_and_the_file_is_not_kept_in_memory(tmp_path):
    pytest.importorskip("netCDF4")
    labelled().to_dataset(name="sst").to_netcdf(tmp_path / "sst.nc", encoding={"sst": {"_FillValue": 1e20}})
    for decode in True, False:
        with xr.open_dataset(tmp_path / "sst.nc", mask_and_scale=decode) as dataset:
            pca = bigpca.PCA(3).fit(bigpca.scan(dataset.sst))
            assert_sea(pca, pca.transform(dataset.sst))
            assert "values with dtype" in repr(dataset.sst)


@pytest.mark.parametrize("form", ["labelled", "column", "whole", "transposed", "flat"])
def test_area_weights(form):
    by_latitude = np.sqrt(np.cos(np.deg2rad(labelled().lat)))
    whole = by_latitude.broadcast_like(labelled()[0])
    given = {
        "labelled": by_latitude,
        "column": by_latitude.values[:, None],
        "whole": whole.values,
        "transposed": whole.T,
        "flat": whole.values.ravel(),
    }
    pca = bigpca.PCA(3, feature_weights=given[form]).fit(labelled())
    assert_sea(pca, pca.transform(labelled()), whole.values[~LAND])


def test_the_grid_is_saved_with_summaries_and_models(tmp_path):
    (bigpca.summarize(labelled()[:90]) + bigpca.summarize(labelled()[90:])).save(tmp_path / "summary.npz")
    bigpca.PCA().fit(tmp_path / "summary.npz").save(tmp_path / "model.npz")
    pca = bigpca.load(tmp_path / "model.npz")
    assert pca.n_components_ == 9
    xr.testing.assert_allclose(pca.unflatten(pca.mean_), labelled().mean("time"))
    restored = pca.unflatten(pca.inverse_transform(pca.transform(labelled().chunk(time=64))))
    assert restored.chunks
    xr.testing.assert_allclose(restored.rename(row="time"), labelled().drop_vars("time"))


def test_stacked_dimensions_and_one_named_row(tmp_path):
    stacked = labelled().stack(row=("lat", "lon"))
    bigpca.PCA(3).fit(stacked).save(tmp_path / "model.npz")
    pca = bigpca.load(tmp_path / "model.npz")
    found = pca.unflatten(pca.components_).set_index(row=["lat", "lon"]).unstack("row")
    whole = bigpca.PCA(3).fit(labelled())
    np.testing.assert_allclose(found, whole.unflatten(whole.components_), atol=1e-12)
    with pytest.raises(ValueError, match="coordinate"):
        pca.transform(labelled().stack(row=("lon", "lat")))


def test_images_come_back_in_their_shape():
    images = np.random.default_rng(0).integers(0, 256, (50, 4, 3, 2), np.uint8)
    pca = bigpca.PCA().fit(bigpca.scan(images))
    np.testing.assert_allclose(
        pca.unflatten(pca.inverse_transform(pca.transform(bigpca.scan(images)))), images, atol=1e-9
    )
    with pytest.raises(ValueError, match=r"bigpca\.scan"):
        bigpca.PCA().fit(images)


@pytest.mark.parametrize("wrap", [lambda array: array, lambda array: array.chunk(time=50)])
def test_a_cell_that_is_sometimes_missing_obeys_the_option(wrap):
    values = FIELDS.copy()
    values[100:150, 1, 2] = np.nan  # a whole chunk, which cannot tell it from land
    data = wrap(labelled(values))
    with pytest.raises(ValueError, match=r"row 100, column 6, and missing='error'"):
        bigpca.PCA(2).fit(data)
    with pytest.raises(ValueError, match=r"row 100, column 6, and missing='error'"):
        np.asarray(bigpca.PCA(2).fit(labelled()).transform(data))
    with pytest.raises(ValueError, match=r"Column 6 is missing in 50 .* missing='error'"):
        bigpca.PCA(2).partial_fit(data[:100]).partial_fit(data[100:150])
    expected = reference(np.delete(SEA, np.s_[100:150], axis=0)).variances
    np.testing.assert_allclose(bigpca.PCA(missing="drop").fit(data).explained_variance_, expected, rtol=1e-11)


def test_another_grid_is_refused():
    pca = bigpca.PCA(2).fit(labelled())
    others = {
        "dimensions": labelled().transpose("time", "lon", "lat"),
        "coordinate 'lat'": labelled()[:, ::-1],
        "shape": bigpca.scan(np.zeros((5, 4, 3))),
    }
    for cause, other in others.items():
        for call in pca.transform, pca.partial_fit:
            with pytest.raises(ValueError, match=cause):
                call(other)
    with pytest.raises(ValueError, match="coordinate 'lat'"):
        bigpca.PCA(feature_weights=np.abs(labelled().lat[::-1])).fit(labelled())
    with pytest.raises(ValueError, match=r"shape \(12,\) or"):
        pca.unflatten(pca.loadings_)
    with pytest.raises(ValueError, match="no grid"):
        bigpca.PCA().fit(SEA).unflatten(SEA)


@pytest.mark.parametrize("places", [5e6 + np.arange(3) / 4, 10**8 + np.arange(3)], ids=["northings", "ids"])
def test_large_coordinates_in_another_order_are_refused(places):
    fields = labelled().assign_coords(lat=places)
    pca = bigpca.PCA(2).fit(fields)
    with pytest.raises(ValueError, match="'lat' is not the same"):
        pca.transform(fields.isel(lat=slice(None, None, -1)))


def test_a_coordinate_that_rounding_left_near_zero_is_zero():
    pca = bigpca.PCA(2).fit(labelled().assign_coords(lat=[-0.1, 0, 0.1]))
    np.testing.assert_array_equal(
        pca.transform(labelled().assign_coords(lat=[-0.1, 1e-16, 0.1])), pca.transform(bigpca.scan(FIELDS))
    )


@pytest.mark.parametrize("lacking", [np.asarray, np.ma.masked_invalid])
def test_land_needs_no_weight(lacking):
    weights = np.where(LAND, np.nan, 1 + np.arange(12.0).reshape(3, 4))
    pca = bigpca.PCA(3, feature_weights=lacking(weights)).fit(labelled())
    np.testing.assert_allclose(pca.explained_variance_, reference(SEA * weights[~LAND]).variances[:3], rtol=1e-10)
    assert np.isfinite(pca.transform(labelled())).all()
    weights[1, 1] = np.nan
    with pytest.raises(ValueError, match="feature_weights must be finite"):
        bigpca.PCA(3, feature_weights=lacking(weights)).fit(labelled())


def test_dimensions_with_other_names_are_still_compared(tmp_path):
    pca, renamed = bigpca.PCA(2).fit(labelled()), labelled().rename(lat="latitude", lon="longitude")
    np.testing.assert_array_equal(pca.transform(renamed), pca.transform(labelled()))
    np.testing.assert_array_equal(pca.transform(labelled().rename(lat="y")), pca.transform(labelled()))
    with pytest.raises(ValueError, match="coordinate 'latitude' is not the same"):
        pca.transform(renamed[:, ::-1])
    for name, field in {"a.nc": labelled(), "b.nc": renamed[:, ::-1]}.items():
        field.to_netcdf(tmp_path / name, engine="scipy")
    with pytest.raises(ValueError, match=r"'latitude' is not the same in .*b\.nc"):
        bigpca.PCA(2).fit(tmp_path)


def test_another_variable_or_other_units_are_refused():
    pca = bigpca.PCA(2).fit(sst := labelled().rename("sst").assign_attrs(units="K"))
    np.testing.assert_array_equal(pca.transform(sst.assign_attrs(units="kelvin")), pca.transform(labelled()))
    with pytest.raises(ValueError, match="variable is 'salinity' in X, but 'sst'"):
        pca.transform(sst.rename("salinity"))
    with pytest.raises(ValueError, match="units are 'degC' in X, but 'K'"):
        pca.transform(sst.assign_attrs(units="degC"))


def test_the_name_of_a_dask_array_is_not_that_of_a_variable():
    first, second = (xr.DataArray(da.from_array(part)) for part in np.split(SEA, 2))
    assert bigpca.PCA(2).partial_fit(first).partial_fit(second).n_samples_ == len(SEA)


def test_a_dataset_with_several_variables():
    dataset = xr.Dataset({"sst": labelled(), "time_bounds": (("time", "end"), np.zeros((200, 2)))})
    dataset.time.attrs["bounds"] = "time_bounds"
    assert_sea(pca := bigpca.PCA(3).fit(dataset), pca.transform(dataset))
    with pytest.raises(ValueError, match=r"several arrays.*sst \(200, 3, 4\), twice"):
        pca.transform(dataset.assign(twice=2 * dataset.sst))
    assert_sea(pca, pca.transform(bigpca.scan(dataset.assign(twice=2 * dataset.sst), dataset="sst")))


def test_area_weights_at_a_float32_pole():
    """In float32, the cosine of 90 degrees is negative."""
    values = gaussian(200, 12).reshape(200, 3, 4)
    field = labelled(values).assign_coords(lat=np.float32([-90, 60, 90]))
    pca = bigpca.PCA(4, feature_weights="area").fit(field)
    np.testing.assert_allclose(pca.explained_variance_, np.linalg.eigvalsh(np.cov(values[:, 1].T) / 2)[::-1])
    assert np.isfinite(pca.transform(field)).all()
