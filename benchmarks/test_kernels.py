"""Input that has a CPU kernel of its own: missing values, wide integers, sparse rows, and statistics of rows."""

import numpy as np
import pytest
from sklearn.decomposition import PCA as Rival
from sklearn.decomposition import TruncatedSVD

import bigpca
from benchmarks import rivals
from benchmarks.data import make_data, make_sparse, variance_error
from benchmarks.processes import script
from benchmarks.test_shapes import leading_error

FIRST_CALL = """
    import importlib, os, time
    import numpy as np

    os.environ["BIGPCA_CACHE"] = sys.argv[2]
    X, PCA = np.load(sys.argv[3]), importlib.import_module(sys.argv[1]).PCA
    started = time.perf_counter()
    PCA(10).fit(X).transform(X)
    seconds = time.perf_counter() - started
"""


def race_fit(race, pca, X, rival, error, target):
    ours = race(lambda: pca.fit(X), {"scikit-learn": rival}, error=error, targets={"scikit-learn": target})["bigpca"]
    race.note(kernel=pca.fit_info_.kernel, passes=pca.fit_info_.passes)
    return ours.error


def test_scattered_missing_values(race, size):
    """2% of the values are missing, so nearly every row lacks some."""
    X = make_data(size.rows(400_000), 256)
    X[np.random.default_rng(0).random(X.shape, np.float32) < 0.02] = np.nan
    error = variance_error(np.where(np.isnan(X), np.nanmean(X, axis=0, dtype=np.float64), X))

    def rival():
        return rivals.sklearn_pca(16).fit(np.where(np.isnan(X), np.nanmean(X, axis=0), X))

    assert race_fit(race, bigpca.PCA(16, missing="mean"), X, rival, error, 4) < 1e-5


def test_twelve_bit_counts(race, size):
    rows = make_data(size.rows(400_000), 224) - 1
    X = (2048 + rows * (512 / rows[:1000].std())).clip(0, 4095).astype(np.uint16)
    assert race_fit(race, bigpca.PCA(16), X, rivals.pca_fit("sklearn", X, 16), variance_error(X), 5) < 1e-12


@pytest.mark.parametrize(("values", "target"), [("counts", 6), ("logarithms", 1)])
def test_sparse(race, size, values, target):
    """Against ARPACK. Only whole numbers get 16-bit products."""
    X = make_sparse(size.rows(80_000), size.pick(tiny=200, quick=2300, full=2300), 0.08)
    X = X if values == "counts" else X.log1p()
    rival = Rival(50, svd_solver="arpack", random_state=0)
    assert race_fit(race, bigpca.PCA(50), X, lambda: rival.fit(X), leading_error(X, 50), target) < 1e-5


def test_sparse_text(race, size):
    """Against `TruncatedSVD`, which does not centre. An error is the largest residual in that side's own problem."""
    X = make_sparse(size.rows(100_000), size.pick(tiny=3000, quick=20_000, full=50_000), 0.002)
    rival = TruncatedSVD(100, random_state=0)

    def error(fitted):
        components = fitted.components_.T.astype(np.float64)
        scores = X @ components
        image = X.T @ (scores if fitted is rival else scores - scores.mean(axis=0))
        values = fitted.singular_values_.astype(np.float64) ** 2
        return np.linalg.norm(image - components * values, axis=0).max() / values[0]

    assert race_fit(race, bigpca.PCA(100), X, lambda: rival.fit(X), error, 2) < 1e-5


def test_reconstruction_error(race, size):
    """The error is the largest in a sample of rows, as a share of that row's own result."""
    X = make_data(size.rows(200_000), 768)
    pca, peer = bigpca.PCA(128).fit(X), rivals.sklearn_pca(128).fit(X)

    def rival():
        residuals = peer.inverse_transform(peer.transform(X))
        residuals -= X
        return peer, np.einsum("ij,ij->i", residuals, residuals)

    def error(answer):
        fitted, found = answer
        rows, components = X[::97].astype(np.float64) - fitted.mean_, fitted.components_.astype(np.float64)
        return np.abs(found[::97] / ((rows - rows @ components.T @ components) ** 2).sum(axis=1) - 1).max()

    others, targets = {"scikit-learn": rival}, {"scikit-learn": 3}
    assert race(lambda: (pca, pca.reconstruction_error(X)), others, error=error, targets=targets)["bigpca"].error < 1e-5


@pytest.mark.parametrize("code", ["cached", "compiled"])
def test_first_call(race, path, code):
    """The first fit and transform of 30,000 x 57 in a process, with and without machine code from an earlier one."""
    np.save(path, X := make_data(30_000, 57))
    arguments = path.parent / "cache" if code == "cached" else "", path
    others = {"scikit-learn": script(FIRST_CALL, "sklearn.decomposition", *arguments)}
    results = race(script(FIRST_CALL, "bigpca", *arguments), others)
    lost = results["bigpca"].seconds - results["scikit-learn"].seconds
    race.budget("ms lost to scikit-learn", 1000 * lost, 50)
    race.note(error=float(variance_error(X)(bigpca.PCA(10).fit(X))))
