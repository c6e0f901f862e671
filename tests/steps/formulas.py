"""Each step as a plain formula on a whole float64 matrix, and raw data to try them on."""

import numpy as np


def counts(n_rows=120, n_features=40, dtype=np.float64, seed=0):
    """Of three types of cell. One cell is empty, and one gene is never seen."""
    rng = np.random.default_rng(seed)
    rates = rng.lognormal(-1, 1.2, n_features) * rng.lognormal(0, 0.7, (3, n_features))
    X = rng.poisson(rates[np.arange(n_rows) % 3] * rng.lognormal(0, 0.3, (n_rows, 1)))
    X[7], X[:, 5] = 0, 0
    return X.astype(dtype)


def genotypes(n_rows=61, n_features=300, missing=0.03, seed=0):
    """Of four populations. Variants 1 and 2 do not vary."""
    rng = np.random.default_rng(seed)
    shares = (rng.uniform(0.2, 0.8, n_features) + 0.15 * rng.standard_normal((4, n_features))).clip(0.02, 0.98)
    X = rng.binomial(2, shares[np.arange(n_rows) % 4]).astype(np.float64)
    X[:, 1], X[:, 2] = 0, 2
    return np.where(rng.random(X.shape) < missing, np.nan, X)


def over(X, divisors):
    return X / np.where(divisors > 0, divisors, 1)


def unit(X):
    return over(X, np.sqrt(np.nansum(X**2, axis=1, keepdims=True)))


def total(X, target):
    return over(X, np.nansum(X, axis=1, keepdims=True) / target)


def variable(logs, count):
    """The positions of the kept columns."""
    mean, variance = np.expm1(logs).mean(axis=0), np.expm1(logs).var(axis=0, ddof=1)
    level, dispersion = np.log1p(mean), np.log(np.where(variance > 0, over(variance, mean), np.nan))
    bins = np.ceil(20 * (level - level.min()) / np.ptp(level)).clip(1, 20)
    scores = np.full(len(mean), -np.inf)
    for gene in np.flatnonzero(variance > 0):
        peers = dispersion[(bins == bins[gene]) & (variance > 0)]
        scores[gene] = (dispersion[gene] - peers.mean()) / peers.std(ddof=1) if len(peers) > 1 else 1
    return np.flatnonzero(scores >= np.sort(scores)[-count])


def standardize(X, clip=np.inf):
    return over(X - np.nanmean(X, axis=0), np.nanstd(X, axis=0, ddof=1)).clip(-clip, clip)


def anomalies(X, groups):
    return X - np.array([X[groups == group].mean(axis=0) for group in groups])


def binomial(X):
    mean = np.nanmean(X, axis=0)
    return np.where(mean % 2 == 0, 0, over(np.where(np.isnan(X), mean, X), np.sqrt(mean * (1 - mean / 2))))


def single_cell(X, count=12, clip=3):
    logs = np.log1p(total(X.astype(np.float64), 100))
    return standardize(logs[:, variable(logs, count)], clip)


def assert_fits(pca, scores, prepared, weights=None):
    """Check a fit and its scores against the SVD of the prepared rows."""
    tolerance = 1e-5 if pca.components_.dtype == np.float32 else 1e-11
    rows = prepared if weights is None else np.repeat(prepared, weights, axis=0)
    mean = rows.mean(axis=0) * pca.center
    _, roots, components = np.linalg.svd(rows - mean, full_matrices=False)
    variances, components = roots[: pca.n_components_] ** 2 / (len(rows) - 1), components[: pca.n_components_]
    np.testing.assert_allclose(pca.explained_variance_, variances, rtol=0, atol=tolerance * variances[0])
    np.testing.assert_allclose(pca.mean_, mean, rtol=0, atol=tolerance * np.abs(rows).max())
    expected = (prepared - mean) @ components.T * np.sign((components * pca.components_).sum(axis=1))
    np.testing.assert_allclose(scores, expected, rtol=0, atol=30 * tolerance * np.abs(expected).max())
