"""Every method and option, on each arithmetic path."""

import numpy as np
import pytest

from tests.containers import uneven_blocks
from tests.reference import assert_promises, assert_scores, gaussian

floats = pytest.mark.parametrize("dtype", ["float32", "float64"])


@pytest.fixture
def X():
    return gaussian(1003, 7) * np.arange(1, 8) + 5


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "bool", "uint8", "int16", "int64", "uint64"])
def test_every_type(arithmetic, X, dtype):
    X = (X > 5 if dtype == "bool" else np.abs(3 * X)).astype(dtype)
    pca = arithmetic.pca(3).fit(arithmetic(X))
    assert_scores(arithmetic.transform(pca, X), pca, assert_promises(pca, X))


@floats
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_components": 3, "whiten": True},
        {"n_components": 3, "center": False},
        {"n_components": 3, "scale": True},
        {"scale": True, "center": False, "whiten": True, "precision": "float64"},
    ],
    ids=lambda options: "-".join(options) or "defaults",
)
def test_options(arithmetic, X, dtype, options):
    X = X.astype(dtype)
    pca = arithmetic.pca(**options).fit(arithmetic(X))
    exact = assert_promises(pca, X)
    assert pca.n_components_ == options.get("n_components", 7)
    assert_scores(arithmetic.transform(pca, X), pca, exact)
    if pca.scale:
        np.testing.assert_allclose(pca.scale_, exact.scale, rtol=1e-5)
    else:
        assert pca.scale_ is None


def test_share_keeps_the_fewest_components_above_it(arithmetic, X):
    pca = arithmetic.pca(0.8).fit(arithmetic(X))
    held = assert_promises(pca, X).ratios.cumsum()
    assert held[pca.n_components_ - 2] <= 0.8 < held[pca.n_components_ - 1]


@floats
def test_whole_weights_repeat_rows(arithmetic, X, dtype):
    X, weights = X.astype(dtype), np.arange(len(X)) % 4
    pca = arithmetic.pca(3, scale=True).fit(arithmetic(X), sample_weight=weights)
    assert_promises(pca, X, sample_weight=weights)
    repeated = arithmetic.pca(3, scale=True).fit(arithmetic(X.repeat(weights, axis=0)))
    np.testing.assert_allclose(pca.explained_variance_, repeated.explained_variance_, rtol=1e-5)


def test_rows_that_weigh_nothing_have_no_effect(arithmetic, X):
    weights = np.random.default_rng(0).random(len(X))
    X[:400], weights[:400] = 1e12, 0
    pca = arithmetic.pca().fit(arithmetic(X), sample_weight=weights)
    assert_promises(pca, X, sample_weight=weights)


@floats
def test_partial_fit(arithmetic, X, dtype):
    X, weights, pca = X.astype(dtype), np.linspace(0.5, 2, len(X)), arithmetic.pca(3)
    for rows in np.array_split(np.arange(len(X)), 3):
        pca.partial_fit(arithmetic(X[rows]), sample_weight=weights[rows])
    assert_promises(pca, X, sample_weight=weights)


def test_partial_fit_continues_a_fit(arithmetic, X):
    assert_promises(arithmetic.pca(3).fit(arithmetic(X[:300])).partial_fit(arithmetic(X[300:])), X)


@floats
def test_summaries_add_up(arithmetic, X, dtype):
    X = X.astype(dtype)
    summary = sum(arithmetic.summarize(block) for block in uneven_blocks(X) if len(block))
    assert (summary.count, summary.precision) == (len(X), "float64")
    np.testing.assert_allclose(summary.scatter / (len(X) - 1), np.cov(X, rowvar=False), atol=1e-11)
    pca = arithmetic.pca(3, scale=True).fit(summary)
    assert_promises(pca, X)
    assert pca.fit_info_.passes == 0


@floats
@pytest.mark.parametrize("plain", [True, False], ids=["plain", "whitened-and-scaled"])
def test_inverse_transform_gives_the_rows_back(arithmetic, X, dtype, plain):
    X = X.astype(dtype)
    pca = arithmetic.pca(whiten=not plain, scale=not plain).fit(arithmetic(X))
    rows = arithmetic.entry.to_numpy(pca.inverse_transform(arithmetic(arithmetic.transform(pca, X))))
    assert rows.dtype == dtype
    np.testing.assert_allclose(rows, X, rtol=0, atol=500 * np.finfo(dtype).eps)


@pytest.mark.parametrize("stored", [None, "float16", "float64"])
def test_transform_to(arithmetic, X, stored, tmp_path):
    X = X.astype(np.float32)
    pca = arithmetic.pca(3).fit(arithmetic(X))
    pca.transform_to(arithmetic(X), tmp_path / "scores.npy", dtype=stored)
    scores = np.load(tmp_path / "scores.npy")
    assert scores.dtype == (stored or "float32")
    np.testing.assert_allclose(scores, arithmetic.transform(pca, X), rtol=1e-3 * (stored == "float16"), atol=1e-4)
