"""The solvers for wide and for large data, and `full`, on each arithmetic path and with every option."""

import numpy as np
import pytest

import bigpca
from tests.contract.cases import cases
from tests.reference import assert_promises, assert_scores, decaying, gaussian, reference, with_spectrum

SOLVERS = ["gram_eigh", "krylov", "full"]
every_solver = pytest.mark.parametrize("solver", SOLVERS)
both_types = pytest.mark.parametrize("dtype", ["float32", "float64"])


@every_solver
@both_types
@pytest.mark.parametrize("n_components", [1, 5, 0.8, None])
@pytest.mark.parametrize("shape", [(90, 280), (300, 100)])
def test_any_number_of_components(solver, dtype, n_components, shape):
    X = decaying(*shape, dtype)
    pca = bigpca.PCA(n_components, svd_solver=solver).fit(X)
    exact = assert_promises(pca, X)
    fewest = np.searchsorted(np.cumsum(exact.ratios), 0.8, "right") + 1
    assert pca.n_components_ == {0.8: fewest, None: min(shape)}.get(n_components, n_components)


@every_solver
@pytest.mark.parametrize("seed", range(8))
def test_random_options(solver, seed, kernel):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(3, 330, 2)
    X = decaying(n, d, seed=seed) * rng.uniform(10, 100, d) + rng.choice([0, 1e4])
    X = np.asarray(X.astype(rng.choice(["f4", "f8", "i8"])), order=rng.choice(["C", "F"]))
    X[:, rng.random(d) < 0.1] = 7
    weights = rng.integers(0, 5, n) + (np.arange(n) < 3) if seed % 2 else None
    options = {name: bool(rng.integers(2)) for name in ("center", "scale", "whiten")}
    pca = bigpca.PCA(int(rng.integers(1, min(n, d, 40) + 1)), svd_solver=solver, **options)
    assert_scores(pca.fit_transform(X, sample_weight=weights), pca, assert_promises(pca, X, sample_weight=weights))


def spiked(X):
    X[0] *= 1e4
    return X


def hard_inputs():
    B = decaying(120, 300) - 3
    yield "large mean, float32", (B + 1e4).astype("f4")
    yield "large mean, float64", B + 1e8
    yield "int64 near 2**60", np.round(200 * B).astype(np.int64) + 2**60
    yield "constant column", np.column_stack([np.full(120, 12345.678), B]).astype("f4")
    yield "one column 1e8 times larger", B * np.where(np.arange(300) == 17, 1e8, 1)
    yield "the same in float32", (B * np.where(np.arange(300) == 17, 1e8, 1)).astype("f4")
    yield "columns of many scales", B * 10.0 ** (-np.minimum(np.arange(300), 8))
    yield "one row 1e4 times larger", spiked(B.astype("f4"))
    yield "huge float32", (B * 1e18).astype("f4")
    yield "tiny float32", (B * 1e-24).astype("f4")
    yield "huge float64", B * 1e140
    yield "first rows zero", np.where(np.arange(120)[:, None] < 10, 0, B + 1e3).astype("f4")
    yield "flat", np.random.default_rng(0).standard_normal((400, 700))
    yield "all tied", with_spectrum(np.ones(119), 120, 300)
    yield "ties across the cut", with_spectrum([9] * 3 + [4] * 40 + [1] * 60, 120, 300)
    yield "one just above the ties", with_spectrum([1.0001] + [1] * 599, 700, 600).astype("f4")
    yield "falling to 1e-10", with_spectrum(np.logspace(0, -20, 11), 120, 300)
    yield "rank 3", with_spectrum([3, 2, 1], 120, 300)
    yield "rank 3, float32", with_spectrum([3, 2, 1], 120, 300).astype("f4")
    yield "binary", B > 0
    yield "float16", B.astype("f2")


HARD = dict(hard_inputs())


@every_solver
@pytest.mark.parametrize("name", cases(HARD, slow={"flat", "one just above the ties"}))
def test_hard_inputs(solver, name, kernel):
    assert_promises(bigpca.PCA(6, svd_solver=solver).fit(HARD[name]), HARD[name])


@every_solver
def test_null_directions_have_no_variance_and_score_zero(solver):
    X = with_spectrum([3, 2, 1], 120, 300) + 1
    pca = bigpca.PCA(6, whiten=True, svd_solver=solver)
    np.testing.assert_allclose(pca.fit_transform(X).var(axis=0, ddof=1), [1, 1, 1, 0, 0, 0])
    assert not pca.explained_variance_[3:].any()


@every_solver
@pytest.mark.parametrize("n_components", [2, 0.5, None])
def test_every_value_the_same(solver, n_components):
    pca = bigpca.PCA(n_components, svd_solver=solver).fit(np.full((20, 300), 0.1))
    assert not pca.explained_variance_.any() and not pca.explained_variance_ratio_.any()
    np.testing.assert_array_equal(pca.components_ @ pca.components_.T, np.eye(pca.n_components_))


@every_solver
def test_overflow_and_bad_values_are_named(solver, kernel):
    X = decaying()
    with pytest.raises(ValueError, match="outside the range of float64"):
        bigpca.PCA(2, svd_solver=solver).fit(X * 1e160)
    for value, missing, found in (np.nan, "error", "NaN"), (np.inf, "error", "infinity"), (np.inf, "mean", "infinity"):
        X[-1, 270] = value
        with pytest.raises(ValueError, match=f"{found}.* row 89, column 270"):
            bigpca.PCA(2, svd_solver=solver, missing=missing).fit(X)


@pytest.mark.parametrize("shape", [(400, 21), (22, 400)])
def test_full_follows_a_spectrum_down_to_1e_minus_20(shape, kernel):
    X = with_spectrum(np.logspace(0, -20, 21), *shape)
    exact = reference(X)
    pca = bigpca.PCA(21, svd_solver="full").fit(X)
    np.testing.assert_allclose(pca.explained_variance_, exact.variances[:21], rtol=1e-5)
    np.testing.assert_allclose(np.abs(np.sum(pca.components_ * exact.axes[:21], axis=1)), 1, atol=1e-9)


def test_a_spike_does_not_swallow_the_small_terms_of_a_long_sum(jit_for_any_job):
    """In float32, each of the other rows would add less than half a digit to the spike's product."""
    X = np.random.default_rng(0).standard_normal((1500, 300), np.float32)
    X[0] *= 1e5
    for solver in "gram_eigh", "krylov":
        assert_promises(bigpca.PCA(1, svd_solver=solver).fit(X), X)


@pytest.mark.slow
@pytest.mark.parametrize("tail", [np.linspace(1, 0.5, 1030), np.ones(1030), np.linspace(1e-4, 0.5e-4, 1030)])
def test_a_large_float32_matrix_with_a_flat_spectrum(tail):
    X = with_spectrum([3, *tail], 1040, 1031).astype(np.float32)
    assert_promises(bigpca.PCA(60, svd_solver="covariance_eigh").fit(X), X)


@pytest.mark.slow
def test_103_by_207_400():
    X = np.random.default_rng(0).random((103, 207_400), np.float32) * np.linspace(1, 2, 103, dtype="f4")[:, None]
    pca = bigpca.PCA(5, memory_limit="500MB")
    scores, centred = pca.fit_transform(X), X - X.mean(axis=0, dtype=np.float64)
    values, vectors = np.linalg.eigh(centred @ centred.T)
    np.testing.assert_allclose(pca.explained_variance_, values[:-6:-1] / 102, rtol=1e-5)
    np.testing.assert_allclose(np.abs(scores[:, 0]), np.abs(vectors[:, -1]) * values[-1] ** 0.5, rtol=0, atol=1e-2)


@every_solver
@pytest.mark.parametrize("missing", ["drop", "mean"])
@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("form", ["dense", "jit", "sparse", "dask", "gpu"])
def test_missing_values_and_feature_weights(solver, missing, center, form, request):
    rng, X = np.random.default_rng(0), decaying(dtype="f4" if form == "jit" else "f8") + 100
    weights, factors, backend = rng.integers(1, 4, 90), rng.uniform(0.5, 2, 280), "cupy" if form == "gpu" else "auto"
    X[rng.random(X.shape) < 0.002] = X[:, [0, 50]] = np.nan
    given = X
    if form == "sparse":
        X[:, 100:] *= rng.random((90, 180)) < 0.1
        given = pytest.importorskip("scipy.sparse").csr_array(X)
    elif form == "dask":
        given = pytest.importorskip("dask.array").from_array(X, (40, 100))
    if fixture := {"jit": "jit_for_any_job", "sparse": "sparse_jit", "gpu": "cupy"}.get(form):
        request.getfixturevalue(fixture)
    options = {"missing": missing, "center": center, "scale": True, "feature_weights": factors, "backend": backend}
    pca = bigpca.PCA(5, svd_solver=solver, **options).fit(given, sample_weight=weights)

    rows, factors = np.delete(X, [0, 50], axis=1).astype(np.float64), np.delete(factors, [0, 50])
    is_missing = np.isnan(rows)
    kept = ~is_missing.any(axis=1) | (missing == "mean")
    rows = np.where(is_missing, weights @ np.nan_to_num(rows) / (weights @ ~is_missing), rows)[kept]
    scaled = reference(rows, sample_weight=weights[kept], center=center, scale=True).rows * factors
    exact = reference(scaled, sample_weight=weights[kept], center=False)
    tolerance = 1e-5 if form == "jit" else 1e-11
    np.testing.assert_allclose(pca.explained_variance_, exact.variances[:5], rtol=1e-4, atol=0)
    np.testing.assert_allclose(
        pca.explained_variance_, exact.variances[:5], atol=tolerance * exact.variances[0], rtol=0
    )
    np.testing.assert_allclose(np.abs(np.delete(pca.components_, [0, 50], axis=1)), np.abs(exact.axes[:5]), atol=1e-4)
    info = pca.fit_info_
    assert not pca.components_[:, [0, 50]].any() and info.columns_left_out == (0, 50)
    assert (pca.n_samples_, info.rows_dropped) == (kept.sum(), (~kept).sum())
    assert info.values_filled == is_missing[kept].sum()


@every_solver
def test_a_grid_keeps_its_land_mask_and_refuses_other_missing_values(solver):
    X = decaying().reshape(90, 14, 20)
    X[:, 0, :3] = np.nan
    pca = bigpca.PCA(3, svd_solver=solver).fit(bigpca.scan(X))
    np.testing.assert_allclose(pca.explained_variance_, reference(X.reshape(90, -1)[:, 3:]).variances[:3])
    X[7, 5, 5] = np.nan
    with pytest.raises(ValueError, match="row 7, column 105"):
        pca.fit(bigpca.scan(X))


@every_solver
def test_mle(solver):
    X = with_spectrum([9, 5, 4], 300, 10)
    assert bigpca.PCA("mle", svd_solver=solver).fit(X).n_components_ == 3


@pytest.mark.parametrize("solver", ["gram_eigh", "krylov"])
def test_a_fit_without_a_summary_saves_and_loads_but_cannot_go_on(solver, tmp_path):
    X = decaying()
    pca = bigpca.PCA(3, svd_solver=solver).fit(X)
    pca.save(tmp_path / "model.npz")
    loaded = bigpca.load(tmp_path / "model.npz")
    assert pca.summary_ is None and loaded.summary_ is None and loaded.fit_info_ == pca.fit_info_
    np.testing.assert_array_equal(loaded.transform(X), pca.transform(X))
    assert loaded.score(X) == pca.score(X)
    for call in lambda: loaded.partial_fit(X), lambda: bigpca.PCA(3).fit([tmp_path / "model.npz"]):
        with pytest.raises(ValueError, match=f"{solver} solver keeps no summary"):
            call()


@every_solver
def test_what_is_read_only_once_is_refused(solver):
    X, pca = gaussian(50), bigpca.PCA(2, svd_solver=solver)
    for call in lambda: pca.partial_fit(X), lambda: pca.fit(bigpca.summarize(X)):
        with pytest.raises(ValueError, match=f"svd_solver='{solver}' reads all the rows more than once"):
            call()
    with pytest.raises(MemoryError, match="An iterator can be read only once"):
        pca.set_params(memory_limit="1MB").fit(iter([gaussian()] * 9))


@every_solver
@both_types
@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize("loudness", [1e3, 1e5, 1e8])
def test_the_noise_beside_a_loud_column(solver, dtype, k, loudness, kernel):
    X = (decaying() * np.where(np.arange(280) == 17, loudness, 1)).astype(dtype)
    pca = bigpca.PCA(k, svd_solver=solver).fit(X)
    expected = reference(X).variances[k:90].mean()
    assert pca.noise_variance_ == pytest.approx(expected, rel=1e-3 if dtype == "float32" else 1e-6)


@pytest.mark.parametrize("solver", ["gram_eigh", "krylov"])
@pytest.mark.parametrize("missing", ["drop", "mean"])
def test_the_noise_is_measured_around_missing_values(solver, missing):
    X = decaying() * np.r_[1e8, np.ones(279)]
    X[3, 5] = X[:, 9] = np.nan
    rows = np.delete(X, 9, axis=1)
    rows[3, 5] = np.nanmean(rows[:, 5])
    rows = np.delete(rows, [3] if missing == "drop" else [], axis=0)
    pca = bigpca.PCA(2, svd_solver=solver, missing=missing).fit(X)
    assert pca.noise_variance_ == pytest.approx(reference(rows).variances[2 : len(rows)].mean(), rel=1e-6)


@pytest.mark.parametrize("solver", ["covariance_eigh", "gram_eigh", "krylov"])
@pytest.mark.parametrize("seed", range(4))
def test_there_is_no_noise_past_the_rank(solver, seed):
    X = np.random.default_rng(seed).standard_normal((30, 7)) * [1e8, 1, 1, 1, 1, 1, 0]
    for rows, k in (X, 6), (X[:5], 4), (with_spectrum([3, 2, 1], 30, 7, seed), 3):
        assert bigpca.PCA(k, svd_solver=solver).fit(rows).noise_variance_ == 0
