"""The scikit-learn contract."""

import pickle

import numpy as np
import pytest
from sklearn import decomposition
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import bigpca
from tests.reference import assert_promises, gaussian

X = gaussian(500) + 3
RANK_DEFICIENT = "Its data is rank-deficient, so the last components are arbitrary. It passes with n_components=2."


@estimator_checks.parametrize_with_checks(
    [bigpca.PCA(), bigpca.PCA(2), bigpca.PCA(0.9, whiten=True, scale=True)],
    expected_failed_checks=lambda pca: (
        {}
        if pca.n_components
        else {f"check_sample_weight_equivalence_on_{kind}_data": RANK_DEFICIENT for kind in ("dense", "sparse")}
    ),
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")  # the checks mix arrays and frames
@pytest.mark.parametrize(
    ("check", "library"),
    [
        ("check_dataframe_column_names_consistency", "pandas"),
        ("check_get_feature_names_out_error", "numpy"),
        ("check_transformer_get_feature_names_out", "numpy"),
        ("check_transformer_get_feature_names_out_pandas", "pandas"),
        ("check_set_output_transform", "numpy"),
        ("check_set_output_transform_pandas", "pandas"),
        ("check_global_output_transform_pandas", "pandas"),
        ("check_set_output_transform_polars", "polars"),
        ("check_global_set_output_transform_polars", "polars"),
    ],
)
def test_name_and_output_checks(check, library):
    pytest.importorskip(library)
    getattr(estimator_checks, check)("PCA", bigpca.PCA(2))


@pytest.mark.parametrize("n_components", [None, 3, 0.8])
@pytest.mark.parametrize("whiten", [False, True])
def test_agrees_with_scikit_learn(n_components, whiten):
    ours = bigpca.PCA(n_components, whiten=whiten).fit(X)
    theirs = decomposition.PCA(n_components, whiten=whiten, svd_solver="full").fit(X)
    for name in [name for name in vars(theirs) if name.endswith("_")]:
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-11, err_msg=name)
    scores = theirs.transform(X)
    np.testing.assert_allclose(ours.transform(X), scores, atol=1e-11)
    np.testing.assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-11)
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())


def test_grid_search_over_a_pipeline():
    flowers, species = load_iris(return_X_y=True)
    ours, theirs = (
        GridSearchCV(make_pipeline(pca, LogisticRegression(max_iter=500)), {"pca__n_components": [1, 3]}, cv=3)
        .fit(flowers, species)
        .cv_results_["mean_test_score"]
        for pca in (bigpca.PCA(), decomposition.PCA())
    )
    np.testing.assert_allclose(ours, theirs)


def test_set_output_keeps_the_index_and_serves_files(tmp_path):
    frame = pytest.importorskip("pandas").DataFrame(X, index=np.arange(500) + 7)
    np.save(tmp_path / "rows.npy", X)
    pca = bigpca.PCA(2).set_output(transform="pandas")
    assert pca.fit_transform(frame).index.equals(frame.index)
    for data in (tmp_path / "rows.npy", str(tmp_path / "rows.npy"), iter([X])):
        assert list(pca.transform(data).columns) == ["pca0", "pca1"]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_set_output_computes_lazy_scores(library):
    frames, lazy = pytest.importorskip(library), pytest.importorskip("dask.array").from_array(X, (200, -1))
    pca = bigpca.PCA(2).set_output(transform=library)
    scores = pca.fit_transform(lazy)
    assert isinstance(scores, frames.DataFrame)
    assert list(scores.columns) == ["pca0", "pca1"]
    np.testing.assert_allclose(scores.to_numpy(), (X - X.mean(0)) @ pca.components_.T, atol=1e-9)


def test_pickle_in_the_middle_of_partial_fit():
    pca = pickle.loads(pickle.dumps(bigpca.PCA(3).partial_fit(X[:2])))
    assert_promises(pca.partial_fit(X[2:]), X)


def test_fit_forgets_earlier_rows_and_names():
    frame = pytest.importorskip("pandas").DataFrame(X[:, :3], columns=list("abc"))
    pca = bigpca.PCA(2).fit(frame).fit(X)
    assert_promises(pca, X)
    assert not hasattr(pca, "feature_names_in_")


def test_an_option_set_after_the_fit_is_checked():
    pca = bigpca.PCA().fit(rows := np.eye(3)).set_params(n_jobs=0)
    with pytest.raises(ValueError, match="n_jobs"):
        pca.transform(rows)


def test_unfitted():
    pca = clone(bigpca.PCA(2).fit(X))
    assert not hasattr(pca, "components_")
    with pytest.raises(NotFittedError):
        pca.transform(X)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("n_components", value) for value in (-1, 1.0, 2.5, True, "all")],
        *[("memory_limit", value) for value in (0, -5, "lots", "2 apples")],
        ("whiten", "yes"),
        ("missing", "ignore"),
        ("svd_solver", "magic"),
        ("precision", "float8"),
        ("backend", "abacus"),
        ("n_jobs", 0),
        ("n_jobs", 1.5),
        ("random_state", "seed"),
    ],
)
def test_bad_option_is_named(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        bigpca.PCA(**{name: value}).fit(X)


@pytest.mark.parametrize(
    "options",
    [
        {"svd_solver": "randomized", "random_state": np.random.RandomState(0)},
        {"svd_solver": "arpack", "n_components": np.int32(2), "n_jobs": -2},
        {"n_components": np.float32(0.7), "memory_limit": "1.5 GiB", "whiten": np.True_},
        {"memory_limit": 1e9, "n_jobs": -1},
    ],
)
def test_options_as_people_write_them(options, tmp_path):
    bigpca.PCA(**options).fit(X).save(tmp_path / "model.npz")
    assert_promises(bigpca.load(tmp_path / "model.npz"), X)


@pytest.mark.parametrize(
    "name",
    ["components_", "loadings_", "explained_variance_", "explained_variance_ratio_", "singular_values_", "mean_"],
)
def test_a_change_to_a_fitted_array_is_refused(name):
    pca = bigpca.PCA(2).fit(X)
    with pytest.raises(ValueError, match="read-only"):
        getattr(pca, name)[0] *= -1
    with pytest.raises(AttributeError):
        setattr(pca, name, -getattr(pca, name))


def test_missing_set_to_error_after_the_fit_stops_the_filling(tmp_path):
    rows = np.r_[X, [[np.nan, *X[0, 1:]]]]
    pca = bigpca.PCA(2, missing="mean").fit(rows)
    filled = pca.transform(rows)
    pca.set_params(missing="error").save(tmp_path / "model.npz")
    for strict in pca, bigpca.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(pca)), pca.rotated():
        for method in strict.transform, strict.reconstruction_error, strict.score:
            with pytest.raises(ValueError, match="missing value"):
                method(rows)
        assert strict.summary_.missing == "mean"
    np.testing.assert_array_equal(pca.set_params(missing="mean").transform(rows), filled)
    np.testing.assert_allclose(bigpca.PCA(2).fit(pca.summary_).transform(rows), filled, atol=1e-12)


def test_fit_transform_refuses_a_scanned_iterator_before_reading_it():
    blocks = iter([X, X])
    with pytest.raises(TypeError, match="reads its rows twice"):
        bigpca.PCA().fit_transform(bigpca.scan(blocks))
    assert len(list(blocks)) == 2


@pytest.mark.parametrize("solver", ["covariance_eigh", "gram_eigh", "krylov", "full"])
def test_no_components(solver, kernel, tmp_path):
    bigpca.PCA(0, svd_solver=solver).fit(X).save(tmp_path / "model.npz")
    ours, theirs = bigpca.load(tmp_path / "model.npz"), decomposition.PCA(0, svd_solver="full").fit(X)
    for name in [name for name in vars(theirs) if name.endswith("_")]:
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-11, err_msg=name)
    assert ours.transform(X).shape == ours.transform(iter([X])).shape == (500, 0)
    np.testing.assert_allclose(ours.score_samples(X), theirs.score_samples(X))
    np.testing.assert_allclose(ours.reconstruction_error(X), ((X - X.mean(0)) ** 2).sum(1))
