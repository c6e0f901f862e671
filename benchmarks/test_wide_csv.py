"""A CSV file of 100 rows and 40,000 columns, against reading it whole and fitting it with scikit-learn."""

import numpy as np
from sklearn.decomposition import PCA

import bigpca


def test_wide_csv(race, folder):
    X, path = np.random.default_rng(0).random((100, 40_000)).round(3), folder / "wide.csv"
    np.savetxt(path, X, "%.3f", ",", header=",".join(f"g{index}" for index in range(X.shape[1])), comments="")
    exact = np.linalg.svd(X - X.mean(0), compute_uv=False)[:3] ** 2 / (len(X) - 1)
    others = {"loadtxt, scikit-learn": lambda: PCA(3).fit(np.loadtxt(path, delimiter=",", skiprows=1))}
    results = race(
        lambda: bigpca.PCA(3).fit(path),
        others,
        error=lambda model: float(abs(model.explained_variance_ / exact - 1).max()),
        targets=dict.fromkeys(others, 1),
    )
    assert results["bigpca"].error < 1e-5
