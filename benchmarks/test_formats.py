"""From a file to a model, against loading the file whole and fitting it with scikit-learn."""

import pytest
from scipy import sparse
from sklearn.decomposition import PCA

import bigpca
from benchmarks.data import variance_error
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
