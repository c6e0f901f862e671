"""A few rows at a time, and the files that have a row for each input row."""

import numpy as np
import pytest

import bigpca
from benchmarks import rivals
from benchmarks.data import make_data

FILES = {
    "vectors": ("parquet", {"vector": "embedding", "normalize": True}),
    "unit-npy": ("npy", {"normalize": True}),
    "statistics": ("parquet", {"statistics": ["t2", "q"]}),
    "statistics-csv": ("csv", {"statistics": ["t2", "q"]}),
    "statistics-netcdf": ("nc", {"statistics": ["t2", "q"]}),
    "alarms": ("parquet", {"statistics": ["t2", "q", "t2_features", "q_features"]}),
}


@pytest.mark.parametrize(("n_rows", "target"), [(1, 4), (64, 1.5)])
def test_queries(race, size, n_rows, target):
    """`transform` of a few rows, from 768 features to 128. The error is a share of the largest score."""
    X = make_data(size.rows(20_000, 1000), 768)
    pca, peer, rows = bigpca.PCA(128).fit(X), rivals.sklearn_pca(128).fit(X), X[:n_rows].copy()

    def error(answer):
        fitted, scores = answer
        exact = (rows.astype(np.float64) - fitted.mean_) @ fitted.components_.T
        return np.abs(scores - exact).max() / np.abs(exact).max()

    others, targets = {"scikit-learn": lambda: (peer, peer.transform(rows))}, {"scikit-learn": target}
    assert (
        race(lambda: (pca, pca.transform(rows)), others, error=error, targets=targets, calls=300)["bigpca"].error < 1e-5
    )


@pytest.mark.parametrize("contents", FILES)
@pytest.mark.parametrize(("n", "d", "k"), [(200_000, 768, 128), (1_000_000, 64, 8)])
def test_beside_plain_scores(race, size, folder, n, d, k, contents):
    """Against `transform_to` with no options, to the same format."""
    (suffix, options), X = FILES[contents], make_data(size.rows(n), d)
    pca = bigpca.PCA(k).fit(X)
    others = {"plain scores": lambda: pca.transform_to(X, folder / f"plain.{suffix}")}
    race(lambda: pca.transform_to(X, folder / f"more.{suffix}", **options), others, targets={"plain scores": 0.5})


@pytest.mark.parametrize(("n", "d", "k"), [(100_000, 768, 128), (1_000_000, 64, 8)])
def test_rebuilt_rows(race, size, folder, n, d, k):
    """Against the scores of a model that keeps every component, which fill a file of the same size."""
    X = make_data(size.rows(n, 1000), d)
    pca, whole = bigpca.PCA(k).fit(X), bigpca.PCA().fit(X)
    others = {"plain scores": lambda: whole.transform_to(X, folder / "plain.npy")}
    race(lambda: pca.transform_to(X, folder / "rows.npy", reconstruct=True), others, targets={"plain scores": 0.5})
