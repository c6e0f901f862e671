"""Start-up, the first call and the resident set, each in a fresh process."""

import json
import statistics

import numpy as np
import pytest

from benchmarks.data import make_data, variance_error, write_repeated
from tests.processes import PEAK_MB, linux_only, output_of

IMPORT = """
    import time
    started = time.perf_counter()
    import bigpca
    imported = time.perf_counter()
    bigpca.PCA
    print([imported - started, time.perf_counter() - started])
"""

TWO_CALLS = """
    import importlib, sys, time, numpy as np
    X, PCA = np.load(sys.argv[1]), importlib.import_module(sys.argv[2]).PCA
    seconds = []
    for _ in range(2):
        started = time.perf_counter()
        PCA(16, svd_solver="covariance_eigh").fit(X)
        seconds.append(time.perf_counter() - started)
    print(seconds)
"""

FIT_AND_TRANSFORM = f"""
    import sys, numpy as np, bigpca
    rows = sys.argv[1] if sys.argv[3] == "file" else np.load(sys.argv[1], mmap_mode="r")
    pca = bigpca.PCA(16, n_jobs=2).fit(rows)
    pca.transform_to(rows, sys.argv[2])
    print([{PEAK_MB}, pca.explained_variance_.tolist()])
"""


def in_processes(race, *jobs):
    """The median of each figure that each job prints. Jobs take turns, and the first round only warms the caches."""
    runs = []

    def one_round():
        runs.append([json.loads(output_of(*job)) for job in jobs])

    if race.size.rounds > 1:
        one_round()
        runs.clear()
    race.benchmark.pedantic(one_round, rounds=race.size.rounds)
    return [list(map(statistics.median, zip(*job, strict=True))) for job in zip(*runs, strict=True)]


def test_import(race):
    ((bare, with_estimator),) = in_processes(race, [IMPORT])
    race.budget("seconds", bare, 0.2)
    race.note(with_PCA_and_scikit_learn=with_estimator)


def test_first_call(race, size, tmp_path):
    path = tmp_path / "rows.npy"
    np.save(path, make_data(size.rows(1_000_000), 128))
    ours, theirs = in_processes(race, [TWO_CALLS, path, "bigpca"], [TWO_CALLS, path, "sklearn.decomposition"])
    path.unlink()
    race.budget("seconds more than the second call", ours[0] - ours[1], 0.5)
    race.note(first=ours[0], second=ours[1], scikit_learn_first=theirs[0])


@linux_only
@pytest.mark.lengthy
@pytest.mark.parametrize(("opened", "d"), [("file", 256), ("file", 1024), ("memmap", 256)])
def test_resident_set(race, size, tmp_path, opened, d):
    """At full size the file is 10 GB."""
    block = make_data(size.pick(tiny=10**6, full=10**8) // (4 * d), d)
    copies = size.pick(tiny=2, full=100)
    rows, scores = tmp_path / "rows.npy", tmp_path / "scores.npy"
    try:
        write_repeated(rows, block, copies)
        output = race.benchmark.pedantic(output_of, (FIT_AND_TRANSFORM, rows, scores, opened), {"timeout": 3600})
        assert np.load(scores, mmap_mode="r").shape == (copies * len(block), 16)
    finally:
        rows.unlink(missing_ok=True)
        scores.unlink(missing_ok=True)
    peak, variances = json.loads(output)
    error = variance_error(block, copies)(variances)
    race.budget("resident MB", peak, 500)
    race.note(file_GB=copies * block.nbytes / 1e9, error=float(error))
    assert peak < 500
    assert error < 1e-5
