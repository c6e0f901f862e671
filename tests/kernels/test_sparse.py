"""Sparse input gives what the dense matrix does, and is never dense as a whole."""

import numpy as np
import pytest
from scipy import sparse

import bigpca
from tests.contract.test_memory import peak_bytes
from tests.reference import assert_promises, assert_scores

SOLVERS = ["covariance_eigh", "gram_eigh", "krylov", "full"]


def counts(n_rows=300, n_features=70, dtype=np.float64, density=0.08, seed=0):
    rng = np.random.default_rng(seed)
    filled = rng.random((n_rows, n_features)) < density * np.linspace(0, 2, n_features)
    return (filled * rng.integers(1, 20, filled.shape)).astype(dtype)


@pytest.fixture(params=["scipy", "jit"])
def kernel(request):
    if request.param == "jit":
        request.getfixturevalue("jit_for_any_job")


def untidy(X):
    """CSR in which each value is stored in two parts, out of order, beside explicit zeros."""
    rng, entries = np.random.default_rng(0), sparse.coo_array(X)
    rows, columns = (np.concatenate([index, index, index[:9]]) for index in (entries.row, entries.col))
    values = np.concatenate([entries.data - 1, np.ones_like(entries.data), np.zeros(9, X.dtype)])
    order = np.lexsort((rng.random(len(rows)), rows))
    return sparse.csr_array((values[order], columns[order], np.searchsorted(rows[order], range(len(X) + 1))), X.shape)


def with_long_indices(X):
    matrix = sparse.csr_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


FORMS = {
    **{name: getattr(sparse, name) for name in ("csr_matrix", "csc_array", "coo_matrix", "lil_array", "bsr_array")},
    "untidy CSR": untidy,
    "untidy CSC": lambda X: untidy(X.T).T,
    "untidy COO": lambda X: untidy(X).tocoo(),
    "64-bit indices": with_long_indices,
}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("form", FORMS)
def test_every_format_with_a_full_column_far_from_zero(form, solver, kernel):
    X = counts(dtype=np.float32)
    X[:, 5] += 1e4
    matrix = FORMS[form](X)
    before = [np.copy(getattr(matrix, name, 0)) for name in ("data", "indices", "row")] if form != "lil_array" else []
    pca = bigpca.PCA(8, svd_solver=solver)
    assert_scores(pca.fit_transform(matrix), pca, assert_promises(pca, X))
    assert pca.fit_info_.kernel.endswith("sparse")
    for name, array in zip(("data", "indices", "row"), before, strict=False):
        np.testing.assert_array_equal(getattr(matrix, name, 0), array, "the input was changed")


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("seed", range(7))
def test_random_options(solver, seed, kernel, monkeypatch):
    monkeypatch.setattr("bigpca.kernels.sparse.LONGEST_SUM", 100)
    monkeypatch.setattr("bigpca.passes.plan.SMALLEST_PARTITION", 2**12)
    rng = np.random.default_rng(seed)
    n, d = rng.integers(20, 400, 2)
    X = counts(n, d, rng.choice(["?", "u1", "i4", "i8", "f4", "f8"]), rng.uniform(0.005, 0.1), seed)
    if X.itemsize == 8:  # a full column, a constant one, and one with a single zero
        X[:, :3] += 2**60 if X.dtype.kind == "i" and seed % 3 == 0 else 10**8
        X[:, 1], X[n // 2, 2] = X[0, 1], 0 if seed % 4 == 0 else X[0, 2]
    weights = rng.integers(0, 5, n) + (np.arange(n) < 3) if seed % 2 else None
    options = {"center": seed % 5 > 0 or X.max() > 1e9, "scale": bool(rng.integers(2))}
    pca, matrix = (
        bigpca.PCA(7, svd_solver=solver, **options),
        sparse.coo_array(X).asformat(rng.choice(["csr", "csc", "coo"])),
    )
    assert_scores(pca.fit_transform(matrix, sample_weight=weights), pca, assert_promises(pca, X, sample_weight=weights))


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_matrix_with_no_entries(solver, kernel):
    pca = bigpca.PCA(2, svd_solver=solver)
    assert not pca.fit_transform(sparse.csr_array((9, 4))).any() and not pca.explained_variance_.any()


def test_an_iterator_may_mix_sparse_and_dense_blocks():
    X = counts()
    blocks = [sparse.csr_array(X[:50]), X[50:90], sparse.coo_matrix(X[90:91]), sparse.csc_array(X[91:])]
    for order in blocks, [X[:50], *blocks[1:]]:
        pca = bigpca.PCA(5).fit(iter(order))
        assert_scores(pca.transform(iter(order)), pca, assert_promises(pca, X))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix])
def test_dask_chunks_cut_both_ways(solver, kind):
    X = counts()
    array = pytest.importorskip("dask.array").from_array(X, (70, 30)).map_blocks(kind, meta=kind((0, 0)))
    pca = bigpca.PCA(5, svd_solver=solver).fit(array)
    assert_scores(pca.transform(array).compute(), pca, assert_promises(pca, X))


def test_partial_fit_missing_values_and_row_statistics():
    X = counts()
    pca = bigpca.PCA(5)
    for block in np.split(X, [1, 120]):
        pca.partial_fit(sparse.csr_array(block))
    assert_promises(pca, X)
    X[3, 60] = np.nan
    for missing in "drop", "mean":
        ours, dense = (bigpca.PCA(5, missing=missing).fit(given) for given in (sparse.csr_array(X), X))
        for method in "transform", "hotelling_t2", "reconstruction_error":
            found = getattr(ours, method)(sparse.csr_array(X))
            np.testing.assert_allclose(found, getattr(dense, method)(X), atol=1e-9)


def test_fuller_matrices_take_the_dense_kernel():
    assert "sparse" not in bigpca.PCA(2).fit(sparse.csr_array(counts(density=0.4))).fit_info_.kernel


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("density", [0.08, 0.4])
@pytest.mark.parametrize("form", ["csr", "csc"])
def test_indices_outside_the_matrix_are_refused(solver, density, form, jit_for_any_job):
    matrix = sparse.csr_array(counts(density=density)).asformat(form)
    matrix.indices[-1] = 10**6
    with pytest.raises(ValueError, match="damaged"):
        bigpca.PCA(2, svd_solver=solver).fit(matrix)


def test_it_is_never_dense_as_a_whole():
    """Dense, this would take 16 GB, and its covariance matrix 3 GB."""
    rng, (n, d) = np.random.default_rng(0), (100_000, 20_000)
    columns = np.minimum(rng.zipf(1.3, 3 * n), d) - 1
    X = sparse.csr_array((rng.random(3 * n), (np.arange(3 * n) // 3, columns)), (n, d))
    pca, scores = bigpca.PCA(3), []
    assert peak_bytes(lambda: scores.append(pca.fit_transform(X))) < 300e6
    np.testing.assert_allclose(np.cov(scores[0].T), np.diag(pca.explained_variance_), atol=1e-12)
    busiest = np.linalg.eigvalsh(np.cov(X[:, :100].toarray().T))[:-4:-1]  # the rest hardly bear on these components
    np.testing.assert_allclose(pca.explained_variance_, busiest, rtol=0.02)
