"""A mean that was summed in float32 is too coarse for a weak direction in which it counts as variance."""

import numpy as np
import pytest

import bigpca
from tests.reference import assert_promises


def offset_along_null(seed, offset):
    X = np.random.default_rng(seed).standard_normal((20_000, 64))
    return (X - X.mean(axis=1, keepdims=True) + offset / 8).astype(np.float32)


@pytest.mark.parametrize("seed", range(3))
def test_without_centring(seed):
    X = offset_along_null(seed, 1e-5)
    assert assert_promises(bigpca.PCA(center=False).fit(X), X).resolved.all()


def test_merged():
    parts = offset_along_null(2, 5e-6), offset_along_null(11, -5e-6)
    assert assert_promises(bigpca.PCA().fit(sum(map(bigpca.summarize, parts))), np.vstack(parts)).resolved.all()
