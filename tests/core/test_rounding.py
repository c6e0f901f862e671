"""`Rounding.allows` must accept no eigenvalue that breaks a promise, and should accept ordinary data."""

import numpy as np
import pytest

from bigpca.core.block import Block
from bigpca.core.rounding import Rounding, worst_from_here_on
from bigpca.kernels.base import in_turn
from bigpca.kernels.simd.kernel import SimdKernel
from bigpca.kernels.simd.targets import best_target
from tests.distributions import DISTRIBUTIONS

LANES = ["int16", "float32"]
needs_simd = pytest.mark.skipif(best_target() is None, reason="this CPU has no generated kernel")


def eigenpairs(scatter, scale):
    factors = np.ones(len(scatter))
    if scale:
        factors /= np.sqrt(np.where(scatter.diagonal() > 0, scatter.diagonal(), 1))
    values, vectors = np.linalg.eigh(scatter * np.outer(factors, factors))
    return values[::-1], vectors.T[::-1], factors


def accepted(X, lanes, scale, seed=0):
    """The numbers of axes for which the check accepts, having asserted that it is right to."""
    d, centred = X.shape[1], X - X.mean(axis=0, dtype=np.float64)
    moments = SimdKernel(lanes).moments([Block(X)], d, in_turn, seed)
    exact, exact_axes, _ = eigenpairs(centred.T @ centred, scale)
    values, axes, factors = eigenpairs(moments.scatter, scale)
    allowed = np.minimum(1e-5 * exact[0], 1e-4 * np.maximum(exact, 1e-11 * exact[0]))
    lean = np.abs(axes @ exact_axes.T) * np.abs(exact[:, None] - exact)
    right = (np.abs(values - exact) <= allowed) & np.all(lean <= 2 * np.maximum.outer(allowed, allowed), axis=1)
    rounding = moments.rounding.scaled(factors)
    counts = [k for k in range(1, d + 1) if rounding.allows(values[: k + 2], axes[: k + 2], k, standardized=scale)]
    assert right[: max(counts, default=0)].all()
    return counts


@needs_simd
@pytest.mark.parametrize("name", DISTRIBUTIONS)
@pytest.mark.parametrize(("n_rows", "n_features"), [(4096, 100), (32_768, 24), (262_144, 10)])
def test_nothing_wrong_is_accepted(name, n_rows, n_features):
    X = DISTRIBUTIONS[name](np.random.default_rng(0), n_rows, n_features)
    for lanes in LANES:
        for scale in (False, True):
            accepted(X, lanes, scale)


@needs_simd
@pytest.mark.parametrize("lanes", LANES)
def test_quiet_column_beside_loud_copies(lanes):
    """The copies' null directions are rounded coarsely, and their noise is about as large as the quiet axis."""
    for seed, size in enumerate(np.geomspace(1e-4, 1e-3, 20)):
        rows = np.random.default_rng(seed).standard_normal((4096, 2), np.float32)
        accepted(np.c_[rows[:, :1] * np.float32(size), rows[:, [1] * 23]], lanes, False, seed)


@needs_simd
@pytest.mark.parametrize("lanes", LANES)
def test_tiny_rows_after_spikes_that_cancel(lanes):
    """Each tiny product is just too small to change a float32 sum that a spike began."""
    rng = np.random.default_rng(0)
    for size in np.geomspace(2e-4, 4e-4, 6):
        X = rng.choice([-1, 1], (4096, 1)) * np.resize([1.0, -1.0], 100) * size
        X[:2048:32], X[1:2048:32] = 1, -1
        X[2048:] *= 0.01 / size
        accepted(X.astype(np.float32), lanes, False)


@needs_simd
@pytest.mark.parametrize("name", ["power_law", "power_law_plus_one", "large_mean", "binary", "log_counts"])
@pytest.mark.parametrize(("lanes", "n_rows"), [("int16", 65_536), ("float32", 4096)])
@pytest.mark.parametrize("scale", [False, True])
def test_ordinary_data_is_accepted(name, lanes, n_rows, scale):
    assert 16 in accepted(DISTRIBUTIONS[name](np.random.default_rng(0), n_rows, 48), lanes, scale)


def test_exact_sums_allow_anything():
    assert Rounding.none(np.zeros(3)).allows(np.array([2.0, 0.0, -1e-20]), np.eye(3), 3, standardized=False)


def test_a_rounded_zero_is_refused():
    rounding = Rounding(np.full(2, 1e-9), np.full(2, 1e-16), np.zeros(2))
    assert rounding.allows(np.array([1.0, 0.0]), np.eye(2), 1, standardized=False)
    assert not rounding.allows(np.array([1.0, 0.0]), np.eye(2), 2, standardized=False)


def test_worst_from_here_on_covers_the_unsolved_axes():
    rng = np.random.default_rng(0)
    shares, terms = np.linalg.qr(rng.standard_normal((9, 9)))[0] ** 2, rng.lognormal(0, 3, 9)
    truth = np.array([(shares @ terms)[axis:].max() for axis in range(9)])
    np.testing.assert_allclose(worst_from_here_on(shares, terms), truth)
    for solved in range(1, 9):
        bound = worst_from_here_on(shares[:solved], terms)
        assert np.all((truth[:solved] <= bound * (1 + 1e-12)) & (bound <= terms.max()))
