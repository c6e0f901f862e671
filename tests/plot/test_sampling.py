"""The one pass behind every picture, against NumPy on the whole matrix."""

from collections import Counter

import numpy as np
import pytest
from scipy import sparse

import bigpca
from bigpca.core.limits import Limits
from bigpca.io.opening import open_source
from bigpca.plot.sampling.density import MOST_CELLS, Density
from bigpca.plot.sampling.run import Outliers, take_sample
from bigpca.plot.sampling.selection import largest_key, lowest, sampling_keys, stratified
from tests.figures import clusters, svd

LIMITS = Limits(3.0, 6.0)


def sampled(pca, data, size=100, color=None):
    source, labels = open_source(data), [color] if color else []
    if color:
        source.request_labels(labels)
    return take_sample(
        source, pca._fitted.model, pca._options(), range(3), size, labels, color, None, Outliers(2, LIMITS)
    )


def histogram(points, density):
    left, right, bottom, top = density.extent
    bins = np.rint([right - left, top - bottom] / density.sides).astype(int)
    return np.histogram2d(*points, bins, [[left, right], [bottom, top]])[0].T


def test_every_arithmetic_path(arithmetic, monkeypatch):
    monkeypatch.setattr("bigpca.plot.sampling.task.BATCH_ROWS", 1)
    X = clusters(900)[0]
    scores, _, variances = svd(X)
    sample = sampled(arithmetic.pca().fit(arithmetic(X)), arithmetic(X))
    rows = sample.rows

    assert sample.n_rows == sample.n_read == 900
    np.testing.assert_array_equal(np.nan_to_num(sample.density.image()), histogram(scores[:, :2].T, sample.density))
    np.testing.assert_allclose(rows.scores, scores[rows.numbers, :3], atol=1e-9)
    assert set(np.argsort(np.arange(900) * (5**0.5 - 1) / 2 % 1)[:100]) <= set(rows.numbers)
    statistics = np.stack([(scores[:, :2] ** 2 / variances[:2]).sum(axis=1), (scores[:, 2:] ** 2).sum(axis=1)])
    np.testing.assert_allclose(rows.statistics, statistics.T[rows.numbers], rtol=1e-9)
    for positions, values, limit, n_beyond in zip(rows.outliers(), statistics, LIMITS, sample.n_beyond, strict=True):
        np.testing.assert_array_equal(rows.numbers[positions], np.argsort(-values)[:10])
        assert n_beyond == np.count_nonzero(values > limit) > 0


def test_sparse_rows_are_measured_a_few_at_a_time(monkeypatch, sparse_at_any_density):
    X = clusters(900)[0]
    monkeypatch.setattr("bigpca.kernels.distances.SPARSE_VALUES", 7 * X.shape[1])
    rows = sampled(bigpca.PCA().fit(X), sparse.csr_array(X)).rows
    np.testing.assert_allclose(rows.statistics[:, 1], (svd(X)[0][rows.numbers, 2:] ** 2).sum(axis=1), rtol=1e-9)


def test_statistics_of_filled_rows_are_the_estimators():
    X = clusters()[0]
    X[::7, 2] = np.nan
    rows, two = sampled(bigpca.PCA(missing="mean").fit(X), X, 300).rows, bigpca.PCA(2, missing="mean").fit(X)
    np.testing.assert_allclose(rows.statistics.T, [two.hotelling_t2(X), two.reconstruction_error(X)], rtol=1e-8)


@pytest.mark.parametrize("held_in", ["frame", "frames", "dask", pytest.param("cluster", marks=pytest.mark.slow)])
def test_partitions_change_nothing_and_labels_stay_with_their_rows(held_in, request):
    pd, dd = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    X = clusters(20_000)[0]
    frame = pd.DataFrame(X, columns=[*"uvwxyz"])
    pca, kinds = bigpca.PCA().fit(frame), np.where(np.arange(20_000) % 1597 == 3, "rare", "common").astype(object)
    kinds[::999] = None
    frame["kind"] = kinds
    data = dd.from_pandas(frame, 7) if held_in in ("dask", "cluster") else frame
    data = (frame[start : start + 3000] for start in range(0, 20_000, 3000)) if held_in == "frames" else data
    whole = sampled(pca, bigpca.scan(frame), color="kind")
    if held_in == "cluster":
        request.getfixturevalue("client")
    parts = sampled(pca, bigpca.scan(data), color="kind")

    for ours, theirs in zip(parts.density, whole.density, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_allclose(parts.rows.scores, svd(X)[0][parts.rows.numbers, :3], atol=1e-9)
    np.testing.assert_array_equal(parts.rows.labels["kind"], kinds[parts.rows.numbers])
    assert set(np.flatnonzero(kinds != "common")) <= set(parts.rows.numbers)
    counts = dict(zip(parts.colors.names.to_pylist(), parts.colors.counts, strict=True))
    assert counts | {None: parts.colors.n_missing} == Counter(kinds)


def test_dropped_rows_keep_their_numbers_and_are_not_shown():
    X = clusters()[0]
    X[::4, 1] = np.nan
    complete = np.flatnonzero(~np.isnan(X[:, 1]))
    sample = sampled(bigpca.PCA(missing="drop").fit(X), X, 1000)
    assert (sample.n_read, sample.n_rows) == (300, 225)
    np.testing.assert_array_equal(sample.rows.numbers, complete)
    np.testing.assert_allclose(sample.rows.scores, svd(X[complete])[0][:, :3], atol=1e-9)
    with pytest.raises(ValueError, match=r"missing value .* row 0, column 1"):
        sampled(bigpca.PCA().fit(X[complete]), X)
    with pytest.raises(ValueError, match="no row to show"):
        sampled(bigpca.PCA(missing="drop").fit(X), X[::4])


@pytest.mark.parametrize("seed", range(20))
def test_densities_merge_exactly(seed):
    rng = np.random.default_rng(seed)
    points = (rng.standard_cauchy((2, 2000)) + rng.normal(0, 1e4)) * 10.0 ** rng.integers(-4, 100, (2, 1))
    whole = Density.of(points, np.full(2, 2.0**-30))
    parts = np.split(rng.permutation(2000), [0, 1, rng.integers(1, 2000)])
    merged = Density.merged([Density.of(points[:, rows], np.full(2, 2.0**-30)) for rows in parts])
    for ours, theirs in zip(merged, whole, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_array_equal(image := np.nan_to_num(whole.image()), histogram(points, whole))
    assert MOST_CELLS / 2 < min(image.shape) <= max(image.shape) <= MOST_CELLS


@pytest.mark.parametrize("seed", range(20))
def test_a_stratified_choice_is_that_of_sorting_and_merges(seed):
    rng = np.random.default_rng(seed)
    groups, each, size = rng.zipf(1.5, 1000) % 40, rng.integers(1, 30), rng.integers(1, 400)
    keys = (rng.random(1000) + groups % 2) / 2  # half of the groups have no low key
    ranks = [np.count_nonzero((groups == group) & (keys < key)) for key, group in zip(keys, groups, strict=True)]
    expected = sorted([row for row in np.lexsort((keys, ranks)) if ranks[row] < each][:size])
    assert sorted(stratified(keys, groups, each, size)) == expected
    parts = np.split(np.arange(1000), np.sort(rng.integers(0, 1000, 3)))
    kept = np.concatenate([rows[stratified(keys[rows], groups[rows], each, size)] for rows in parts])
    assert sorted(kept[stratified(keys[kept], groups[kept], each, size)]) == expected


@pytest.mark.parametrize("n_rows", [12_000, 100_000, 1_000_003])
def test_samples_are_even_along_the_rows_and_over_any_period(n_rows):
    keys = sampling_keys(np.arange(n_rows))
    rows = np.sort(lowest(keys, 1000))
    assert keys[rows].max() <= largest_key(1000, n_rows)
    assert np.diff(rows, append=n_rows).max() < 2 * n_rows / 1000
    for period in (2, 3, 7, 10, 12, 24):
        by_chance = np.sqrt(1000 / period)
        assert np.abs(np.bincount(rows % period, minlength=period) - 1000 / period).max() < 2.5 * by_chance
