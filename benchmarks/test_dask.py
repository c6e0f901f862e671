"""Dask arrays against dask-ml and `da.cov`, and a cluster against local threads on one file."""

import numpy as np
import pytest

import bigpca
from benchmarks import rivals
from benchmarks.data import make_data, variance_error, write_repeated
from tests.clusters import active

da = pytest.importorskip("dask.array")

K = 16
TARGETS = {"dask-ml exact": 50, "dask-ml default": 15, "da.cov": 8}


def dask_rivals(array, speed):
    if speed == "slow":
        pytest.importorskip("dask_ml")
        return {"dask-ml exact": rivals.dask_ml_fit(array, K, svd_solver="full")}
    return {
        "dask-ml default": rivals.dask_ml_fit(array, K),
        "da.cov": lambda: np.linalg.eigvalsh(da.cov(array, rowvar=False).compute())[::-1][:K],
    }


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("speed", ["fast", pytest.param("slow", marks=pytest.mark.slow_rival)])
@pytest.mark.parametrize("scheduler", ["threads", "cluster"])
def test_fit_persisted_array(race, size, request, scheduler, speed):
    """`speed` is that of the rivals. dask-ml's default is randomized, and its exact solver is slow."""
    X = make_data(size.rows(400_000, fewest=5000), 300)
    with active(request.getfixturevalue("two_workers") if scheduler == "cluster" else scheduler):
        array = da.from_array(X, chunks=(-(-len(X) // 10), -1), name=False).map_blocks(np.copy).persist()
        targets = TARGETS if scheduler == "threads" else {"dask-ml default": TARGETS["dask-ml default"]}
        others = dask_rivals(array, speed)
        results = race(lambda: bigpca.PCA(K).fit(array), others, error=variance_error(X), targets=targets)
        race.fit_work(X, bigpca.PCA(K).fit(array))
    assert results["bigpca"].error < 1e-5
    race.note(chunks=array.npartitions)


@pytest.mark.lengthy
def test_fit_file_on_two_workers(race, size, path, two_workers):
    """The file repeats one block. It is wide so that, at full size, a few gigabytes take over ten seconds."""
    block = make_data(size.pick(tiny=1000, quick=8192, full=8192), size.pick(tiny=64, quick=2048, full=2048), float)
    write_repeated(path, block, copies := size.pick(tiny=2, quick=16, full=64))

    def fit(backend):
        return lambda: bigpca.PCA(K, backend=backend).fit(path)

    with active(two_workers):
        others, targets = {"local threads": fit("numpy")}, {"local threads": 1 / 1.25}
        results = race(fit("dask"), others, error=variance_error(block, copies), targets=targets)
    race.note(GB=path.stat().st_size / 1e9)
    assert results["bigpca"].error < 1e-12
