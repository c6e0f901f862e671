"""missing="drop" and "mean", against the yardstick of the rows that are left or filled."""

import numpy as np
import pytest

import bigpca
from tests.contract.missing import POLICIES, assert_fit, assert_fit_and_transform, awkward
from tests.memory import peak_bytes, stated_need
from tests.reference import assert_promises, assert_scores, gaussian, with_missing


@pytest.mark.parametrize("missing", POLICIES)
@pytest.mark.parametrize(("dtype", "mean"), [(np.float32, 1e4), (np.float64, 1e8)])
def test_fit_and_transform(arithmetic, missing, dtype, mean):
    assert_fit_and_transform(arithmetic, awkward(dtype, mean), missing)


@pytest.mark.parametrize("missing", POLICIES)
def test_weights(arithmetic, missing):
    X, weights = awkward(mean=1e8), np.random.default_rng(2).integers(0, 4, 1500) * 0.7
    pca = arithmetic.pca(missing=missing, scale=True).fit(arithmetic(X), sample_weight=weights)
    assert pca.n_components_ == 6
    assert_fit(pca, X, missing, weights)


@pytest.mark.parametrize("missing", POLICIES)
@pytest.mark.parametrize("seed", range(25))
def test_any_split_and_order_gives_the_same_fit(missing, seed, tmp_path):
    rng = np.random.default_rng(seed)
    X = with_missing(gaussian(300, 5, seed=seed) + 10.0 ** rng.integers(0, 10), rng.choice([0, 0.003, 0.1]), seed)
    for column in rng.integers(0, 5, rng.integers(0, 3)):
        start = rng.integers(0, 300)
        X[slice(None) if rng.random() < 0.4 else slice(start, start + 80), column] = np.nan
    weights = rng.choice([0, 0.5, 3], 300) if seed % 2 else np.ones(300)
    runs = np.split(np.arange(300), np.sort([*rng.integers(0, 300, 8), 1, 1]))
    runs = [runs[index] for index in rng.permutation(len(runs))]

    batches = bigpca.PCA(2, missing=missing)
    for index, run in enumerate(runs):
        batches.partial_fit(X[run], sample_weight=weights[run])
        bigpca.summarize(X[run], sample_weight=weights[run], missing=missing).save(tmp_path / f"{index}.npz")
    assert_fit(batches, X, missing, weights)
    assert_fit(bigpca.PCA(2).fit(tmp_path / "*.npz"), X, missing, weights)
    np.testing.assert_array_equal(batches.summary_.missing_counts, np.isnan(X).sum(axis=0))


@pytest.mark.parametrize("missing", POLICIES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_blocks_of_which_some_are_complete(missing, dtype, jit_for_any_job):
    X = (gaussian(150_000, 24) + 1e3).astype(dtype)
    X[:50_000, 3] = X[100_000::997, 7] = np.nan
    fits = [bigpca.PCA(2, missing=missing, n_jobs=n_jobs).fit(X) for n_jobs in (1, 3)]
    assert_fit(fits[0], X, missing)
    np.testing.assert_array_equal(fits[0].components_, fits[1].components_)


@pytest.mark.parametrize("missing", POLICIES)
@pytest.mark.parametrize("row", [0, -1])
def test_a_lone_missing_value_is_found_at_either_end(missing, row):
    X = gaussian(30_000, 6)
    X[row, 2] = np.nan
    assert_fit(bigpca.PCA(missing=missing).fit(X), X, missing)


@pytest.mark.parametrize("missing", POLICIES)
def test_complete_data_gives_the_same_bits(missing):
    X = gaussian()
    pca = bigpca.PCA(missing=missing).fit(X)
    assert_scores(pca.transform(X), pca, assert_promises(pca, X))
    np.testing.assert_array_equal(pca.components_, bigpca.PCA().fit(X).components_)


@pytest.mark.parametrize("missing", POLICIES)
def test_masks_and_nulls_are_missing(missing):
    X = with_missing((gaussian(500) * 20).round())
    masked = np.ma.masked_equal(np.nan_to_num(X, nan=-9999).astype(np.int32), -9999)
    frame = pytest.importorskip("pandas").DataFrame(X).astype("Int64")
    nulls = pytest.importorskip("polars").DataFrame(X).fill_nan(None)
    for data in masked, frame, nulls:
        assert_fit(bigpca.PCA(3, missing=missing).fit(data), X, missing)


@pytest.mark.parametrize("missing", POLICIES)
def test_an_infinity_is_never_missing(arithmetic, missing):
    X = with_missing(gaussian(300))
    pca = arithmetic.pca(2, missing=missing).fit(arithmetic(X))
    X[299, :2] = np.nan, -np.inf
    with pytest.raises(ValueError, match=r"infinity \(-inf\) .*row \d+.*column \D*1"):
        arithmetic.pca(2, missing=missing).fit(arithmetic(X))
    with pytest.raises(ValueError, match="infinity"):
        arithmetic.transform(pca, X)


@pytest.mark.parametrize("missing", POLICIES)
@pytest.mark.parametrize(("dtype", "unit"), [(np.float16, 5e3), (np.float32, 3e37)])
def test_rows_whose_sum_overflows_are_not_taken_as_missing(missing, dtype, unit):
    X = with_missing((np.abs(gaussian(500)) * unit).astype(dtype))
    assert_fit(bigpca.PCA(3, missing=missing).fit(X), X, missing)


def test_mean_without_centring_fills_with_the_mean():
    X = with_missing(gaussian(500) + 3)
    filled = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    pca = bigpca.PCA(3, missing="mean", center=False).fit(X)
    assert_scores(pca.transform(X), pca, assert_promises(pca, filled))


def test_a_constant_column_with_missing_values_has_no_variance():
    X = gaussian(500)
    X[:, 1] = 12345.678
    pca = bigpca.PCA(missing="mean", scale=True).fit(iter(np.split(with_missing(X), 5)))
    assert pca.explained_variance_[-1] == 0
    assert not pca.components_[:-1, 1].any()


def test_a_left_out_column_is_ignored_and_comes_back_missing():
    X = awkward()
    pca = bigpca.PCA(missing="drop").fit(X)
    scores = pca.transform(X)
    np.testing.assert_allclose(pca.transform(np.where(np.arange(7) == 2, 1e9, X)), scores, atol=1e-12)
    expected = np.where(np.isnan(scores[:, :1]), np.nan, X)
    np.testing.assert_allclose(pca.inverse_transform(scores), expected, atol=1e-12)


@pytest.mark.parametrize("missing", POLICIES)
def test_saved_model_goes_on_and_writes_every_row(missing, tmp_path):
    X = awkward()
    bigpca.PCA(2, missing=missing).fit(X[:700]).save(tmp_path / "model.npz")
    pca = bigpca.load(tmp_path / "model.npz")
    assert pca.fit_info_.columns_left_out == (2, 5)
    assert_fit(pca.partial_fit(X[700:]), X, missing)
    pca.transform_to(X, tmp_path / "scores.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "scores.npy"), pca.transform(X))


@pytest.mark.parametrize("missing", POLICIES)
def test_checkpoint_keeps_the_missing_values(missing, tmp_path):
    X = awkward()
    for _ in range(2):
        assert_fit(bigpca.PCA(2).fit(bigpca.summarize(X, missing=missing, checkpoint=tmp_path)), X, missing)


@pytest.mark.parametrize("missing", POLICIES)
def test_memory_stays_under_the_limit_that_is_asked_for(missing):
    X = with_missing(gaussian(6000, 300), 0.002)
    limit = stated_need(lambda limit: bigpca.summarize(X, missing=missing, memory_limit=limit))
    bigpca.summarize(X, missing=missing)  # so that the compiler's memory is not counted
    assert peak_bytes(lambda: bigpca.summarize(X, missing=missing, memory_limit=limit)) < limit


def test_refusals():
    X = gaussian(100)
    drop, mean = (bigpca.summarize(X, missing=missing) for missing in POLICIES)
    with pytest.raises(ValueError, match=r"missing is 'mean' .* but 'drop'"):
        drop + mean
    with pytest.raises(ValueError, match="made with 'drop'"):
        bigpca.PCA(missing="mean").fit(drop)
    for missing in POLICIES:
        with pytest.raises(ValueError, match="Every value is missing"):
            bigpca.PCA(missing=missing).fit(X * np.nan)
    X[:, 0] = np.nan
    with pytest.raises(ValueError, match=r"n_components=6 must be at most .*=5"):
        bigpca.PCA(6, missing="drop").fit(X)
    X[1:, 4] = np.nan
    with pytest.raises(ValueError, match=r"left 1 of 100 rows.*Column 4 is missing in 99"):
        bigpca.PCA(missing="drop").fit(X)
