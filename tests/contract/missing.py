"""The yardstick for missing="drop" and "mean": the rows that are left or filled."""

import numpy as np

from tests.reference import gaussian, reference, with_missing

POLICIES = ["drop", "mean"]


def cleaned(X, missing, weights=None):
    """The rows that should count, less an offset that makes their mean exact enough to fill in, and their weights."""
    weights = np.ones(len(X)) if weights is None else weights
    X = X[:, ~np.isnan(X).all(axis=0)].astype(np.float64)
    is_missing = np.isnan(X)
    X = X - np.nanmedian(X, axis=0).round()
    if missing == "drop":
        return X[~is_missing.any(axis=1)], weights[~is_missing.any(axis=1)]
    return np.where(is_missing, weights @ np.nan_to_num(X) / (weights @ ~is_missing), X), weights


def assert_fit(pca, X, missing, weights=None):
    rows, kept_weights = cleaned(X, missing, weights)
    exact, k = reference(rows, sample_weight=kept_weights, scale=pca.scale), pca.n_components_
    tolerance, absent = 1e-12 if X.dtype == np.float64 else 1e-5, np.isnan(X).all(axis=0)
    np.testing.assert_allclose(
        pca.explained_variance_, exact.variances[:k], rtol=0, atol=tolerance * exact.variances[0]
    )
    np.testing.assert_allclose(np.abs(pca.components_[:, ~absent] @ exact.axes[:k].T), np.eye(k), atol=1e3 * tolerance)
    assert not pca.components_[:, absent].any()
    np.testing.assert_array_equal(np.isnan(pca.mean_), absent)
    assert pca.n_samples_ == len(rows)
    assert pca.fit_info_.rows_dropped == len(X) - len(rows)
    assert pca.fit_info_.values_filled == (np.isnan(X[:, ~absent]).sum() if missing == "mean" else 0)
    assert len(pca.fit_info_.columns_left_out) == absent.sum()
    return exact


def awkward(dtype=np.float64, mean=0.0):
    """Scattered missing values, a column with no values, and one whose values start half way."""
    X = with_missing((gaussian(1500, 7) + mean).astype(dtype))
    X[:, 2] = np.nan
    X[:750, 5] = np.nan
    return X


def assert_fit_and_transform(container, X, missing):
    """`X` comes from `awkward`."""
    pca = container.pca(3, missing=missing).fit(container(X))
    exact = assert_fit(pca, X, missing)
    assert pca.fit_info_.passes == 1
    assert pca.fit_info_.columns_left_out == (getattr(pca, "feature_names_in_", range(7))[2],)

    scores = container.transform(pca, X)
    dropped = np.isnan(np.delete(X, 2, axis=1)).any(axis=1) & (missing == "drop")
    assert scores.dtype == X.dtype
    assert np.isnan(scores[dropped]).all()
    expected = exact.rows @ np.delete(pca.components_, 2, axis=1).T
    np.testing.assert_allclose(scores[~dropped], expected, rtol=0, atol=2e-5 if X.dtype == np.float32 else 1e-11)
