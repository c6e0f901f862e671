"""Dense arrays in memory."""

import numpy as np
import pytest

import bigpca
from benchmarks import rivals
from benchmarks.data import make_data, score_error, variance_error

FITS = [  # type, rows, features, and the target against scikit-learn
    ("float32", 4_000_000, 32, 5),
    ("float32", 1_000_000, 128, 5),
    ("float32", 524_288, 384, 2.5),
    ("float32", 200_000, 768, 2.5),
    ("float32", 65_536, 2048, 2.5),
    ("float64", 2_000_000, 32, 3),
    ("float64", 524_288, 256, 1.3),
    ("float64", 131_072, 768, 1.3),
    ("uint8", 300_000, 784, 5),
    ("float16", 500_000, 256, 5),
]
AWKWARD = [  # rows, features, order and target
    (9_999_991, 7, "C", 5),
    (1_000_003, 100, "C", 5),
    (1_000_003, 100, "F", 1),
    (150_001, 777, "C", 2.5),
    (150_001, 777, "F", 1),
]


def race_fit(race, X, targets):
    """The rivals are those with a target. The others are in test_rivals.py."""
    k = min(16, X.shape[1] // 2)
    pca, calls = bigpca.PCA(k), {"scikit-learn": rivals.pca_fit("sklearn", X, k), "NumPy": rivals.numpy_fit(X, k)}
    results = race(
        lambda: pca.fit(X), {name: calls[name] for name in targets}, error=variance_error(X), targets=targets
    )
    assert results["bigpca"].error < (1e-5 if X.dtype in ("float16", "float32") else 1e-12)
    race.fit_work(X, pca)
    race.note(passes=pca.fit_info_.passes)


@pytest.mark.parametrize(("dtype", "n", "d", "target"), FITS, ids=[f"{t}-{n}x{d}" for t, n, d, _ in FITS])
def test_fit(race, size, dtype, n, d, target):
    X = make_data(size.rows(n), size.pick(tiny=min(d, 200), quick=d, full=d), np.dtype(dtype))
    race_fit(race, X, {"scikit-learn": target} | ({"NumPy": 8} if dtype == "float32" else {}))


@pytest.mark.parametrize(("n", "d", "order", "target"), AWKWARD, ids=[f"{n}x{d}-{o}" for n, d, o, _ in AWKWARD])
def test_fit_awkward(race, size, n, d, order, target):
    race_fit(race, np.asarray(make_data(size.rows(n), d), order=order), {"scikit-learn": target})


def test_fit_small(race, size):
    X = make_data(1000, 20, np.float64)
    others = {"scikit-learn": rivals.pca_fit("sklearn", X, 16), "NumPy": rivals.numpy_fit(X, 16)}
    race(lambda: bigpca.PCA(16).fit(X), others, error=variance_error(X), targets={"scikit-learn": 1}, calls=100)


@pytest.mark.parametrize(("n", "d"), [(1_000_000, 128), (524_288, 384), (200_000, 768), (150_001, 777)])
def test_transform(race, size, n, d):
    X = make_data(size.rows(n), d)
    pca = bigpca.PCA(32).fit(X)
    others, targets = {"scikit-learn": rivals.pca_transform("sklearn", X, 32)}, {"scikit-learn": 2.5}
    assert race(lambda: (pca, pca.transform(X)), others, error=score_error(X), targets=targets)["bigpca"].error < 1e-5
    race.work(X.nbytes + 32 * X[:, 0].nbytes, 32 * X.size, "float32")
