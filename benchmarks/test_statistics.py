"""Missing values, and the statistics of rows."""

import numpy as np
import pytest
from sklearn.decomposition import PCA as Peer
from sklearn.impute import SimpleImputer

import bigpca
from benchmarks.data import make_data, variance_error

SHAPES = [(2_000_000, 32), (500_000, 256)]


@pytest.mark.parametrize("stored", ["array", "file"])
@pytest.mark.parametrize(("n", "d"), SHAPES)
def test_complete_data(race, size, tmp_path, n, d, stored):
    """What allowing for missing values costs when there are none."""
    data = X = make_data(size.rows(n), d)
    if stored == "file":
        np.save(data := tmp_path / "rows.npy", X)
    others = {"missing='error'": lambda: bigpca.PCA(8).fit(data)}
    race(lambda: bigpca.PCA(8, missing="mean").fit(data), others, error=variance_error(X))


@pytest.mark.parametrize("missing", ["drop", "mean"])
@pytest.mark.parametrize(("n", "d"), SHAPES)
def test_incomplete_rows(race, size, n, d, missing):
    """About one row in ten has a missing value."""
    X = make_data(size.rows(n), d)
    X.ravel()[np.random.default_rng(0).integers(0, X.size, len(X) // 10)] = np.nan

    def cleaned(rows):
        return rows[~np.isnan(rows).any(axis=1)] if missing == "drop" else SimpleImputer().fit_transform(rows)

    others = {"scikit-learn": lambda: Peer(8, svd_solver="covariance_eigh").fit(cleaned(X))}
    error = variance_error(cleaned(X.astype(np.float64)))
    assert race(lambda: bigpca.PCA(8, missing=missing).fit(X), others, error=error)["bigpca"].error < 1e-5


@pytest.mark.parametrize(("n", "d"), SHAPES)
def test_row_statistics(race, size, n, d):
    X = make_data(size.rows(n), d)
    pca, peer = bigpca.PCA(8).fit(X), Peer(8, svd_solver="covariance_eigh").fit(X)
    race(lambda: pca.score_samples(X), {"scikit-learn": lambda: peer.score_samples(X)})
