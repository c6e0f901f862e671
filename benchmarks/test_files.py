"""Data that arrives from a .npy file or in batches."""

import os
from io import FileIO

import numpy as np
import pytest

import bigpca
from benchmarks import rivals
from benchmarks.data import make_data, variance_error, write_repeated

K = 16


@pytest.fixture(scope="module")
def X(size):
    return make_data(size.rows(500_000), 256)


def in_batches(X):
    return (X[start : start + 20_000] for start in range(0, len(X), 20_000))


@pytest.mark.slow_rival
def test_fit_cached_npy(race, X, path):
    np.save(path, X)

    def batches():
        return in_batches(np.load(path, mmap_mode="r"))

    others = {
        "scikit-learn IncrementalPCA": rivals.incremental_fit("sklearn", batches, K),
        "sklearnex IncrementalPCA": rivals.incremental_fit("sklearnex", batches, K),
        "np.load, scikit-learn PCA": rivals.load_and_fit(path, K),
    }
    targets = {"scikit-learn IncrementalPCA": 30, "sklearnex IncrementalPCA": 3}
    ours = race(lambda: bigpca.PCA(K).fit(path), others, error=variance_error(X), targets=targets)["bigpca"]
    assert ours.error < 1e-5
    race.fit_work(X, bigpca.PCA(K).fit(path))


@pytest.mark.slow_rival
def test_partial_fit(race, X):
    others = {
        "scikit-learn IncrementalPCA": rivals.incremental_fit("sklearn", lambda: in_batches(X), K),
        "sklearnex IncrementalPCA": rivals.incremental_fit("sklearnex", lambda: in_batches(X), K),
    }
    results = race(
        lambda: rivals.fit_in_batches(bigpca.PCA(K), in_batches(X)),
        others,
        error=variance_error(X),
        targets={"scikit-learn IncrementalPCA": 10},
    )
    assert results["bigpca"].error < 1e-5


@pytest.mark.skipif(not hasattr(os, "posix_fadvise"), reason="cannot drop a file from the page cache")
def test_fit_uncached_npy(race, X, path):
    """pytest's temporary folder must be on the disk of interest: see its --basetemp option."""
    write_repeated(path, X, copies=4)

    def evict():
        with FileIO(path) as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def read():
        buffer = bytearray(2**22)
        with FileIO(path) as file:
            while file.readinto(buffer):
                pass

    ours = race(
        lambda: bigpca.PCA(K).fit(path),
        {"sequential read": read},
        error=variance_error(X, copies=4),
        targets={"sequential read": 0.85},
        before=evict,
    )["bigpca"]
    assert ours.error < 1e-5
    race.note(GB_per_s=path.stat().st_size / ours.seconds / 1e9)
