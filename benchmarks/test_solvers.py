"""The automatic choice of solver, against each solver by name."""

from functools import partial

import pytest

import bigpca
from benchmarks.data import make_low_rank, make_sparse
from bigpca.options import Options
from bigpca.solvers.choice import Job, Shape

pytestmark = pytest.mark.lengthy

GRID = [  # type, rows, features, density and components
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


@pytest.mark.parametrize(("dtype", "n", "d", "density", "k"), GRID)
def test_auto(race, size, dtype, n, d, density, k):
    """A ratio under 1 / 1.3 is a miss. A solver that is expected to be 10 times slower is not run."""
    n, d = size.pick(tiny=(min(n, 300), min(d, 300)), full=(n, d))
    X = make_sparse(n, d, density, dtype) if density else make_low_rank(n, d, dtype)
    job = Job(Shape(n, d, dtype, density), Options(k), gpu=False)
    times = {name: job.cost(name).nanoseconds for name in ("covariance_eigh", "gram_eigh", "krylov")}
    near = [name for name, time in times.items() if time < 10 * min(times.values())]
    solvers, pca = {name: partial(bigpca.PCA(k, svd_solver=name).fit, X) for name in near}, bigpca.PCA(k)
    race(partial(pca.fit, X), solvers, targets=dict.fromkeys(solvers, 1 / 1.3), rounds=min(3, size.rounds))
    race.note(solver=pca.fit_info_.solver, passes=pca.fit_info_.passes)
