"""Sparse data, wide data, and data that is large both ways."""

from functools import partial

import numpy as np
import pytest
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.decomposition import PCA as Rival

import bigpca
from benchmarks.data import make_low_rank, make_sparse


def leading_error(X, k):
    """A judge of fitted estimators, from Lanczos iteration on the centred data in float64."""
    n, d = X.shape
    rows = X.astype(np.float64)
    mean = np.asarray(rows.mean(axis=0))

    def times(vector):
        scores = rows @ vector - mean @ vector
        return (rows.T @ scores - mean * scores.sum()) / (n - 1)

    exact = eigsh(LinearOperator((d, d), times, dtype=np.float64), k, tol=1e-9, return_eigenvectors=False)
    exact = np.sort(exact)[::-1]
    return lambda pca: np.abs(pca.explained_variance_ - exact).max() / exact[0]


def race_fit(race, X, k, solvers, target):
    rivals = {f"scikit-learn {name}": partial(Rival(k, svd_solver=name, random_state=0).fit, X) for name in solvers}
    pca = bigpca.PCA(k)
    ours = race(partial(pca.fit, X), rivals, error=leading_error(X, k), targets=dict.fromkeys(rivals, target))
    assert ours["bigpca"].error < 1e-5
    race.note(solver=pca.fit_info_.solver, kernel=pca.fit_info_.kernel, passes=pca.fit_info_.passes)


@pytest.mark.parametrize("solver", ["arpack", pytest.param("covariance_eigh", marks=pytest.mark.slow_rival)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_sparse(race, size, dtype, solver):
    X = make_sparse(size.rows(100_000), size.pick(tiny=200, quick=2000, full=2000), 0.08, dtype)
    race_fit(race, X, 50, [solver], 4)


def test_sparse_transform(race, size):
    X = make_sparse(size.rows(100_000), 2000, 0.08)
    ours, rival = bigpca.PCA(50).fit(X[:5000]), Rival(50, random_state=0).fit(X[:5000])
    race(partial(ours.transform, X), {"scikit-learn": partial(rival.transform, X)}, targets={"scikit-learn": 1})


def test_wide(race, size):
    X = make_low_rank(size.pick(tiny=100, quick=2000, full=2000), size.rows(100_000))
    race_fit(race, X, 20, ["randomized", "arpack"], 2.5)


def test_large_by_large(race, size):
    X = make_low_rank(size.rows(20_000), size.pick(tiny=400, quick=6000, full=12_000))
    race_fit(race, X, 20, ["randomized", "arpack"], 2)
