"""Sparse data, wide data, data that is large both ways, and the choice between solvers."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.decomposition import PCA as Rival

import bigpca
from benchmarks.data import make_low_rank, make_sparse
from bigpca.options import Options
from bigpca.solvers.choice import Job, Shape
from tests.processes import PEAK_MB, linux_only, output_of

GRID = [  # type, rows, columns, density and axes
    ("float32", 100_000, 500, None, 16),
    ("float32", 30_000, 1500, None, 16),
    ("float32", 20_000, 3000, None, 16),
    ("float32", 10_000, 5000, None, 20),
    ("float32", 3000, 3000, None, 100),
    ("float32", 2000, 10_000, None, 20),
    ("float32", 1000, 50_000, None, 20),
    ("float32", 3000, 50_000, None, 20),
    ("float32", 200, 200_000, None, 10),
    ("float64", 20_000, 1000, None, 10),
    ("float64", 20_000, 3000, None, 10),
    ("float64", 1000, 1000, None, 10),
    ("float64", 4000, 4000, None, 50),
    ("float64", 1500, 30_000, None, 10),
    ("float32", 100_000, 1000, 0.05, 20),
    ("float32", 50_000, 6000, 0.01, 20),
    ("float32", 1000, 100_000, 0.01, 20),
]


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


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_sparse(race, size, dtype):
    X = make_sparse(size.rows(100_000), size.pick(tiny=200, quick=2000, full=2000), 0.08, dtype)
    race_fit(race, X, 50, ["arpack", "covariance_eigh"], 4)


def test_sparse_transform(race, size):
    X = make_sparse(size.rows(100_000), 2000, 0.08)
    ours, rival = bigpca.PCA(50).fit(X[:5000]), Rival(50, random_state=0).fit(X[:5000])
    race(partial(ours.transform, X), {"scikit-learn": partial(rival.transform, X)}, targets={"scikit-learn": 1})


def test_wide(race, size):
    X = make_low_rank(size.pick(tiny=100, quick=2000, full=2000), size.rows(100_000))
    race_fit(race, X, 20, ["randomized", "arpack"], 2.5)


def test_large_by_large(race, size):
    X = make_low_rank(size.rows(20_000), size.pick(tiny=400, quick=12_000, full=12_000))
    race_fit(race, X, 20, ["randomized", "arpack"], 2)


@pytest.mark.parametrize(("dtype", "n", "d", "density", "k"), GRID)
def test_auto(race, size, dtype, n, d, density, k):
    """A ratio under 1 / 1.3 is a miss. A solver that is expected to be 10 times slower is not run."""
    n, d = (size.pick(tiny=min(side, 300), quick=side // 2, full=side) for side in (n, d))
    X = make_sparse(n, d, density, dtype) if density else make_low_rank(n, d, dtype)
    job = Job(Shape(n, d, dtype, density), Options(k), gpu=False)
    times = {name: job.cost(name).nanoseconds for name in ("covariance_eigh", "gram_eigh", "krylov")}
    near = [name for name, time in times.items() if time < 10 * min(times.values())]
    solvers, pca = {name: partial(bigpca.PCA(k, svd_solver=name).fit, X) for name in near}, bigpca.PCA(k)
    race(partial(pca.fit, X), solvers, targets=dict.fromkeys(solvers, 1 / 1.3), rounds=min(3, size.rounds))
    race.note(solver=pca.fit_info_.solver, passes=pca.fit_info_.passes)


def fit_in_a_process(race, load, path, k):
    """Record the peak of the resident set over what it was with the input loaded."""
    code = f"""
        import sys, bigpca, scipy.sparse
        X, pca = {load}, bigpca.PCA({k})
        open("/proc/self/clear_refs", "w").write("5")
        before = {PEAK_MB}
        info = pca.fit(X).fit_info_
        print({PEAK_MB} - before, info.solver, info.passes)
        """
    outputs = []
    race(lambda: outputs.append(output_of(code, path, timeout=3600)), {}, rounds=1)
    megabytes, solver, passes = outputs[-1].split()
    race.note(MB_beyond_input=float(megabytes), solver=solver, passes=passes)
    assert float(megabytes) < 2000


@linux_only
def test_memory_of_a_wide_file(race, size, tmp_path):
    np.save(tmp_path / "rows.npy", make_low_rank(200, size.rows(2_000_000)))
    fit_in_a_process(race, "sys.argv[1]", tmp_path / "rows.npy", 20)
    (tmp_path / "rows.npy").unlink()


@linux_only
def test_memory_of_large_sparse_data(race, size, tmp_path):
    X = make_sparse(size.rows(1_000_000), size.pick(tiny=3000, quick=30_000, full=30_000), 0.005)
    scipy.sparse.save_npz(tmp_path / "rows.npz", X, compressed=False)
    fit_in_a_process(race, "scipy.sparse.load_npz(sys.argv[1])", tmp_path / "rows.npz", 50)
    (tmp_path / "rows.npz").unlink()
