"""The yardstick: the float64 SVD of the stored values, centred. It shares no code with bigpca."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Reference:
    mean: np.ndarray
    scale: np.ndarray
    rows: np.ndarray
    """(n, d) The centred, scaled data."""
    variances: np.ndarray
    """(min(n, d),) Falling."""
    axes: np.ndarray
    """(min(n, d), d) With arbitrary signs."""
    resolved: np.ndarray
    """Which variances are above 1e-11 of the largest, judged with the columns scaled alike."""

    @property
    def ratios(self) -> np.ndarray:
        return self.variances / (self.variances.sum() or 1.0)


def reference(X: Any, *, sample_weight: Any = None, center: bool = True, scale: bool = False) -> Reference:
    X = np.asarray(X)
    weights = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, np.float64)
    rows, mean = _centred(X, weights) if center else (X.astype(np.float64), np.zeros(X.shape[1]))
    factor = np.linalg.qr(rows * np.sqrt(weights / (weights.sum() - 1))[:, None], mode="r")
    deviations = np.linalg.norm(factor, axis=0)
    nonzero = np.where(deviations > 0, deviations, 1.0)
    divisors = nonzero if scale else np.ones_like(nonzero)
    _, roots, components = np.linalg.svd(factor / divisors, full_matrices=False)
    floor = 1e-11 * np.linalg.norm(factor / nonzero, 2) ** 2 * (components**2 @ (deviations / divisors) ** 2)
    resolved = (roots**2 > floor) & (roots > 1e-11 * roots[0])  # the second is this SVD's own limit
    return Reference(mean, divisors, rows / divisors, roots**2, components, resolved)


def _centred(X: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    row = weights.argmax()
    if X.dtype.kind in "iu" and X.dtype.itemsize == 8:
        high, low = (X >> 32).astype(np.float64), (X & 0xFFFFFFFF).astype(np.float64)
        rows = (high - high[row]) * 2**32 + (low - low[row])
    else:
        rows = X.astype(np.float64) - X[row].astype(np.float64)
    mean = X[row].astype(np.float64)
    for _ in range(2):
        shift = weights @ rows / weights.sum()
        rows, mean = rows - shift, mean + shift
    return rows, mean


def gets_float32(dtype: Any) -> bool:
    return np.dtype(dtype).kind == "f" and np.dtype(dtype).itemsize <= 4


def assert_promises(pca: Any, X: Any, *, sample_weight: Any = None) -> Reference:
    """Check a fitted `PCA` against the yardstick for the NumPy matrix `X`, and return the yardstick."""
    X = np.asarray(X)
    exact = reference(X, sample_weight=sample_weight, center=pca.center, scale=pca.scale)
    reduced, k = gets_float32(X.dtype), pca.n_components_
    tolerance = 1e-5 if reduced else 1e-12
    variances, resolved, largest = exact.variances[:k], exact.resolved[:k], exact.variances[0]

    assert pca.n_samples_ == len(X)
    assert pca.components_.shape == (k, X.shape[1])
    assert pca.components_.dtype == (np.float32 if reduced else np.float64)
    np.testing.assert_allclose(pca.explained_variance_, variances, rtol=0, atol=tolerance * largest)
    np.testing.assert_allclose(pca.explained_variance_[resolved], variances[resolved], rtol=1e-4)
    np.testing.assert_allclose(pca.explained_variance_ratio_, exact.ratios[:k], rtol=0, atol=2 * tolerance)
    spread = np.abs(exact.rows).max(axis=0) * exact.scale
    assert np.all(np.abs(pca.mean_ - exact.mean) <= tolerance * spread + 1e-15 * np.abs(exact.mean)), "wrong mean"
    _assert_components(pca.components_.astype(np.float64), exact, tolerance)
    return exact


def _assert_components(components: np.ndarray, exact: Reference, tolerance: float) -> None:
    """A component may lean towards another eigenvector by the allowed error over the gap between their eigenvalues."""
    k, everything = len(components), exact.variances
    own = everything[:k, None]
    np.testing.assert_allclose(
        components @ components.T, np.eye(k), atol=tolerance, err_msg="components are not orthonormal"
    )
    allowed = np.full((k, len(everything)), tolerance * everything[0])
    allowed = np.where(exact.resolved[:k, None], np.minimum(allowed, 1e-4 * np.maximum(own, everything)), allowed)
    lean = np.abs(components @ exact.axes.T) * np.abs(own - everything)
    assert np.all(lean <= 2 * allowed), f"component {(lean - 2 * allowed).max(axis=1).argmax()} points the wrong way"
    assert np.all(components.max(axis=1) >= (1 - 2e-4) * np.abs(components).max(axis=1)), (
        "a component's largest entry is negative"
    )


def assert_scores(scores: np.ndarray, pca: Any, exact: Reference) -> None:
    """Check the scores of the fitted rows against their exact projection onto `pca`'s own components."""
    components, variances = pca.components_.astype(np.float64), pca.explained_variance_
    expected = exact.rows @ components.T
    terms = (np.abs(exact.rows) @ np.abs(components.T)).max(axis=0)
    allowed = (1e-5 if gets_float32(pca.components_.dtype) else 1e-12) * terms
    if pca.whiten:
        deviations = np.where(variances > 0, np.sqrt(variances), np.inf)
        expected, allowed = expected / deviations, allowed / deviations
    assert scores.shape == expected.shape
    assert scores.dtype == pca.components_.dtype
    errors = np.abs(scores - expected).max(axis=0)
    assert np.all(errors <= allowed), f"scores are off by {errors}, where {allowed} is allowed"


def gaussian(n_rows: int = 4000, n_features: int = 6, dtype: Any = np.float64, seed: int = 0) -> np.ndarray:
    """Rows with standard deviations from 2 to 0.5 along random directions."""
    rng = np.random.default_rng(seed)
    rotation = np.linalg.qr(rng.standard_normal((n_features, n_features)))[0]
    return (rng.standard_normal((n_rows, n_features)) * np.linspace(2, 0.5, n_features) @ rotation).astype(dtype)


def with_spectrum(variances, n_rows, n_features, seed=0):
    """Centred rows whose covariance has exactly these eigenvalues, along random directions."""
    rng, rank = np.random.default_rng(seed), len(variances)
    scores = np.linalg.qr(np.column_stack([np.ones(n_rows), rng.standard_normal((n_rows, rank))]))[0][:, 1:]
    components = np.linalg.qr(rng.standard_normal((n_features, rank)))[0]
    return scores * np.sqrt((n_rows - 1) * np.asarray(variances)) @ components.T


def decaying(n_rows=90, n_features=280, dtype=np.float64, seed=0):
    """Rows about a mean of 3, whose j-th eigenvalue is 1 / j."""
    rank = min(n_rows - 1, n_features)
    return (with_spectrum(1 / np.arange(1, rank + 1), n_rows, n_features, seed) + 3).astype(dtype)


def with_missing(X: np.ndarray, share: float = 0.05, seed: int = 1) -> np.ndarray:
    """A copy with NaN in that share of its places."""
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X).astype(X.dtype)
