"""Steps in saved files, in fits that are made in parts, in scikit-learn and on the command line."""

import pickle

import numpy as np
import pytest
from scipy.sparse import csr_array, save_npz
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import bigpca
from bigpca.steps import Anomalies, Keep, Log1p, Standardize, Total, Unit, Variable
from tests.commands import fails, succeeds
from tests.steps.formulas import assert_fits, counts, single_cell

X, STEPS = counts(), [Total(100), Log1p(), Variable(12), Standardize(3)]
FLAGS = ["--step=total=100", "--step=log1p", "--step=variable=12", "--step=standardize=3"]


@pytest.fixture
def raw(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_npz("raw.npz", csr_array(X))
    return "raw.npz"


def assert_right(pca):
    assert_fits(pca, pca.transform(X), single_cell(X))


@pytest.mark.parametrize("solver", ["covariance_eigh", "gram_eigh"])
def test_saved_and_pickled_models_take_raw_rows(solver, tmp_path):
    pca = bigpca.PCA(3, steps=STEPS, svd_solver=solver).fit(csr_array(X))
    pca.save(tmp_path / "model.npz")
    for copy in (bigpca.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(pca))):
        assert_right(copy)
        assert copy.steps == STEPS and copy.n_features_in_ == 40
        assert str(copy.steps_) == "total=100, log1p, variable=12, standardize=3"
    with pytest.raises(ValueError, match="X has 12 features, but PCA is expecting 40"):
        pca.transform(X[:, :12])


@pytest.mark.parametrize("name", ["step_2_kept", "step_3_mean"])
def test_damaged_steps_are_refused(name, tmp_path):
    bigpca.PCA(3, steps=STEPS).fit(X).save(path := tmp_path / "model.npz")
    with np.load(path) as file:
        arrays = dict(file)
    np.savez(path, **arrays | {name: arrays[name][1:]})
    with pytest.raises(ValueError, match="damaged: its step"):
        bigpca.load(path)


def test_raw_columns_are_matched_by_name(tmp_path):
    rows = pytest.importorskip("pandas").DataFrame(X, columns=[f"g{index}" for index in range(40)])
    pca = bigpca.PCA(3, steps=STEPS).fit(rows)
    rows.iloc[:, ::-1].to_csv(tmp_path / "rows.csv", index=False)
    np.testing.assert_allclose(pca.transform(tmp_path / "rows.csv"), pca.transform(rows), atol=1e-12)
    assert list(pca.feature_names_in_) == list(rows.columns)
    assert list(pca.table("loadings").index) == list(rows.columns[pca.steps_.kept])


def test_keep_takes_masks():
    cells = pytest.importorskip("anndata").AnnData(X)
    cells.var["chosen"] = np.arange(40) % 7 == 0
    for columns in ("chosen", cells.var["chosen"], cells.var["chosen"].values):
        assert list(bigpca.PCA(2, steps=[Unit(), Keep(columns)]).fit(cells).steps_.kept) == [0, 7, 14, 21, 28, 35]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_parts_add_up_under_learnt_steps(dtype):
    learnt, parts = bigpca.PCA(steps=STEPS).fit(X).steps_, [csr_array(X[:70], dtype=dtype), X[70:].astype(dtype)]
    summaries = [pickle.loads(pickle.dumps(bigpca.summarize(part, steps=learnt))) for part in parts]
    assert_right(bigpca.PCA(3).fit(sum(summaries)))
    assert_right(bigpca.PCA(3).fit([summaries[1], parts[0]]))
    assert_right(bigpca.PCA(3, steps=learnt).fit(iter(parts)))
    for first, second in (parts, parts[::-1]):
        assert_right(bigpca.PCA(3, steps=learnt).partial_fit(first).partial_fit(second))


def test_partial_fit_keeps_what_a_fit_learnt():
    pca = bigpca.PCA(3, steps=[Standardize()]).fit(X[:60]).partial_fit(X[60:])
    deviations = X[:60].std(axis=0, ddof=1)
    assert_fits(pca, pca.transform(X), (X - X[:60].mean(axis=0)) / np.where(deviations > 0, deviations, 1))
    with pytest.raises(ValueError, match="steps are log1p in the options, but standardize in PCA"):
        pca.set_params(steps=[Log1p()]).partial_fit(X)


def test_steps_that_do_not_learn_need_no_second_reading():
    for pca in (
        bigpca.PCA(3, steps=[Log1p()]).partial_fit(X[:50]).partial_fit(X[50:]),
        bigpca.PCA(3, steps=[Log1p()]).fit(iter([X[:50], X[50:]])),
        bigpca.PCA(3).fit([bigpca.summarize(part, steps=[Log1p()]) for part in (X[:50], X[50:])]),
    ):
        assert_fits(pca, pca.transform(X), np.log1p(X))


def test_learning_is_refused_where_it_would_not_see_every_row():
    with pytest.raises(ValueError, match=r"variable learns .* an iterator can be read only once"):
        bigpca.PCA(3, steps=STEPS).fit(iter([X]))
    with pytest.raises(ValueError, match="each batch of partial_fit"):
        bigpca.PCA(3, steps=STEPS).partial_fit(X)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ([Log1p()], None, "steps are none in the new summary, but log1p in"),
        ([Total(1)], [Total(2)], "steps are total=2 in the new summary, but total=1 in"),
        ([Standardize()], [Standardize()], "learnt from other rows"),
    ],
)
def test_summaries_with_different_steps_do_not_merge(first, second, message):
    with pytest.raises(ValueError, match=message):
        bigpca.summarize(X[:60], steps=first) + bigpca.summarize(X[60:], steps=second)


def test_steps_cannot_be_applied_to_a_summary():
    with pytest.raises(ValueError, match="steps are log1p in the options, but none in the summary"):
        bigpca.PCA(3, steps=[Log1p()]).fit(bigpca.summarize(X))


def test_clone_and_grid_search():
    pca = bigpca.PCA(3, steps=STEPS).fit(X[:50])
    assert_right(clone(pca).fit(X))
    np.testing.assert_array_equal(clone(bigpca.PCA(3, steps=pca.steps_)).fit(X).steps_.kept, pca.steps_.kept)
    grid = {"pca__steps": [[Keep([5, 6, 7]), Unit()], STEPS]}
    search = GridSearchCV(make_pipeline(bigpca.PCA(2), LogisticRegression()), grid, cv=2, error_score="raise")
    assert search.fit(X, np.arange(120) % 3).best_params_ == {"pca__steps": STEPS}


def test_command_line_shards_and_checkpoints(raw):
    for _ in range(2):
        succeeds("fit", raw, "-k", 3, *FLAGS, "--checkpoint", "kept", "-o", "model.npz")
        succeeds("transform", "model.npz", raw, "-o", "scores.npy")
        assert_fits(bigpca.load("model.npz"), np.load("scores.npy"), single_cell(X))
    assert "its steps was total=100, log1p" in fails("fit", raw, "-k", 3, *FLAGS[:2], "--checkpoint", "kept")
    assert "from each shard" in fails("summarize", raw, *FLAGS, "--shard", "0/2", "-o", "part0.npz")
    for number in range(2):
        succeeds("summarize", raw, "--steps-from", "model.npz", "--shard", f"{number}/2", "-o", f"part{number}.npz")
    assert_right(bigpca.PCA(3).fit("part*.npz"))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [Total(0)], "total of Total must be a positive number, but is 0"),
        (lambda: ["standardize=ten"], "clip of Standardize must be a positive number, but is 'ten'"),
        (lambda: [Variable(2.5)], "whole number"),
        (lambda: [Keep([])], "at least one column"),
        (lambda: [Keep([40])], "none at position 40"),
        (lambda: [Anomalies([1, 2])], "name of a label"),
        (lambda: [Anomalies("batch")], "no column 'batch'"),
        (lambda: iter([Log1p()]), "must be a list such as"),
        (lambda: [Log1p], "must be a list such as"),
        *((lambda text=text: [text], "is not a step. The steps are") for text in ("log", "log1p=2", "total", "keep=")),
        (lambda: [Keep([0, 1])], "n_components=3 must be at most"),
    ],
)
def test_bad_steps_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        bigpca.PCA(3, steps=make()).fit(X)


def test_a_mask_must_fit_the_input_of_keep():
    with pytest.raises(ValueError, match="mask has 30 values, but the input of the step keep has 40"):
        bigpca.PCA(2, steps=[Keep(np.arange(30) % 2 == 0)]).fit(X)


def test_a_loaded_model_keeps_the_steps_that_it_was_given(tmp_path):
    learnt = bigpca.PCA(steps=[Keep(np.arange(40) < 30), *STEPS]).fit(X).steps_
    bigpca.PCA(3, steps=learnt).fit(X[:50]).save(tmp_path / "a.npz")
    assert bigpca.load(tmp_path / "a.npz").fit(X[50:]).steps_.digest == learnt.digest


@pytest.mark.parametrize("step", [Unit(), Total(5)])
def test_an_infinity_is_refused_in_a_column_that_is_left_out_later(step):
    with pytest.raises(ValueError, match=r"an infinity \(inf\) in row 1, column 2"):
        bigpca.PCA(1, steps=[step, Keep([0, 1])]).fit(np.array([[1, 2, 3], [3, 1, np.inf], [1, 1, 0]]))
