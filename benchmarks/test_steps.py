"""From a raw file to scores, against the field's own tool."""

import shutil
import warnings

import numpy as np
import pytest

import bigpca
from benchmarks.harness import Measured
from benchmarks.processes import script
from benchmarks.raw import counts, write_counts, write_genotypes
from bigpca._util.machine import usable_cores
from tests.processes import linux_only, output_of

pytestmark = linux_only

JOBS = {
    "counts": (50, "total=1e4", "log1p", "variable=2000", "standardize=10"),
    "genotypes": (10, "binomial"),
}
WHOLE_JOB = """
    import time, bigpca
    pca = bigpca.PCA(int(sys.argv[2]), steps=sys.argv[3:])
    started = time.perf_counter()
    pca.fit_transform(sys.argv[1])
    seconds = time.perf_counter() - started
"""
LAUNCHER = """
    import resource, subprocess, sys, time
    started = time.perf_counter()
    subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
    print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
"""
"""A small process, since a program's peak memory starts at that of its parent."""


def scores_of(path, k, *steps):
    return bigpca.PCA(k, steps=list(steps)).fit_transform(path)


def error_against(exact):
    """Of the variances of the scores, as a share of the largest."""
    return lambda found: (
        np.abs((found.var(0, np.float64, ddof=1) if found.ndim == 2 else found) - exact).max() / exact[0]
    )


def scanpy_prepared(scanpy, path):
    cells = scanpy.read_h5ad(path)
    scanpy.pp.normalize_total(cells, target_sum=1e4)
    scanpy.pp.log1p(cells)
    scanpy.pp.highly_variable_genes(cells, n_top_genes=2000, subset=True)
    with warnings.catch_warnings(action="ignore"):  # that this makes the matrix dense
        scanpy.pp.scale(cells, max_value=10)
    return cells.X


def test_counts_to_scores(race, size, folder):
    """scanpy has its fastest solver that uses every row. Resident memory is that of a whole process."""
    scanpy, path = pytest.importorskip("scanpy"), folder / "raw.h5ad"
    write_counts(path, counts(size.rows(60_000)))
    exact = np.linalg.eigvalsh(np.cov(scanpy_prepared(scanpy, path), rowvar=False))[:-51:-1]
    rival = {"scanpy": lambda: scanpy.pp.pca(scanpy_prepared(scanpy, path), 50, svd_solver="covariance_eigh")}
    results = race(lambda: scores_of(path, *JOBS["counts"]), rival, error=error_against(exact), targets={"scanpy": 3})
    race.budget("resident MB", peak := script(WHOLE_JOB, path, *JOBS["counts"])().peak_MB, 500)
    assert results["bigpca"].error < 1e-5 and peak < 500


def plink2(path, n_samples, n_variants):
    """Its eigenvalues, as variances."""
    command = ["plink2", "--bfile", path.with_suffix(""), "--pca", "10", "meanimpute", "--out", path.with_suffix("")]
    seconds, peak = map(float, output_of(LAUNCHER, *command, "--threads", usable_cores(), timeout=3600).split())
    return Measured(seconds, peak, np.loadtxt(path.with_suffix(".eigenval")) * n_variants / (n_samples - 1))


def exact_genotype_variances(path, n_samples):
    packed, gram = np.fromfile(path, np.uint8, offset=3).reshape(-1, n_samples // 4), np.zeros((n_samples, n_samples))
    for start in range(0, len(packed), 2000):
        codes = packed[start : start + 2000, :, None] >> np.arange(0, 8, 2, dtype=np.uint8) & 3
        calls = np.array([2, np.nan, 1, 0])[codes.reshape(-1, n_samples)]
        mean = np.nanmean(calls, axis=1, keepdims=True)
        scaled = np.nan_to_num((calls - mean) / np.sqrt(mean * (1 - mean / 2)))
        gram += scaled.T @ scaled
    return np.linalg.eigvalsh(gram)[:-11:-1] / (n_samples - 1)


def test_genotypes_to_scores(race, size, folder):
    """plink2 needs a tuned BLAS: on Debian, libopenblas0-pthread. It prints its eigenvalues to six digits."""
    if not shutil.which("plink2"):
        pytest.skip("plink2 is not installed")
    path, shape = folder / "raw.bed", (size.pick(tiny=400, quick=4000, full=4000), size.rows(100_000))
    write_genotypes(path, *shape)
    error, rival = error_against(exact_genotype_variances(path, shape[0])), {"plink2": lambda: plink2(path, *shape)}
    results = race(lambda: scores_of(path, *JOBS["genotypes"]), rival, error=error, targets={"plink2": 4})
    race.budget("resident MB", peak := script(WHOLE_JOB, path, *JOBS["genotypes"])().peak_MB, 1000)
    assert results["bigpca"].error < 1e-5 and peak < 1000


@pytest.mark.lengthy
@pytest.mark.parametrize("job", JOBS)
def test_ten_times_the_data(race, size, folder, job):
    """Ten times the cells or the variants. Time should grow tenfold at most, and memory only by the results."""
    pytest.importorskip("anndata")
    X, path = (
        counts(size.rows(60_000)) if job == "counts" else None,
        folder / ("raw.h5ad" if job == "counts" else "raw.bed"),
    )

    def measure():
        for copies in size.pick(tiny=[10], full=[1, 10]):
            if job == "counts":
                write_counts(path, X, copies)
            else:
                write_genotypes(path, size.pick(tiny=400, quick=4000, full=4000), size.rows(100_000), copies)
            seconds, peak, _ = script(WHOLE_JOB, path, *JOBS[job])()
            race.note(**{f"seconds_{copies}x": seconds, f"resident_MB_{copies}x": peak})

    race.benchmark.pedantic(measure)
