"""The one pass behind every picture, against NumPy on the whole matrix."""

import numpy as np
import pytest
from scipy import sparse

import bigpca
from bigpca.io.opening import open_source
from bigpca.plot.sampling import survey
from bigpca.plot.sampling.density import MOST_CELLS, Density
from bigpca.plot.sampling.sampling import holders, tickets
from tests.figures import clusters, svd


def surveyed(pca, data, sample_size=100):
    return survey(open_source(data), pca._fitted.model, pca._options(), range(3), sample_size, outlier_axes=2)


def histogram(points, density):
    left, right, bottom, top = density.extent
    bins = np.rint([right - left, top - bottom] / density.sides).astype(int)
    return np.histogram2d(*points, bins, [[left, right], [bottom, top]])[0].T


def test_every_container(container, monkeypatch):
    monkeypatch.setattr("bigpca.plot.sampling.task.BATCH_ROWS", 1)
    X = clusters(900)[0]
    scores, _, variances = svd(X)
    seen = surveyed(container.pca().fit(container(X)), container(X))

    assert seen.n_rows == seen.n_read == 900
    np.testing.assert_array_equal(seen.density.image(seen.density.counts, 0), histogram(scores[:, :2].T, seen.density))
    np.testing.assert_array_equal(
        scores[seen.cell_rows, :2] // seen.density.sides, seen.density.corners.T / seen.density.sides
    )
    np.testing.assert_allclose(seen.sample.values, scores[seen.sample.rows, :3], atol=1e-9)
    assert len(set(seen.sample.rows)) == 100
    assert np.ptp(np.bincount(seen.sample.rows // 180)) <= 6
    distances = np.stack([(scores[:, :2] ** 2 / variances[:2]).sum(axis=1), (scores[:, 2:] ** 2).sum(axis=1)])
    for kept, distance in zip(seen.outliers, distances, strict=True):
        np.testing.assert_array_equal(kept.rows, np.argsort(-distance)[:10])
        np.testing.assert_allclose(kept.values, distances.T[kept.rows], rtol=1e-9)


def test_sparse_rows_are_measured_a_few_at_a_time(monkeypatch, sparse_at_any_density):
    X = clusters(900)[0]
    monkeypatch.setattr("bigpca.kernels.distances.SPARSE_VALUES", 7 * X.shape[1])
    by_error = surveyed(bigpca.PCA().fit(X), sparse.csr_array(X)).outliers[1]
    errors = (svd(X)[0][:, 2:] ** 2).sum(axis=1)
    np.testing.assert_array_equal(by_error.rows, np.argsort(-errors)[:10])
    np.testing.assert_allclose(by_error.values[:, 1], errors[by_error.rows], rtol=1e-9)


def test_many_partitions_and_threads_change_nothing(monkeypatch):
    X = clusters(200_000)[0]
    whole = surveyed(bigpca.PCA(n_jobs=1).fit(X), X)
    pca = bigpca.PCA(n_jobs=3).fit(X)
    monkeypatch.setattr("bigpca.passes.plan.SMALLEST_PARTITION", 2**19)
    parts = surveyed(pca, X)
    for ours, theirs in zip(parts.density, whole.density, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_array_equal(parts.sample.rows, whole.sample.rows)


def test_dropped_rows_keep_their_numbers_and_are_not_shown():
    X = clusters()[0]
    X[::4, 1] = np.nan
    complete = np.flatnonzero(~np.isnan(X[:, 1]))
    seen = surveyed(bigpca.PCA(missing="drop").fit(X), X, 1000)
    assert (seen.n_read, seen.n_rows) == (300, 225)
    np.testing.assert_array_equal(seen.sample.first(1000).rows, complete)
    np.testing.assert_allclose(seen.sample.first(1000).values, svd(X[complete])[0][:, :3], atol=1e-9)
    with pytest.raises(ValueError, match=r"missing value .* row 0, column 1"):
        surveyed(bigpca.PCA().fit(X[complete]), X)
    with pytest.raises(ValueError, match="no row to show"):
        surveyed(bigpca.PCA(missing="drop").fit(X), X[::4])


@pytest.mark.parametrize("seed", range(20))
def test_densities_merge_exactly(seed):
    rng = np.random.default_rng(seed)
    points = (rng.standard_cauchy((2, 2000)) + rng.normal(0, 1e4)) * 10.0 ** rng.integers(-4, 100, (2, 1))

    def density(rows):
        return Density.of(points[:, rows], np.full(2, 2.0**-30), np.ones(len(rows)), tickets(rows))

    whole = density(np.arange(2000))
    merged = Density.merged([density(rows) for rows in np.split(rng.permutation(2000), [0, 1, rng.integers(1, 2000)])])
    for ours, theirs in zip(merged, whole, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_array_equal(image := whole.image(whole.counts, 0), histogram(points, whole))
    assert MOST_CELLS / 2 < min(image.shape) <= max(image.shape) <= MOST_CELLS


@pytest.mark.parametrize("n_rows", [12_000, 100_000, 1_000_003])
def test_samples_are_even_along_the_rows_and_over_any_period(n_rows):
    rows = np.sort(holders(np.sort(tickets(np.arange(n_rows)))[:1000]))
    assert np.diff(rows, append=n_rows).max() < 2 * n_rows / 1000
    for period in (2, 3, 7, 10, 12, 24):
        by_chance = np.sqrt(1000 / period)
        assert np.abs(np.bincount(rows % period, minlength=period) - 1000 / period).max() < 2.5 * by_chance
