"""The short path for a few rows gives what a pass gives."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bigpca
from tests.processes import output_of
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


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_shared_rows_have_the_same_bits_on_any_number_of_threads(dtype):
    X = (gaussian(1501, 400) + 100).astype(dtype)
    pca = bigpca.PCA(128).fit(X[:500])
    alone, *shared = (pca.set_params(n_jobs=n_jobs).transform(X) for n_jobs in (1, 2, 7))
    for scores in shared:
        np.testing.assert_array_equal(scores, alone, strict=True)
    exact = (X - X[:500].mean(axis=0, dtype=float)) @ pca.components_.T
    assert np.abs(alone - exact).max() < 100 * np.finfo(dtype).eps * np.abs(exact).max()
    X[-1, 0] = np.nan
    with pytest.raises(ValueError, match="row 1500"):
        pca.transform(X)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_has_helpers_of_its_own():
    script = """
import os, threading, numpy as np, bigpca
X = np.random.default_rng(0).standard_normal((1000, 400))
pca = bigpca.PCA(128, n_jobs=2).fit(X)
scores = pca.transform(X)
if os.fork():
    os.wait()
else:
    print(np.array_equal(pca.transform(X), scores), threading.active_count() > 1, flush=True)
    os._exit(0)
"""
    assert output_of(script).split()[-2:] == ["True", "True"]
