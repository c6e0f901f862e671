"""Dense arrays in memory."""

import numpy as np
import pytest

import bigpca
from benchmarks import rivals
from benchmarks.data import make_data, variance_error

FITS = [  # type, rows, columns, and the target against scikit-learn
    ("float32", 4_000_000, 32, 4),
    ("float32", 1_000_000, 128, 4),
    ("float32", 524_288, 384, 2.5),
    ("float32", 200_000, 768, 2.5),
    ("float32", 65_536, 2048, 2.5),
    ("float64", 2_000_000, 32, 3),
    ("float64", 524_288, 256, 1.3),
    ("float64", 131_072, 768, 1.3),
    ("uint8", 300_000, 784, 5),
    ("float16", 500_000, 256, 5),
]
AWKWARD = [(9_999_991, 7, "C"), (1_000_003, 100, "C"), (150_001, 777, "C"), (1_000_003, 100, "F"), (150_001, 777, "F")]


def race_fit(race, X, targets):
    k = min(16, X.shape[1] // 2)
    others = {
        "scikit-learn": rivals.pca_fit("sklearn", X, k),
        "sklearnex": rivals.pca_fit("sklearnex", X, k),
        "NumPy": rivals.numpy_fit(X, k),
    }
    ours = race(lambda: bigpca.PCA(k).fit(X), others, error=variance_error(X), targets=targets)["bigpca"]
    assert ours.error < (1e-5 if X.dtype in ("float16", "float32") else 1e-12)
    info, (n, d) = bigpca.PCA(k).fit(X).fit_info_, X.shape
    race.note(kernel=info.kernel, passes=info.passes, GB_per_s=X.nbytes / ours.seconds / 1e9)
    race.note(G_multiply_adds_per_s=n * d * (d + 1) / 2 / ours.seconds / 1e9)


@pytest.mark.parametrize(("dtype", "n", "d", "target"), FITS, ids=[f"{t}-{n}x{d}" for t, n, d, _ in FITS])
def test_fit(race, size, dtype, n, d, target):
    X = make_data(size.rows(n), size.pick(tiny=min(d, 200), quick=d, full=d), np.dtype(dtype))
    race_fit(race, X, {"scikit-learn": target} | ({"NumPy": 8} if dtype == "float32" else {}))


@pytest.mark.parametrize(("n", "d", "order"), AWKWARD)
def test_fit_awkward(race, size, n, d, order):
    race_fit(race, np.asarray(make_data(size.rows(n), d), order=order), {"scikit-learn": 1})


def test_fit_small(race, size):
    X = make_data(1000, 20, np.float64)
    others = {"scikit-learn": rivals.pca_fit("sklearn", X, 16), "NumPy": rivals.numpy_fit(X, 16)}

    def repeated(call):  # one call is too short to time after a pause
        return lambda: [call() for _ in range(100)][-1]

    others = {name: repeated(call) for name, call in others.items()}
    race(repeated(lambda: bigpca.PCA(16).fit(X)), others, error=variance_error(X), targets={"scikit-learn": 1})
    race.note(calls=100)


@pytest.mark.parametrize(("n", "d"), [(1_000_000, 128), (524_288, 384), (200_000, 768), (150_001, 777)])
def test_transform(race, size, n, d):
    X = make_data(size.rows(n), d)
    pca = bigpca.PCA(32).fit(X)

    def error(answer):
        """The worst error in a sample of scores, as a share of the first axis's deviation."""
        fitted, scores = answer
        exact = (X[::97].astype(np.float64) - fitted.mean_) @ fitted.components_.T
        return np.abs(scores[::97] - exact).max() / np.sqrt(fitted.explained_variance_[0])

    others = {
        "scikit-learn": rivals.pca_transform("sklearn", X, 32),
        "sklearnex": rivals.pca_transform("sklearnex", X, 32),
    }
    ours = race(lambda: (pca, pca.transform(X)), others, error=error, targets={"scikit-learn": 2.5})["bigpca"]
    assert ours.error < 1e-5
    race.note(GB_per_s=X.nbytes / ours.seconds / 1e9)
