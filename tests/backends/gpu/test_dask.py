"""Worker processes that compute on a GPU. The double cannot follow a task into another process."""

import numpy as np
import pytest

import bigpca
from tests.clusters import active, cluster_client
from tests.reference import assert_promises, assert_scores, gaussian

pytestmark = pytest.mark.gpu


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
