"""A fit with rounded products can be continued with the same options."""

import numpy as np
import pytest

import bigpca
from tests.reference import assert_promises


@pytest.mark.parametrize("seed", range(6))
def test_after_features_of_very_different_scales(seed):
    X = np.random.default_rng(seed).standard_normal((24_000, 48), np.float32)
    X[:, 3] *= 1e6
    X[:, 9] /= 1e6
    pca = bigpca.PCA().fit(X[:20_000])
    assert pca.fit_info_.passes == 1
    assert pca.partial_fit(X[20_000:]).n_samples_ == len(X)


@pytest.mark.parametrize("share", [0.95, 0.99])
def test_when_a_share_comes_to_need_more_components(share):
    first, second = np.random.default_rng(0).standard_normal((2, 12_000, 48), np.float32)
    first[100] *= 3000
    second *= 3000 * (1.5 * (1 - share) / len(second)) ** 0.5
    pca = bigpca.PCA(share).fit(first)
    assert pca.n_components_ == 1
    assert_promises(pca.partial_fit(second), np.vstack([first, second]))
    assert pca.n_components_ > 1


@pytest.mark.parametrize("options", [{"n_components": "mle"}, {"n_components": 46, "scale": True}, {"scale": True}])
def test_a_repaired_summary_serves_other_options(options):
    X = np.random.default_rng(0).standard_normal((240_000, 48), np.float32)
    X[:, 1:3] = X[:, :1]
    first = bigpca.PCA().fit(X)
    assert_promises(bigpca.PCA(**options).fit(first.summary_), X)
