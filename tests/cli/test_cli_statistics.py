"""The command line's options for missing values, feature weights and "mle"."""

import numpy as np
import pytest

from tests.reference import gaussian, reference, with_missing

pytest.importorskip("click")
from tests.commands import facts_of, fails, succeeds

X = with_missing(gaussian(900))
X[:, 5] = X[:300, 4] = np.nan
GAPS = np.isnan(X[:, :5])
CLEANED = {"drop": X[~GAPS.any(axis=1), :5], "mean": np.where(GAPS, np.nanmean(X[:, :5], axis=0), X[:, :5])}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", X)


@pytest.mark.parametrize("missing", CLEANED)
def test_shards_with_missing(missing):
    for shard in range(3):
        succeeds("summarize", "rows.npy", "--missing", missing, "--shard", f"{shard}/3", "-o", f"part{shard}.npz")
    facts = facts_of("fit", "part*.npz", "-o", "model.npz")
    np.testing.assert_allclose(facts["explained_variance"], reference(CLEANED[missing]).variances, rtol=1e-11)
    assert facts["fit_info"]["rows_dropped"] == 900 - facts["n_samples"] == 900 - len(CLEANED[missing])
    assert facts["fit_info"]["columns_left_out"] == [5]
    assert "1 empty feature(s) left out" in succeeds("info", "model.npz")
    succeeds("transform", "model.npz", "rows.npy", "-o", "scores.npy")
    np.testing.assert_array_equal(np.isnan(np.load("scores.npy")[:, 0]), GAPS.any(axis=1) & (missing == "drop"))


def test_transform_takes_its_own_missing_option():
    np.save("complete.npy", gaussian())
    succeeds("fit", "complete.npy", "-k", "mle", "-o", "model.npz")
    assert "row 0" in fails("transform", "model.npz", "rows.npy", "-o", "scores.npy")
    succeeds("transform", "model.npz", "rows.npy", "-o", "scores.npy", "--missing", "mean")
    assert np.isfinite(np.load("scores.npy")).all()


def test_feature_weights():
    np.save("weights.npy", np.arange(1, 7))
    facts = facts_of("fit", "rows.npy", "--missing", "drop", "--feature-weights", "weights.npy")
    expected = reference(CLEANED["drop"] * np.arange(1, 6)).variances
    np.testing.assert_allclose(facts["explained_variance"], expected, rtol=1e-11)
    assert "must have shape (6,)" in fails("fit", "rows.npy", "--feature-weights", "rows.npy")
    assert "cannot be read" in fails("fit", "rows.npy", "--feature-weights", "nowhere.npy")
