"""Time and memory from a cached .npy file to a model, as one quantity grows. A case's note is its place on a curve."""

import numpy as np
import pytest

import bigpca
from benchmarks import rivals
from benchmarks.data import make_data, variance_error, write_repeated
from benchmarks.processes import on_cluster
from bigpca._util.machine import usable_cores
from tests.clusters import cluster_client
from tests.processes import linux_only

pytestmark = [linux_only, pytest.mark.lengthy]

K = 4
WORKERS = sorted({usable_cores(), *(2**power for power in range(usable_cores().bit_length()))})


def race_file(race, path, block, copies):
    write_repeated(path, block, copies)
    pca, others = bigpca.PCA(K), {"np.load, scikit-learn": rivals.load_and_fit(path, K)}
    assert race(lambda: pca.fit(path), others, error=variance_error(block, copies))["bigpca"].error < 1e-5
    race.fit_work(np.load(path, mmap_mode="r"), pca)


@pytest.mark.parametrize("n", [40_000, 200_000, 1_000_000, 4_000_000])
def test_rows(race, size, path, n):
    block, copies = make_data(size.rows(40_000, fewest=200), 128), n // 40_000
    race_file(race, path, block, copies)
    race.note(rows=copies * len(block))


@pytest.mark.parametrize("d", [8, 32, 128, 512, 2048])
def test_features(race, size, path, d):
    d = size.pick(tiny=8 + d // 8, quick=d, full=d)
    race_file(race, path, make_data(size.rows(100_000), d), 1)
    race.note(features=d)


@pytest.mark.parametrize("workers", WORKERS)
def test_workers(race, size, path, workers):
    """Threads of one process, and as many Dask worker processes."""
    write_repeated(path, block := make_data(size.rows(50_000), 512), copies=10)
    with cluster_client(workers) as client:
        others = {"bigpca, Dask cluster": on_cluster(client, lambda: bigpca.PCA(K, backend="dask").fit(path))}
        results = race(lambda: bigpca.PCA(K, n_jobs=workers).fit(path), others, error=variance_error(block, 10))
    assert all(result.error < 1e-5 for result in results.values())
    race.note(workers=workers)
