"""Arrays that a library has open are read a block at a time."""

import tracemalloc
from contextlib import ExitStack

import numpy as np
import pytest

import bigpca
from tests import writers
from tests.reference import reference

pytestmark = pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")
need = pytest.importorskip

OPENERS = {
    "h5py": lambda X, folder, enter: enter(need("h5py").File(writers.hdf5(X, folder)))["group/rows"],
    "zarr": lambda X, folder, enter: need("zarr").create_array(
        folder / "a.zarr", data=X, chunks=(20, 100, 16), compressors=None
    ),
    "netCDF4": lambda X, folder, enter: enter(need("netCDF4").Dataset(writers.netcdf(X, folder)))["values"],
    "xarray": lambda X, folder, enter: enter(need("xarray").open_dataset(writers.netcdf(X, folder))),
    "fortran file": lambda X, folder, enter: writers.npy(X, folder, "F"),
    "strided": lambda X, folder, enter: np.ascontiguousarray(X.transpose(0, 2, 1)).transpose(0, 2, 1),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", OPENERS)
def test_pixels_stream_in_fixed_memory(kind, tmp_path):
    X = np.random.default_rng(0).random((15_000, 100, 16), np.float32)  # 96 MB
    with ExitStack() as stack:
        pixels = bigpca.scan(OPENERS[kind](X, tmp_path, stack.enter_context), rows=(0, 1))
        bigpca.PCA(2).fit(pixels)  # imports and compilation are not counted
        tracemalloc.start()
        stack.callback(tracemalloc.stop)
        pca = bigpca.PCA(2, n_jobs=1).fit(pixels)
        assert tracemalloc.get_traced_memory()[1] < X.nbytes / 2
    np.testing.assert_allclose(pca.mean_, X.mean((0, 1), np.float64), rtol=1e-6)


@pytest.mark.parametrize("kind", ["h5py", "zarr", "netCDF4", "xarray"])
def test_fit(kind, tmp_path):
    X = np.random.default_rng(0).random((50, 3, 2))
    with ExitStack() as stack:
        pca = bigpca.PCA().fit(OPENERS[kind](X, tmp_path, stack.enter_context))
    np.testing.assert_allclose(pca.explained_variance_, reference(X.reshape(50, 6)).variances, rtol=1e-11)
