"""Each feature gives what the CPU gives, whether the rows are on the host, on the current GPU or on another."""

import pickle

import numpy as np
import pytest

from bigpca import PCA, steps, summarize
from bigpca._util.arrays import to_host
from bigpca.passes import forecast
from tests.reference import gaussian

pytestmark = pytest.mark.gpu

NULL = gaussian(18_000, 20, np.float32) + 1
NULL[:, -1] = NULL[:, 0] + NULL[:, 1]
SMALL = gaussian(300, 20, np.float32) + 1
LACKING = np.where(np.random.default_rng(0).random(SMALL.shape) < 0.01, np.nan, SMALL)
COUNTS = np.random.default_rng(0).poisson(np.exp(gaussian(300, 20) / 2)).astype(np.float32)


def in_batches(put, backend):
    pca = PCA(backend=backend)
    for rows in np.split(np.vstack([NULL] * 3), 6):
        pca.partial_fit(put(rows))
    return pickle.loads(pickle.dumps(pca)).explained_variance_


def variances(X, **options):
    return PCA(**options).fit(X).explained_variance_


def stepped(X, *chain):
    def rebuilt(put, backend):
        pca = PCA(3, steps=list(chain), backend=backend)
        return pca.inverse_transform(pca.fit_transform(put(X)))

    return rebuilt


def statistic(name):
    return lambda put, backend: getattr(PCA(3, missing="mean", backend=backend).fit(put(LACKING)), name)(put(LACKING))


JOBS = {
    "every component": lambda put, backend: variances(put(NULL), backend=backend),
    "the same after a step": lambda put, backend: variances(put(NULL), steps=[steps.Unit()], backend=backend),
    "summaries": lambda put, backend: variances([summarize(put(X), backend=backend) for X in (NULL, -NULL)]),
    "iterator": lambda put, backend: variances(map(put, np.split(NULL, 6)), backend=backend),
    "gathered iterator": lambda put, backend: variances(map(put, [SMALL] * 2), svd_solver="full", backend=backend),
    "partial_fit": in_batches,
    "reversed view": lambda put, backend: PCA(3, backend=backend).fit_transform(put(NULL)[::-2, :0:-1]),
    "no components": lambda put, backend: PCA(0, backend=backend).fit_transform(put(SMALL)),
    "limits": lambda put, backend: np.array(PCA(3, backend=backend).fit(put(NULL)).limits()),
    "counts": stepped(COUNTS, steps.Total(100), steps.Log1p(), steps.Variable(8), steps.Standardize(3)),
    "genotypes": stepped(np.minimum(COUNTS, 2).astype(np.int8), steps.Binomial()),
    "unit rows": stepped(SMALL, steps.Unit(), steps.Keep([1, 5, 3, 9])),
    **{name: statistic(name) for name in ("hotelling_t2", "reconstruction_error", "contributions", "score")},
}


@pytest.mark.parametrize("device", [None, 0, 1])
@pytest.mark.parametrize("job", JOBS)
def test_a_gpu_gives_what_the_cpu_gives(cupy, monkeypatch, job, device):
    def put(rows):
        with cupy.cuda.Device(device):
            return rows if device is None else cupy.asarray(rows)

    if (device or 0) >= cupy.cuda.runtime.getDeviceCount():
        pytest.skip("needs two GPUs")
    monkeypatch.setattr(forecast, "FEWEST_PRODUCTS", 0)  # so that these small jobs are rounded, and then repaired
    expected = JOBS[job](np.asarray, "numpy")
    found = to_host(JOBS[job](put, "cupy"))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * np.nanmax(np.abs(expected), initial=0))
