"""Worker processes that compute on a GPU."""

import numpy as np
import pytest

import bigpca
from bigpca.kernels.cuda import blas, selfcheck
from tests import cupy_double
from tests.clusters import active, cluster_client
from tests.distributions import DISTRIBUTIONS
from tests.reference import assert_promises, assert_scores, gaussian


@pytest.mark.gpu
def test_a_cluster_of_gpu_workers(real_cupy, tmp_path):
    da = pytest.importorskip("dask.array")
    X = gaussian(100_000, 20, np.float32) + 100
    np.save(tmp_path / "rows.npy", X)
    chunks = da.from_array(X, (30_000, 12)).map_blocks(real_cupy.asarray)
    with cluster_client(2) as client, active(client):
        pca = bigpca.PCA(3).fit(chunks)
        assert pca.fit_info_.backend == "dask-cupy"
        assert_scores(pca.transform(chunks).compute().get(), pca, assert_promises(pca, X))

        pca = bigpca.PCA(3, backend="dask-cupy").fit(tmp_path / "rows.npy")
        pca.transform_to(tmp_path / "rows.npy", tmp_path / "scores.npy")
        assert_scores(np.load(tmp_path / "scores.npy"), pca, assert_promises(pca, X))


def give_worker_the_double():
    cupy_double.install(pytest.MonkeyPatch())


def break_the_int8_product():
    selfcheck.VERDICTS.clear()
    blas.COMPUTE_INT32 = blas.COMPUTE_FLOAT64


@pytest.mark.slow
def test_a_workers_fallback_reaches_a_client_that_has_no_gpu(tmp_path):
    X = DISTRIBUTIONS["power_law_plus_one"](np.random.default_rng(0), 9000, 20)
    np.save(path := tmp_path / "rows.npy", X)
    pca = bigpca.PCA(3, backend="dask-cupy")
    with cluster_client(1) as client, active(client):
        client.run(give_worker_the_double)
        assert_promises(pca.fit(path), X)
        assert (pca.fit_info_.kernel, pca.fit_info_.precision) == ("cuda int8", "int16")
        client.run(break_the_int8_product)
        with pytest.warns(RuntimeWarning, match="int8 product kernel failed"):
            assert_promises(pca.fit(path), X)
        assert (pca.fit_info_.kernel, pca.fit_info_.precision) == ("cuda float64 (fallback)", "float64")
