"""Inputs that break other PCA libraries, on each arithmetic path."""

import numpy as np
import pytest

import bigpca
from tests.reference import assert_promises, assert_scores, gaussian, reference

B = gaussian()


def with_column(X, column):
    return np.column_stack([X, np.broadcast_to(column, len(X)).astype(X.dtype)])


def with_first_rows(X, count, value):
    return np.vstack([np.full((count, X.shape[1]), value, X.dtype), X[count:]])


def one_huge_column(column, dtype):
    X = np.random.default_rng(0).standard_normal((1000, 200))
    X[:, column] *= 1e8
    return X.astype(dtype)


EXACT = {
    "float32-mean-1e4": lambda: (B + 1e4).astype(np.float32),
    "float64-mean-1e8": lambda: B + 1e8,
    "epoch-seconds": lambda: with_column(B, 1.7e9 + np.arange(len(B))),
    "epoch-nanoseconds": lambda: with_column((20 * B).astype(np.int64), 17 * 10**17 + 1001 * np.arange(len(B))),
    "first-rows-zero": lambda: with_first_rows((B + 1e3).astype(np.float32), 100, 0),
    "first-row-sentinel": lambda: with_first_rows(B.astype(np.float32), 1, -9999),
    "drift": lambda: (B + np.linspace(0, 1e3, len(B))[:, None]).astype(np.float32),
    "huge-first-column": lambda: one_huge_column(0, np.float64),
    "huge-middle-column": lambda: one_huge_column(77, np.float64),
    "huge-last-column-float32": lambda: one_huge_column(199, np.float32),
    "int64-mean-2**60": lambda: np.round(20 * B).astype(np.int64) + 2**60,
    "int64-mean--2**63": lambda: np.round(20 * B + 500).astype(np.int64) + np.iinfo(np.int64).min,
    "uint64-mean-2**64": lambda: np.iinfo(np.uint64).max - np.round(20 * B + 500).astype(np.uint64),
    "int8-whole-range": lambda: (60 * B).clip(-128, 127).astype(np.int8),
    "float16-near-overflow": lambda: (2e4 * B).clip(-65000, 65000).astype(np.float16),
    "float32-times-1e18": lambda: (B * 1e18).astype(np.float32),
    "float32-times-1e-24": lambda: (B * 1e-24).astype(np.float32),
    "float64-times-1e100": lambda: B * 1e100,
    "float64-times-1e-100": lambda: B * 1e-100,
}


@pytest.mark.parametrize("name", EXACT)
def test_exact(arithmetic, name):
    X = EXACT[name]()
    pca = arithmetic.pca(5).fit(arithmetic(X))
    assert_scores(arithmetic.transform(pca, X), pca, assert_promises(pca, X))


@pytest.mark.parametrize("name", [name for name in EXACT if "huge" not in name])
def test_exact_at_a_size_that_takes_reduced_precision(jit_for_any_job, name):
    rng, rows = np.random.default_rng(0), EXACT[name]().repeat(10, axis=0)
    X = np.hstack([rows, rng.permutation(rows), rows[::-1]])
    pca = bigpca.PCA(5).fit(X)
    assert_scores(pca.transform(X), pca, assert_promises(pca, X))


@pytest.mark.parametrize("factor", [1e160, 1e-170])
def test_squares_outside_float64_are_refused(arithmetic, factor):
    with pytest.raises(ValueError, match="outside the range of float64"):
        arithmetic.pca(3).fit(arithmetic(B * factor))


@pytest.mark.parametrize("scale", [False, True])
def test_constant_column_has_no_effect(arithmetic, scale):
    X = with_column(B.astype(np.float32), 12345.678)
    pca = arithmetic.pca(6, scale=scale).fit(arithmetic(X))
    assert_promises(pca, X)
    assert not pca.components_[:, -1].any()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("extra", [B[:, 2], 3.3], ids=["duplicate", "constant"])
def test_whitened_null_directions_score_zero(arithmetic, extra, dtype):
    X = with_column(B, extra).astype(dtype)
    pca = arithmetic.pca(whiten=True).fit(arithmetic(X))
    scores = arithmetic.transform(pca, X)
    assert pca.explained_variance_[6] == 0
    assert not scores[:, 6].any()
    np.testing.assert_allclose(scores[:, :6].var(axis=0, ddof=1, dtype=float), 1, rtol=1e-4)


def test_tiny_values_whiten_to_unit_variance(arithmetic):
    X = (B * 1e-9).astype(np.float32)
    scores = arithmetic.transform(arithmetic.pca(whiten=True).fit(arithmetic(X)), X)
    np.testing.assert_allclose(scores.var(axis=0, ddof=1, dtype=float), 1, rtol=1e-4)


@pytest.mark.parametrize("n_components", [None, 2, 0.9])
def test_every_value_the_same(arithmetic, n_components):
    X = np.full((4000, 6), 0.1)
    pca = arithmetic.pca(n_components, whiten=True, scale=True).fit(arithmetic(X))
    assert not pca.explained_variance_.any()
    assert not pca.explained_variance_ratio_.any()
    assert not arithmetic.transform(pca, X).any()


def test_rank_three_in_ten_columns(arithmetic):
    X = B[:, :3] @ np.random.default_rng(1).standard_normal((3, 10)) + 2
    pca = arithmetic.pca().fit(arithmetic(X))
    assert_promises(pca, X)
    assert np.count_nonzero(pca.explained_variance_) == 3
    assert arithmetic.pca(1 - 1e-16).fit(arithmetic(X)).n_components_ == 3


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_shuffling_rows_keeps_tied_signs(arithmetic, dtype):
    X = reference(B[:, :2], scale=True).rows.astype(dtype)
    shuffles = [np.random.default_rng(seed).permutation(X) for seed in range(6)]
    signs = [np.sign(arithmetic.pca().fit(arithmetic(rows)).components_) for rows in shuffles]
    assert all(np.array_equal(sign, signs[0]) for sign in signs)


def test_partial_fit_takes_empty_and_short_batches(arithmetic):
    pca = arithmetic.pca(5)
    for batch in np.split(B, [0, 1, 3, 3, 2000]):
        pca.partial_fit(arithmetic(batch))
    assert_promises(pca, B)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")])
def test_bad_value_in_the_last_row_is_located(arithmetic, value, word, dtype):
    X = B.astype(dtype)
    pca = arithmetic.pca(2).fit(arithmetic(X))
    X[-1, 4] = value
    where = rf"{word}.* row 3999, column 4.*missing="
    with pytest.raises(ValueError, match=where):
        pca.fit(arithmetic(X))
    with pytest.raises(ValueError, match=where):
        arithmetic.transform(pca, X)


@pytest.mark.parametrize(
    ("X", "n_components", "cause"),
    [
        (B[:0], None, "0 sample|no rows"),
        (B[:1], None, "1 sample"),
        (B[:3], 4, r"n_components=4 .*=3"),
        (B, 7, r"n_components=7 .*=6"),
        (B + 1j, None, "Complex"),
    ],
    ids=["no-rows", "one-row", "k-above-n", "k-above-d", "complex"],
)
def test_impossible_fits_name_their_cause(arithmetic, X, n_components, cause):
    with pytest.raises(ValueError, match=cause):
        arithmetic.pca(n_components).fit(arithmetic(X))


def test_fewer_rows_than_columns(arithmetic):
    X = gaussian(12, 40) + 3
    pca = arithmetic.pca(whiten=True).fit(arithmetic(X))
    assert_scores(arithmetic.transform(pca, X), pca, assert_promises(pca, X))
    assert (pca.n_components_, pca.explained_variance_[-1]) == (12, 0)


def test_one_column(arithmetic):
    X = B[:, :1].astype(np.float32)
    pca = arithmetic.pca().fit(arithmetic(X))
    assert_scores(arithmetic.transform(pca, X), pca, assert_promises(pca, X))


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_masked_values_are_missing(dtype):
    X = np.ma.masked_array((20 * B).astype(dtype))
    assert_promises(bigpca.PCA(3).fit(X), X.data)
    X[17, 2] = np.ma.masked
    with pytest.raises(ValueError, match=r"missing value .* row 17, column 2"):
        bigpca.PCA(3).fit(X)


def test_over_two_billion_elements():
    """Overlapping rows make a view of this size from 64 MB: row i is the signal from sample i on."""
    n, d = 2**26 + 64, 32
    period = np.random.default_rng(0).integers(0, 256, 64, np.uint8)
    X = np.lib.stride_tricks.sliding_window_view(np.tile(period, n // 64 + 1), d)[:n]
    assert X.size > 2**31
    pca = bigpca.PCA(3).fit(X)
    exact = reference(X[:64], sample_weight=np.full(64, n // 64))
    assert pca.n_samples_ == n
    np.testing.assert_allclose(pca.explained_variance_, exact.variances[:3], rtol=1e-12)
