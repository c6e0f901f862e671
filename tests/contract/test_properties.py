"""Seeded random problems: the answer does not depend on splits, order or a shift."""

import numpy as np
import pytest

import bigpca
from tests.reference import assert_promises, assert_scores

pytestmark = pytest.mark.parametrize("seed", range(60))


def problem(seed):
    """Data of random shape, rank, column scales, mean and type, with random weights and options."""
    rng = np.random.default_rng(seed)
    n, d = int(np.exp(rng.uniform(1.2, 8))), int(np.exp(rng.uniform(0, 4.5)))
    rank = rng.integers(1, 2 * d + 1)
    X = rng.standard_normal((n, rank)) @ rng.standard_normal((rank, d))
    X *= 10 ** (rng.choice([0, 1, 4]) * rng.uniform(-1, 1, d))
    X += rng.choice([0, 1, 1e6]) * rng.standard_normal(d)
    X = X.astype(rng.choice(["float32", "float64", "int64"]))
    weights = rng.choice([0.0, 1, 2.5, 100], n) + 2 * (np.arange(n) < 2) if rng.random() < 0.4 else None
    options = {name: bool(rng.random() < odds) for name, odds in [("whiten", 0.3), ("scale", 0.3), ("center", 0.8)]}
    return rng, X, weights, bigpca.PCA(int(rng.integers(1, min(n, d) + 1)), **options)


def shuffled_batches(rng, X, weights):
    cuts = np.sort(rng.integers(0, len(X) + 1, rng.integers(1, 12)))
    return [(X[rows], None if weights is None else weights[rows]) for rows in np.split(rng.permutation(len(X)), cuts)]


@pytest.mark.parametrize("kernel", ["portable", "jit"])
def test_fit_and_transform(seed, kernel, request):
    if kernel == "jit":
        request.getfixturevalue("jit_for_any_job")
    _, X, weights, pca = problem(seed)
    scores = pca.fit_transform(X, sample_weight=weights)
    assert_scores(scores, pca, assert_promises(pca, X, sample_weight=weights))


def test_any_split_and_order(seed):
    rng, X, weights, pca = problem(seed)
    for batch, batch_weights in shuffled_batches(rng, X, weights):
        pca.partial_fit(batch, sample_weight=batch_weights)
    assert_promises(pca, X, sample_weight=weights)


def test_any_tree_of_merges(seed):
    rng, X, weights, pca = problem(seed)
    parts = [bigpca.summarize(batch, sample_weight=w) for batch, w in shuffled_batches(rng, X, weights)]
    while len(parts) > 1:
        parts.append(parts.pop(rng.integers(len(parts))) + parts.pop(rng.integers(len(parts))))
    assert_promises(pca.fit(parts[0]), X, sample_weight=weights)


def test_a_shift_changes_no_variance(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-1000, 1000, (500, 5))
    shifted = X + rng.integers(-(2 ** (seed + 2)), 2 ** (seed + 2), 5)
    variances = [bigpca.PCA().fit(iter(np.split(rows, 5))).explained_variance_ for rows in (X, shifted)]
    np.testing.assert_allclose(*variances, rtol=1e-12)
