"""The short path for a few rows gives what a pass gives."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bigpca
from tests.reference import gaussian

METHODS = ["transform", "hotelling_t2", "reconstruction_error", "score_samples", "contributions"]


@pytest.mark.parametrize("missing", ["error", "drop", "mean"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_rows", [1, 64])
def test_it_has_the_bits_of_a_pass(missing, dtype, n_rows):
    X = (gaussian(300, 200) + 1e3).astype(dtype)
    pca, rows = bigpca.PCA(30, whiten=True, missing=missing).fit(X), X[:n_rows].copy()
    rows[0, 3] = rows[0, 3] if missing == "error" else np.nan
    before = vars(pca).copy()
    for method in METHODS:
        short, long = (getattr(pca, method)(data) for data in (rows, bigpca.scan(rows)))
        np.testing.assert_array_equal(short, long, method, strict=True)
    assert vars(pca) == before


def test_several_blocks_have_the_bits_of_a_pass():
    pca = bigpca.PCA(8).fit(X := gaussian(3000, 64) + 5)
    np.testing.assert_array_equal(pca.transform(X), pca.transform(bigpca.scan(X)), strict=True)
    X[-1, 0] = np.nan
    with pytest.raises(ValueError, match="row 2999"):
        pca.transform(X)


def test_it_starts_no_pass(monkeypatch):
    pca = bigpca.PCA(2).fit(X := gaussian(50))
    monkeypatch.setattr("bigpca.engine.transform.Runner", None)
    np.testing.assert_allclose(pca.transform(X[:1]), (X[:1] - X.mean(0)) @ pca.components_.T)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.full((1, 6), np.nan), "missing value .* row 0, column 0"),
        (np.full((1, 6), np.inf), "an infinity"),
        (np.ones((1, 5)), "X has 5 features"),
        (np.ones(6), "2D"),
        (np.ma.masked_all((1, 6)), "missing value"),
        (np.full((1, 6), 3e38, np.float32) * np.float32([1, -1, 1, -1, 1, -1]), "outside the range"),
    ],
)
def test_its_errors_are_those_of_a_pass(rows, message):
    pca = bigpca.PCA(whiten=True).fit(gaussian(50) / 100)
    pca.transform(np.ones((1, 6)))
    with pytest.raises(ValueError, match=message):
        pca.transform(rows)


def test_it_follows_later_options_and_later_rows():
    X = gaussian(100)
    pca = bigpca.PCA(2).fit(X[:50])
    plain = pca.transform(X[:1])
    np.testing.assert_allclose(pca.set_params(whiten=True).transform(X[:1]), plain / np.sqrt(pca.explained_variance_))
    expected = bigpca.PCA(2, whiten=True).fit(X).transform(X[:1])
    np.testing.assert_allclose(pca.partial_fit(X[50:]).transform(X[:1]), expected)


def test_threads_share_one_model():
    pca = bigpca.PCA(40).fit(X := gaussian(400, 200, np.float32))
    queries = [X[start : start + 1 + start % 50] for start in range(300)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(pca.transform, queries))
    for rows, scores in zip(queries, found, strict=True):
        np.testing.assert_array_equal(scores, pca.transform(rows))
