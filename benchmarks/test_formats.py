"""From a file to a model, against loading the file whole and fitting it with scikit-learn."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import PCA

import bigpca
from benchmarks.data import make_data, variance_error
from benchmarks.formats import FORMATS, data_for

K = 16


def fitted(X):
    return PCA(K, svd_solver="arpack" if sparse.issparse(X) else "covariance_eigh").fit(X)


@pytest.mark.parametrize("name", FORMATS)
def test_file_to_model(race, size, folder, name):
    case = FORMATS[name]
    X, path = data_for(case, size), folder / f"rows{case.suffix}"
    case.write(path, X, 1)
    others = {f"{who}, scikit-learn": lambda load=load: fitted(load(path)) for who, load in case.loaders.items()}
    results = race(lambda: bigpca.PCA(K).fit(path), others, error=variance_error(X), targets=dict.fromkeys(others, 1.5))
    assert results["bigpca"].error < 1e-5


@pytest.mark.parametrize("name", ["parquet-columns", "hdf5", "csv"])
def test_many_small_files(race, size, folder, name):
    """Files of 200 rows and 64 columns each. The rivals load them in turn."""
    case, count = FORMATS[name], size.pick(tiny=3, quick=50, full=500)
    X, paths = make_data(200 * count, 64), [folder / f"{index:03}{case.suffix}" for index in range(count)]
    for path, rows in zip(paths, np.split(X, count), strict=True):
        case.write(path, rows, 1)
    others = {
        f"{who}, scikit-learn": lambda load=load: fitted(np.concatenate(list(map(load, paths))))
        for who, load in case.loaders.items()
    }
    assert race(lambda: bigpca.PCA(K).fit(folder), others, error=variance_error(X))["bigpca"].error < 1e-5


@pytest.mark.parametrize("bands", [0, 1, 2], ids=["band-sequential", "by-line", "by-pixel"])
def test_cube_to_model(race, size, folder, bands):
    """The pixels of a cube in a .npy file, with its bands along each of the three dimensions."""
    X, path = data_for(FORMATS["hdf5"], size), folder / "cube.npy"
    X = X[: len(X) // 100 * 100]
    np.save(path, np.ascontiguousarray(np.moveaxis(X.reshape(100, -1, X.shape[1]), 2, bands)))
    pixels = bigpca.scan(path, rows=[axis for axis in range(3) if axis != bands])
    others = {"NumPy, scikit-learn": lambda: fitted(np.moveaxis(np.load(path), bands, 2).reshape(X.shape))}
    results = race(
        lambda: bigpca.PCA(K).fit(pixels), others, error=variance_error(X), targets=dict.fromkeys(others, 1.5)
    )
    assert results["bigpca"].error < 1e-5
