"""Each option and container through each interface, against scikit-learn, on shapes that nothing was tuned to.

Missing values and row statistics are in test_statistics.py, and file formats in test_formats.py.
"""

import pickle

import numpy as np
import pytest
from sklearn.decomposition import IncrementalPCA
from sklearn.preprocessing import StandardScaler

import bigpca
from benchmarks.data import make_data, score_error, variance_error
from benchmarks.processes import command, script
from benchmarks.rivals import fit_and_transform, fit_in_batches, sklearn_pca
from tests.processes import linux_only

K = 9
TINY, SMALL, MIDDLING = ("float64", 1203, 17), ("float32", 6007, 43), ("float64", 30_011, 57)
LARGE, WIDE = ("float32", 400_009, 93), ("float64", 90_001, 301)


def plain(X, k=K, data=None):
    """A call gives bigpca's call, scikit-learn's, and a judge of their answers."""
    data = X if data is None else data
    return lambda: bigpca.PCA(k).fit(data), lambda: sklearn_pca(k).fit(data), variance_error(X)


def batches(X):
    parts = np.array_split(X, 7)
    return (
        lambda: fit_in_batches(bigpca.PCA(K), parts),
        lambda: fit_in_batches(IncrementalPCA(K), parts),
        variance_error(X),
    )


def fit_transform(X):
    return lambda: fit_and_transform(bigpca.PCA(K), X), lambda: fit_and_transform(sklearn_pca(K), X), variance_error(X)


def transform(X, data=None):
    data = X if data is None else data
    ours, theirs = bigpca.PCA(K).fit(data), sklearn_pca(K).fit(data)
    return lambda: (ours, ours.transform(data)), lambda: (theirs, theirs.transform(data)), score_error(X)


def inverse_transform(X):
    ours, theirs = bigpca.PCA(K).fit(X), sklearn_pca(K).fit(X)
    scores = ours.transform(X)

    def error(answer):
        fitted, rows = answer
        exact = scores[::97].astype(np.float64) @ fitted.components_ + fitted.mean_
        return np.abs(rows[::97] - exact).max() / np.sqrt(fitted.explained_variance_[0])

    return lambda: (ours, ours.inverse_transform(scores)), lambda: (theirs, theirs.inverse_transform(scores)), error


def weights(X):
    """scikit-learn takes no weights, so it repeats the rows."""
    counts = np.random.default_rng(0).integers(1, 3, len(X))
    return (
        lambda: bigpca.PCA(K).fit(X, sample_weight=counts),
        lambda: sklearn_pca(K).fit(X.repeat(counts, axis=0)),
        variance_error(X.repeat(counts, axis=0)),
    )


def scale(X):
    return (
        lambda: bigpca.PCA(K, scale=True).fit(X),
        lambda: sklearn_pca(K).fit(StandardScaler().fit_transform(X)).explained_variance_ * (1 - 1 / len(X)),
        variance_error(X / X.std(axis=0, ddof=1, dtype=np.float64)),
    )


def frame(library, X):
    return pytest.importorskip(library).DataFrame({f"x{index}": column for index, column in enumerate(X.T)})


CALLS = {
    "fit": plain,
    "every component": lambda X: plain(X, None),
    "a share": lambda X: plain(X, 0.8),
    "weights": weights,
    "scale": scale,
    "Fortran": lambda X: plain(X, data=np.asfortranarray(X)),
    "int64": lambda X: plain((1000 * X).astype(np.int64)),
    "pandas": lambda X: plain(X, data=frame("pandas", X)),
    "polars": lambda X: plain(X, data=frame("polars", X)),
    "partial_fit": batches,
    "fit_transform": fit_transform,
    "transform": transform,
    "transform pandas": lambda X: transform(X, frame("pandas", X)),
    "inverse_transform": inverse_transform,
}

FIRST_CALL = """
    import importlib, time, numpy
    X, PCA = numpy.load(sys.argv[1]), importlib.import_module(sys.argv[2]).PCA
    started = time.perf_counter()
    PCA(9, svd_solver="covariance_eigh").fit_transform(X)
    seconds = time.perf_counter() - started
"""
FIT_BY_HAND = """
    import pathlib, pickle, numpy
    from sklearn.decomposition import PCA
    pca = PCA(9, svd_solver="covariance_eigh").fit(numpy.load(sys.argv[1]))
    pathlib.Path(sys.argv[2]).write_bytes(pickle.dumps(pca))
"""
TRANSFORM_BY_HAND = """
    import pathlib, pickle, numpy
    pca = pickle.loads(pathlib.Path(sys.argv[1]).read_bytes())
    numpy.save(sys.argv[3], pca.transform(numpy.load(sys.argv[2])))
"""


def on(shapes):
    return pytest.mark.parametrize("X", shapes, indirect=True, ids=[f"{t}-{n}x{d}" for t, n, d in shapes])


@pytest.fixture
def X(request, size):
    dtype, n, d = request.param
    return make_data(size.rows(n, fewest=size.pick(tiny=500, quick=30_011, full=n)), d, dtype)


@pytest.mark.parametrize("call", CALLS)
@on([TINY, SMALL, MIDDLING, LARGE, WIDE])
def test_library(race, size, X, call):
    ours, theirs, error = CALLS[call](X)
    calls = 20 if X.size < 10**5 and size.rounds > 1 else 1
    results = race(ours, {"scikit-learn": theirs}, error=error, targets={"scikit-learn": 1}, calls=calls)
    assert results["bigpca"].error < 1e-5


@linux_only
@on([TINY, MIDDLING, LARGE])
def test_first_fit_transform(race, path, X):
    """In a fresh process, after the imports."""
    np.save(path, X)
    race(script(FIRST_CALL, path, "bigpca"), {"scikit-learn": script(FIRST_CALL, path, "sklearn.decomposition")})


@linux_only
@pytest.mark.parametrize("action", ["fit", "transform"])
@on([TINY, LARGE])
def test_command(race, path, X, action):
    """From start to exit, against a script."""
    np.save(path, X)
    model, pickled, scores, their_scores = (path.with_name(name) for name in ("m.npz", "m.pickle", "a.npy", "b.npy"))
    if action == "fit":
        race(command("fit", path, "-k", K, "-o", model), {"scikit-learn": script(FIT_BY_HAND, path, pickled)})
        assert variance_error(X)(bigpca.load(model)) < 1e-5
    else:
        (pca := bigpca.PCA(K).fit(X)).save(model)
        pickled.write_bytes(pickle.dumps(sklearn_pca(K).fit(X)))
        by_hand = script(TRANSFORM_BY_HAND, pickled, path, their_scores)
        race(command("transform", model, path, "-o", scores), {"scikit-learn": by_hand})
        assert score_error(X)((pca, np.load(scores))) < 1e-5
