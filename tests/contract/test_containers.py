"""Every container gives back what was put in: values, types, weights, missing values, and the order of rows."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from tests.contract.missing import assert_fit_and_transform, awkward
from tests.reference import assert_promises, assert_scores, decaying, gaussian, reference

X = gaussian(1003, 7) * np.arange(1, 8) + 5
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(X)) * 0.7

TYPES = {
    "bool": X > 5,
    "int8": (20 * X).clip(-128, 127).astype(np.int8),
    "uint8": (20 * X).clip(0, 255).astype(np.uint8),
    "int16": (2e3 * X).clip(-32768, 32767).astype(np.int16),
    "int64": np.round(20 * X).astype(np.int64) - 2**60,
    "uint64": np.iinfo(np.uint64).max - np.round(20 * X + 2000).astype(np.uint64),
    "float16": (2e3 * X).clip(-65000, 65000).astype(np.float16),
    "float32": (X + 1e4).astype(np.float32),
    "float64": X + 1e8,
}
"""Values that would change if they passed through any other type."""


@pytest.mark.parametrize("dtype", TYPES)
def test_values_and_types(container, dtype):
    rows = TYPES[dtype]
    pca = container.pca(3).fit(container(rows))
    assert_scores(container.transform(pca, rows), pca, assert_promises(pca, rows))


def test_weights_stay_with_their_rows(container):
    rows, weights = X.copy(), WEIGHTS.copy()
    rows[:400], weights[:400] = 1e12, 0
    assert_promises(container.pca().fit(container(rows), sample_weight=weights), rows, sample_weight=weights)


def test_batches_and_summaries(container):
    pca = container.pca(5).fit(container.summarize(X[:500], sample_weight=WEIGHTS[:500]))
    for batch in slice(0), slice(500, 501), slice(501, None):
        pca.partial_fit(container(X[batch]), sample_weight=WEIGHTS[batch])
    assert_promises(pca, X, sample_weight=WEIGHTS)


@pytest.mark.parametrize(("missing", "dtype", "mean"), [("drop", np.float32, 1e4), ("mean", np.float64, 1e8)])
def test_missing_values(container, missing, dtype, mean):
    assert_fit_and_transform(container, awkward(dtype, mean), missing)


@pytest.mark.parametrize(("value", "word", "missing"), [(np.nan, "NaN", "error"), (-np.inf, "infinity", "mean")])
def test_a_bad_value_is_located(container, value, word, missing):
    """The last row is row 200 of the last of `uneven_blocks`, and row 333 of the last third."""
    pca, rows = container.pca(2, missing=missing).fit(container(X)), X.copy()
    rows[-1, 4] = value
    where = rf"{word}.*(row 1002|part12\.\w+, row 200|chunk 4, row 200|chunk 2, row 333), column '?[a-z\[]*4"
    with pytest.raises(ValueError, match=where):
        pca.fit(container(rows))
    with pytest.raises(ValueError, match=where):
        container.transform(pca, rows)


def test_every_result_keeps_the_order_of_rows(container, tmp_path):
    pca = container.pca(3).fit(container(X))
    centred, to_numpy = X - X.mean(axis=0), container.entry.to_numpy
    scores = centred @ pca.components_.T
    rebuilt = scores @ pca.components_
    errors = ((centred - rebuilt) ** 2).sum(axis=1)

    pca.transform_to(container(X), tmp_path / "scores.npy")
    np.testing.assert_allclose(np.load(tmp_path / "scores.npy"), scores, rtol=0, atol=1e-11)
    np.testing.assert_allclose(to_numpy(pca.inverse_transform(container(scores))), rebuilt + pca.mean_, atol=1e-11)
    np.testing.assert_allclose(to_numpy(pca.reconstruction_error(container(X))), errors, rtol=1e-9)
    density = multivariate_normal(X.mean(axis=0), pca.get_covariance())
    assert pca.score(container(X)) == pytest.approx(density.logpdf(X).mean(), rel=1e-10)


def test_fit_transform_is_fit_then_transform(container):
    rows, pca = TYPES["float32"], container.pca(3, whiten=True)
    if not container.entry.repeatable:
        with pytest.raises(TypeError, match="twice"):
            pca.fit_transform(container(rows))
        return
    scores = container.entry.to_numpy(pca.fit_transform(container(rows)))
    np.testing.assert_array_equal(scores, container.transform(pca.fit(container(rows)), rows))


@pytest.mark.parametrize(
    ("solver", "shape", "dtype"),
    [("gram_eigh", (40, 90), "float32"), ("krylov", (70, 60), "float64"), ("full", (200, 7), "float32")],
)
def test_solvers_that_read_again(container, solver, shape, dtype):
    rows, weights = decaying(*shape, dtype), WEIGHTS[: shape[0]]
    pca = container.pca(4, svd_solver=solver, scale=True).fit(container(rows), sample_weight=weights)
    assert pca.fit_info_.solver == solver
    assert_promises(pca, rows, sample_weight=weights)


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["gram_eigh", "krylov"])
def test_the_pass_that_measures_the_noise(container, solver):
    rows, weights = decaying(40, 60) * np.r_[1e8, np.ones(59)], np.random.default_rng(0).integers(1, 4, 40)
    pca = container.pca(2, svd_solver=solver).fit(container(rows), sample_weight=weights)
    expected = reference(rows, sample_weight=weights).variances[2:40].mean()
    assert pca.noise_variance_ == pytest.approx(expected, rel=1e-6)


@pytest.mark.slow
def test_very_wide_data_needs_no_square_of_its_width(container):
    rows = np.random.default_rng(0).random((13, 20_740), np.float32)
    pca = container.pca(3, memory_limit="500MB").fit(container(rows))
    assert pca.fit_info_.solver == "gram_eigh"
    assert_promises(pca, rows)


def test_smallest_shapes_and_a_wrong_width(container):
    column = X[:, :1]
    pca = container.pca().fit(container(column))
    assert_scores(container.transform(pca, column), pca, assert_promises(pca, column))
    assert container.transform(pca, column[:0]).shape == (0, 1)
    with pytest.raises(ValueError, match=r"0 sample|no rows"):
        pca.fit(container(column[:0]))

    pca.fit(container(X[:2]))
    for call in lambda rows: container.transform(pca, rows), lambda rows: pca.partial_fit(container(rows)):
        with pytest.raises(ValueError, match=r"has 6 features|seen at fit time|has no column"):
            call(X[:, :6])


def test_complex_values_are_refused(container):
    with pytest.raises(ValueError, match="Complex"):
        container.pca().fit(container(X + 1j))
