"""feature_weights, "mle", loadings, the likelihood and the distances of rows."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.decomposition import PCA as Peer
from sklearn.model_selection import GridSearchCV

import bigpca
from tests.reference import gaussian, reference, with_missing

WEIGHTS = np.array([1, 0.5, 3, 2, 0.1, 1.5])


def signal_in_noise(n_rows, n_features, rank, noise, seed=0):
    rng = np.random.default_rng(seed)
    signal = rng.standard_normal((n_rows, rank)) @ rng.standard_normal((rank, n_features))
    return signal + noise * rng.standard_normal((n_rows, n_features))


def with_spectrum(variances, n_rows=400):
    rng, d = np.random.default_rng(0), len(variances)
    rows = rng.standard_normal((n_rows, d))
    white = np.linalg.qr(rows - rows.mean(axis=0))[0] * np.sqrt(n_rows - 1)
    return white * np.sqrt(variances) @ np.linalg.qr(rng.standard_normal((d, d)))[0]


@pytest.mark.parametrize("missing", ["error", "drop", "mean"])
def test_row_statistics(arithmetic, missing):
    X = gaussian(600) + 1e6
    pca = arithmetic.pca(2, scale=True, feature_weights=WEIGHTS, missing=missing).fit(arithmetic(X))
    exact = reference(X, scale=True)
    peer = Peer(2, svd_solver="full").fit(exact.rows * WEIGHTS)
    np.testing.assert_allclose(pca.explained_variance_, peer.explained_variance_, rtol=1e-11)
    np.testing.assert_allclose(pca.components_, peer.components_, atol=1e-10)

    X = X if missing == "error" else with_missing(X)
    rows = exact.rows * WEIGHTS
    densities, covariance = peer.score_samples(rows) + np.log(WEIGHTS / exact.scale).sum(), peer.get_covariance()
    for row in np.flatnonzero(np.isnan(X).any(axis=1)):
        seen = ~np.isnan(X[row])
        inner, observed = covariance[np.ix_(seen, seen)], rows[row, seen]
        rows[row] = covariance[:, seen] @ np.linalg.solve(inner, observed)
        densities[row] = multivariate_normal(cov=inner).logpdf(observed) + np.log(WEIGHTS / exact.scale)[seen].sum()
    blank = np.where(np.isnan(X).any(axis=1) & (missing == "drop"), np.nan, 0)
    scores = peer.transform(rows)
    expected = {
        "hotelling_t2": (scores**2 / peer.explained_variance_).sum(axis=1),
        "reconstruction_error": ((rows - peer.inverse_transform(scores)) ** 2).sum(axis=1),
        "score_samples": densities,
    }
    for name, values in expected.items():
        found = arithmetic.entry.to_numpy(getattr(pca, name)(arithmetic(X)))
        np.testing.assert_allclose(found, values + blank, rtol=1e-9, atol=1e-12, err_msg=name)
    assert pca.score(arithmetic(X)) == pytest.approx(np.nanmean(expected["score_samples"] + blank), rel=1e-10)


@pytest.mark.parametrize("k", [1, 3, 5, 6])
@pytest.mark.parametrize("whiten", [False, True])
def test_gaussian_matches_scikit_learn(k, whiten):
    X, new = gaussian(300) + 5, gaussian(50, seed=1)
    pca, peer = bigpca.PCA(k, whiten=whiten).fit(X), Peer(k, svd_solver="full").fit(X)
    np.testing.assert_allclose(pca.get_covariance(), peer.get_covariance(), atol=1e-11)
    np.testing.assert_allclose(pca.get_precision(), peer.get_precision(), atol=1e-10)
    np.testing.assert_allclose(pca.score_samples(new), peer.score_samples(new), rtol=1e-10)
    assert pca.score(new) == pytest.approx(peer.score(new), rel=1e-10)


@pytest.mark.parametrize("k", [2, 4])
def test_gaussian_is_in_the_units_of_the_columns_that_count(k):
    X = gaussian(300) * [1, 10, 100, 1, 0.1, 5] + 7
    X[:, 0], used = np.nan, np.ix_([1, 2, 4, 5], [1, 2, 4, 5])
    pca = bigpca.PCA(k, scale=True, missing="drop", feature_weights=[1, 2, 3, 0, 1, 1]).fit(X)
    covariance, rows = pca.get_covariance(), X[:, [1, 2, 4, 5]]
    assert not covariance[[0, 3]].any()
    np.testing.assert_allclose(pca.get_precision()[used], np.linalg.inv(covariance[used]), rtol=1e-8)
    density = multivariate_normal(rows.mean(axis=0), covariance[used])
    np.testing.assert_allclose(pca.score_samples(X), density.logpdf(rows), rtol=1e-9)
    if k == 4:
        np.testing.assert_allclose(covariance[used], np.cov(rows.T), rtol=1e-10)


@pytest.mark.parametrize("k", [3, 5, None])
def test_statistics_of_data_with_no_noise_are_finite(k):
    X = signal_in_noise(200, 10, 3, 0)
    pca = bigpca.PCA(k).fit(X)
    assert pca.hotelling_t2(X).sum() == pytest.approx(3 * 199)
    assert pca.reconstruction_error(X).max() < 1e-25
    assert np.isfinite(pca.get_precision()).all()
    assert pca.score_samples(X).min() > 0 > pca.score_samples(X + 1e-3).max() > -np.inf


def test_small_reconstruction_errors_keep_their_digits():
    X = signal_in_noise(500, 10, 3, 1e-4).astype(np.float32)
    exact = reference(X)
    expected = ((exact.rows @ exact.axes[3:].T) ** 2).sum(axis=1)
    np.testing.assert_allclose(bigpca.PCA(3).fit(X).reconstruction_error(X), expected, rtol=1e-6)


def test_score_chooses_the_rank_in_a_grid_search():
    search = GridSearchCV(bigpca.PCA(), {"n_components": [1, 2, 3, 6]}).fit(signal_in_noise(300, 10, 3, 0.3))
    assert search.best_params_ == {"n_components": 3}


def test_score_needs_a_row():
    pca = bigpca.PCA(2, missing="drop").fit(gaussian(50))
    for X in np.empty((0, 6)), np.full((3, 6), np.nan):
        with pytest.raises(ValueError, match="no row to score"):
            pca.score(X)


def test_scaled_loadings_are_correlations():
    X = gaussian(300) * WEIGHTS
    pca = bigpca.PCA(2, scale=True).fit(X)
    np.testing.assert_allclose(pca.loadings_, np.corrcoef(X.T, pca.transform(X).T)[:6, 6:], atol=1e-12)


def test_feature_weights_are_undone_saved_and_copied(tmp_path):
    X, weights = gaussian(300) + 3, WEIGHTS * [1, 1, 0, 1, 1, 1]
    expected = reference(X * weights).variances
    pca = bigpca.PCA(5, whiten=True, feature_weights=weights).partial_fit(X[:100]).partial_fit(X[100:])
    weights[:] = 1
    pca.save(tmp_path / "model.npz")
    pca = bigpca.load(tmp_path / "model.npz")
    np.testing.assert_allclose(pca.explained_variance_, expected[:5], rtol=1e-11)
    np.testing.assert_array_equal(pca.feature_weights, WEIGHTS * [1, 1, 0, 1, 1, 1])
    restored = np.where(pca.feature_weights > 0, X, X.mean(axis=0))
    np.testing.assert_allclose(pca.inverse_transform(pca.transform(X)), restored, atol=1e-11)


def test_feature_weights_that_favour_a_quiet_column_keep_the_promises(jit_for_any_job):
    X, weights = gaussian(40_000, 24, np.float32) * np.float32(np.logspace(0, -5, 24)), np.logspace(0, 5, 24)
    exact = reference(X * weights).variances
    found = bigpca.PCA(3, feature_weights=weights).fit(X).explained_variance_
    np.testing.assert_allclose(found, exact[:3], rtol=0, atol=1e-5 * exact[0])


def test_a_series_of_weights_is_matched_by_name():
    pd = pytest.importorskip("pandas")
    frame, weights = pd.DataFrame(gaussian(100), columns=list("abcdef")), pd.Series(WEIGHTS, list("abcdef"))
    pca = bigpca.PCA(feature_weights=weights[::-1]).fit(frame)
    np.testing.assert_allclose(pca.explained_variance_, reference(frame * weights).variances, rtol=1e-10)
    with pytest.raises(ValueError, match="no weight for column 'a'"):
        bigpca.PCA(feature_weights=weights[1:]).fit(frame)


@pytest.mark.parametrize("weights", [[1, 2], np.ones((6, 1)), -WEIGHTS, WEIGHTS * np.nan, 0 * WEIGHTS, "volume", 2.0])
def test_bad_feature_weights_are_refused_before_the_pass(weights):
    with pytest.raises(ValueError, match="feature_weights must"):
        bigpca.PCA(feature_weights=weights).fit(gaussian(20) * np.nan)


@pytest.mark.parametrize("seed", range(30))
def test_mle_matches_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    d = rng.integers(2, 25)
    X = signal_in_noise(d + rng.integers(2, 300), d, rng.integers(0, d), rng.choice([0.1, 1, 3]), seed)
    expected = Peer("mle", svd_solver="full").fit(X).n_components_
    assert [bigpca.PCA("mle").fit(X * unit).n_components_ for unit in (1, 1e-30)] == [expected] * 2


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_mle_with_ties_and_with_no_noise(arithmetic, dtype):
    for X, expected in (
        (signal_in_noise(400, 10, 3, 0), 3),
        (with_spectrum([9, 9, 4, 1, 1, 1, 1]), 3),
        (with_spectrum([1, 1, 1, 1]), 1),
    ):
        assert arithmetic.pca("mle").fit(arithmetic(X.astype(dtype))).n_components_ == expected


def test_mle_counts_weights_and_needs_more_rows_than_columns():
    X = signal_in_noise(40, 8, 3, 1.0)
    weighted = bigpca.PCA("mle").fit(X, sample_weight=np.full(40, 50))
    assert weighted.n_components_ == Peer("mle").fit(np.repeat(X, 50, axis=0)).n_components_
    with pytest.raises(ValueError, match="n_samples >= n_features"):
        bigpca.PCA("mle").fit(X[:5])


@pytest.mark.parametrize("solver", ["auto", "full"])
@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize("loudness", [1e4, 1e9])
def test_the_noise_beside_a_loud_column(solver, k, loudness, tmp_path):
    rows = np.random.default_rng(0).standard_normal((2000, 8)) * np.r_[loudness, 0, np.ones(6)]
    variances = np.linalg.svd(rows - rows.mean(axis=0), compute_uv=False) ** 2 / 1999
    variances[k:] = variances[k:].mean()
    bigpca.PCA(k, svd_solver=solver).fit(rows).save(tmp_path / "model.npz")
    pca = bigpca.load(tmp_path / "model.npz")
    assert pca.noise_variance_ == pytest.approx(variances[-1], rel=1e-6)
    assert pca.score(rows) == pytest.approx(-(np.log(2 * np.pi * variances) + 1999 / 2000).sum() / 2, rel=1e-6)


@pytest.mark.parametrize("n_rows", [4000, 40_000])
@pytest.mark.parametrize("noise", [1e-1, 1e-4])
def test_reduced_precision_products_are_not_taken_for_noise(jit_for_any_job, n_rows, noise):
    rng = np.random.default_rng(0)
    signal = rng.standard_normal((n_rows, 3)) @ rng.standard_normal((3, 20))
    rows = (signal + noise * rng.standard_normal(signal.shape)).astype(np.float32)
    expected = np.linalg.eigvalsh(np.cov(rows.T, dtype=np.float64))[:-3].mean()
    pca = bigpca.PCA(3).fit(rows)
    assert pca.noise_variance_ == pytest.approx(expected, rel=1e-2)
    assert pca.fit_info_.passes == 1 or noise < 1e-3


def test_good_rows_with_missing_values_raise_no_more_alarms():
    rng = np.random.default_rng(0)
    bands = np.exp(-(((np.arange(300) - rng.uniform(0, 300, (4, 1))) / 60) ** 2))
    train, new = (rng.standard_normal((400, 4)) @ bands + 0.01 * rng.standard_normal((400, 300)) for _ in range(2))
    pca = bigpca.PCA(4, missing="mean").fit(train)
    complete = pca.hotelling_t2(new), pca.reconstruction_error(new)
    for row, start in zip(new, rng.integers(297, size=400), strict=True):
        row[start : start + 3] = np.nan
    np.testing.assert_allclose(pca.hotelling_t2(new), complete[0], rtol=0.02, atol=0.02)
    np.testing.assert_allclose(pca.reconstruction_error(new), complete[1], rtol=0.1)
    assert np.count_nonzero(pca.reconstruction_error(new) > pca.limits(0.99).q) < 12


@pytest.mark.parametrize("k", [0, 1, 3, 7, 8])
@pytest.mark.parametrize("center", [True, False])
def test_the_likelihood_of_a_row_is_that_of_its_observed_features(k, center):
    X = signal_in_noise(200, 8, 3, 0.3) * np.logspace(-1, 1, 8) + 2
    pca = bigpca.PCA(k, missing="mean", scale=True, center=center).fit(X)
    seen = np.random.default_rng(k).random((60, 8)) < np.linspace(0.1, 0.9, 60)[:, None]
    covariance = pca.get_covariance()
    expected = [
        multivariate_normal(pca.mean_[s], covariance[np.ix_(s, s)]).logpdf(row[s]) if s.any() else 0
        for row, s in zip(X, seen, strict=False)
    ]
    np.testing.assert_allclose(pca.score_samples(np.where(seen, X[:60], np.nan)), expected, rtol=1e-9, atol=1e-9)
    with pytest.raises(ValueError, match="an infinity"):
        pca.score_samples(np.array([[np.nan, np.inf, *X[0, 2:]]]))
