"""What each step makes of rows, on every path."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import bigpca
from bigpca.steps import Binomial, Keep, Log1p, Standardize, Total, Unit, Variable
from tests.steps import formulas
from tests.steps.formulas import assert_fits, counts, genotypes

SINGLE_CELL = [Total(100), Log1p(), Variable(12), Standardize(3)]
CASES = {
    "unit": ([Unit()], formulas.unit),
    "total": ([Total(10)], lambda X: formulas.total(X, 10)),
    "log1p": ([Log1p()], np.log1p),
    "keep": ([Unit(), Keep([9, 0, 3, 30])], lambda X: formulas.unit(X)[:, [9, 0, 3, 30]]),
    "standardize": ([Standardize()], formulas.standardize),
    "by-column": (
        [Log1p(), Keep(range(30, 2, -2)), Standardize(2), Keep([0, 2, 4, 5])],
        lambda X: formulas.standardize(np.log1p(X[:, [30, 26, 22, 20]]), 2),
    ),
    "then-unit": ([Standardize(2), Unit()], lambda X: formulas.unit(formulas.standardize(X, 2))),
    "single-cell": (SINGLE_CELL, formulas.single_cell),
}
SOLVERS = ["covariance_eigh", "gram_eigh", "krylov", "full"]


@pytest.mark.parametrize("wrap", [np.asarray, csr_array])
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("case", CASES)
def test_steps_with_every_solver(case, solver, wrap):
    (steps, formula), X = CASES[case], wrap(counts())
    pca = bigpca.PCA(3, steps=steps, svd_solver=solver).fit(X)
    assert_fits(pca, pca.transform(X), formula(counts()))
    assert pca.n_features_in_ == 40
    assert not (wrap(counts()) != X).sum()


def check_single_cell(harness, dtype, **options):
    X = counts(dtype=dtype)
    steps = SINGLE_CELL if harness.entry.repeatable else bigpca.PCA(steps=SINGLE_CELL).fit(X).steps_
    pca = harness.pca(3, steps=steps, **options).fit(harness(X))
    assert_fits(pca, harness.transform(pca, X), formulas.single_cell(X))
    assert pca.components_.dtype == (np.float32 if dtype == np.float32 else np.float64)


@pytest.mark.parametrize("dtype", [np.float32, np.uint16])
def test_every_arithmetic_path(arithmetic, dtype):
    check_single_cell(arithmetic, dtype)


@pytest.mark.slow
@pytest.mark.parametrize("solver", SOLVERS[:2])
def test_every_container(container, solver):
    check_single_cell(container, np.float64, svd_solver=solver)


@pytest.mark.parametrize("solver", SOLVERS[:3])
def test_genotypes(arithmetic, solver):
    X = genotypes()
    steps = [Binomial()] if arithmetic.entry.repeatable else bigpca.PCA(steps=[Binomial()]).fit(X).steps_
    pca = arithmetic.pca(3, steps=steps, svd_solver=solver).fit(arithmetic(X))
    assert_fits(pca, arithmetic.transform(pca, X), formulas.binomial(X))


@pytest.mark.parametrize("solver", SOLVERS[:2])
def test_chosen_columns_are_read_in_several_spans(arithmetic, solver, monkeypatch):
    monkeypatch.setattr("bigpca.io.views.scattered_columns.SPAN_VALUES", 1000)
    X, kept = counts(), [39, 0, 17, 18, 3]
    pca = arithmetic.pca(3, steps=[Log1p(), Keep(kept)], svd_solver=solver).fit(arithmetic(X))
    assert_fits(pca, arithmetic.transform(pca, X), np.log1p(X[:, kept]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", "CF")
def test_genotypes_in_native_code(order, dtype, monkeypatch):
    monkeypatch.setattr("bigpca.steps.binomial.NATIVE_FROM", 0)
    X = genotypes().astype(dtype, order)
    pca = bigpca.PCA(3, steps=[Binomial()]).fit(X)
    assert_fits(pca, pca.transform(X), formulas.binomial(genotypes()))
    for value in (-1e-9, 2.001, np.inf):
        X[60, 299] = value
        with pytest.raises(ValueError, match=r"no genotype .* in row 60, column 299"):
            pca.transform(X)


def test_a_variant_with_no_calls_counts_for_nothing():
    X = genotypes()
    pca = bigpca.PCA(3, steps=[Binomial()]).fit(np.column_stack([X, np.full(len(X), np.nan)]))
    np.testing.assert_allclose(pca.components_[:, :-1], bigpca.PCA(3).fit(formulas.binomial(X)).components_, atol=1e-11)
    assert not pca.components_[:, -1].any()


@pytest.mark.parametrize("wrap", [np.asarray, csr_array])
@pytest.mark.parametrize("center", [True, False])
def test_weights_and_centring(wrap, center):
    X, weights = counts(), np.arange(120) % 4
    pca = bigpca.PCA(3, steps=[Standardize(2)], center=center).fit(wrap(X), sample_weight=weights)
    repeated = np.repeat(X, weights, axis=0)
    prepared = formulas.over(X - repeated.mean(axis=0), repeated.std(axis=0, ddof=1)).clip(-2, 2)
    assert_fits(pca, pca.transform(wrap(X)), prepared, weights)
    assert_fits(later := bigpca.PCA(3, center=False).fit(pca.summary_), later.transform(X), prepared, weights)


def test_sparse_rows_stay_sparse_and_learning_takes_one_pass():
    X = csr_array(counts(300, 200) * (np.random.default_rng(0).random((300, 200)) < 0.2))
    info = bigpca.PCA(3, steps=SINGLE_CELL).fit(X).fit_info_
    assert info.kernel.endswith("sparse")
    assert info.passes == 2


def test_repeated_and_unsorted_sparse_entries_are_summed_first():
    X = csr_array(counts())
    order = np.concatenate([np.tile(np.arange(a, b)[::-1], 2) for a, b in zip(X.indptr, X.indptr[1:], strict=False)])
    halves = csr_array((X.data[order] / 2, X.indices[order], 2 * X.indptr), X.shape)
    pca = bigpca.PCA(3, steps=SINGLE_CELL).fit(halves)
    assert_fits(pca, pca.transform(halves), formulas.single_cell(counts()))


def test_many_runs_and_partitions_give_the_same_bits_on_any_threads(monkeypatch):
    monkeypatch.setattr("bigpca.steps.table.RUN_BYTES", 2**12)
    X = counts(60_000, dtype=np.float64)
    one, two = (bigpca.PCA(3, steps=SINGLE_CELL, n_jobs=n_jobs).fit(X) for n_jobs in (1, 2))
    np.testing.assert_array_equal(one.components_, two.components_)
    assert_fits(two, two.transform(X), formulas.single_cell(X))


@pytest.mark.parametrize("wrap", [np.asarray, csr_array])
def test_missing_values_are_passed_over(wrap):
    X = np.where(np.random.default_rng(0).random((120, 40)) < 0.02, np.nan, counts())
    prepared = formulas.standardize(formulas.unit(np.log1p(formulas.total(X, 100))), 2)
    pca = bigpca.PCA(3, steps=[Total(100), Log1p(), Unit(), Standardize(2)], missing="mean").fit(wrap(X))
    assert_fits(pca, pca.transform(wrap(X)), np.where(np.isnan(X), np.nanmean(prepared, axis=0), prepared))


@pytest.mark.parametrize("size", [1e-30, 1e30])
def test_unit_takes_float32_rows_of_any_length(size):
    X = (counts() * size).astype(np.float32)
    pca = bigpca.PCA(3, steps=[Unit()]).fit(X)
    assert_fits(pca, pca.transform(X), formulas.unit(counts()))


@pytest.mark.parametrize("wrap", [np.asarray, csr_array])
def test_a_large_mean_costs_float32_no_digits(wrap):
    X = (counts() + 1e6).astype(np.float32)
    pca = bigpca.PCA(3, steps=[Standardize()]).fit(wrap(X))
    assert_fits(pca, pca.transform(wrap(X)), formulas.standardize(X.astype(np.float64)))


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([Log1p(), Standardize(), Keep([3, 1, 20])], lambda X: X[:, [3, 1, 20]]),
        ([Total(100), Keep([3, 1, 20]), Log1p(), Standardize()], lambda X: formulas.total(X, 100)[:, [3, 1, 20]]),
        ([Log1p(), Unit()], lambda X: formulas.unit(np.log1p(X))),
        ([Binomial()], lambda X: X),
    ],
)
def test_inverse_transform_goes_back_to_the_last_step_that_cannot_be_undone(steps, expected, tmp_path):
    X = counts().clip(0, 2)
    pca = bigpca.PCA(steps=steps).fit(X)
    np.testing.assert_allclose(pca.inverse_transform(pca.transform(X)), expected(X), atol=1e-10)
    pca.transform_to(csr_array(X), tmp_path / "rebuilt.npy", reconstruct=True)
    np.testing.assert_allclose(np.load(tmp_path / "rebuilt.npy"), expected(X), atol=1e-10)


def test_linear_steps_fold_into_one_matrix():
    X = genotypes(missing=0)
    pca = bigpca.PCA(3, whiten=True, steps=[Binomial(), Keep(range(50, 0, -1)), Standardize(), Keep("3:20")]).fit(X)
    W, b = pca.as_affine()
    np.testing.assert_allclose(X @ W + b, pca.transform(X), atol=1e-12)
    with pytest.raises(ValueError, match="standardize=3 is not linear"):
        bigpca.PCA(3, steps=[Standardize(3)]).fit(X).as_affine()


@pytest.mark.parametrize("method", ["hotelling_t2", "reconstruction_error", "score_samples", "score"])
def test_statistics_are_those_of_the_prepared_rows(method):
    X, prepared = csr_array(counts()), formulas.single_cell(counts())
    ours, plain = bigpca.PCA(3, steps=SINGLE_CELL).fit(X), bigpca.PCA(3).fit(prepared)
    np.testing.assert_allclose(getattr(ours, method)(X), getattr(plain, method)(prepared), rtol=1e-9)


def test_no_rows_and_one_row():
    pca = bigpca.PCA(3, steps=SINGLE_CELL).fit(X := counts())
    assert pca.transform(X[:0]).shape == (0, 3)
    np.testing.assert_allclose(pca.transform(csr_array(X[7:8])), pca.transform(X)[7:8])


@pytest.mark.parametrize(
    ("step", "value", "found"),
    [
        (Log1p(), -0.5, r"a negative count \(-0.5\)"),
        (Total(1), -3, r"a negative count \(-3\)"),
        (Binomial(), -9, r"no genotype \(-9\)"),
        *((step, np.inf, "an infinity") for step in (Unit(), Total(1), Log1p(), Standardize(2))),
        *((step, np.nan, "a missing value") for step in (Unit(), Total(1), Log1p(), Standardize(2))),
    ],
)
@pytest.mark.parametrize("wrap", [np.asarray, csr_array])
def test_bad_values_are_placed(step, value, found, wrap):
    X = counts().clip(0, 2)
    pca = bigpca.PCA(3, steps=[step]).fit(X)
    X[101, 17] = value
    for call in (pca.fit, pca.transform):
        with pytest.raises(ValueError, match=f"{found}.* in row 101, column 17"):
            call(wrap(X))


def test_a_bad_value_is_placed_on_every_path(arithmetic):
    X = counts()
    X[101, 17] = -1
    with pytest.raises(ValueError, match=r"negative count \(-1\) in row 101, column 17"):
        arithmetic.pca(3, steps=[Log1p()]).fit(arithmetic(X))


def test_variable_refuses_raw_counts():
    with pytest.raises(ValueError, match="log1p before it"):
        bigpca.PCA(3, steps=[Variable(5)]).fit(1000 * counts())
