"""Sparse files whose vectors disagree with each other, or with their shape."""

import numpy as np
import pytest

from tests import writers
from tests.reference import gaussian
from tests.writers import rows_of

X = gaussian(1000) + 100


A = writers.sparse.csr_array(X * (X > 101))
C, O_ = A.tocsc(), A.tocoo()
CSR, CSC = (
    {"format": M.format, "shape": A.shape, "data": M.data, "indices": M.indices, "indptr": M.indptr} for M in (A, C)
)
COO = {"format": "coo", "shape": A.shape, "data": O_.data, "row": O_.row, "col": O_.col}
DAMAGED = {
    "rows from 1": CSC | {"indices": C.indices + 1000},
    "short data": CSC | {"data": C.data[:-50]},
    "rows out of range": COO | {"row": O_.row + 500},
    "negative columns": COO | {"col": O_.col - 1},
    "stale shape": CSR | {"shape": (500, 6)},
    "transposed shape": CSR | {"shape": (6, 1000)},
    "indptr from 1": CSR | {"indptr": A.indptr + 1},
    "falling indptr": CSC | {"indptr": C.indptr[[0, 2, 1, 3, 4, 5, 6]].astype("u8")},
    "fractions": CSR | {"indices": A.indices + 0.5},
    "absurd shape": COO | {"shape": (10**15, 6)},
}


@pytest.mark.parametrize("rows", [0, 1])
@pytest.mark.parametrize("arrays", DAMAGED.values(), ids=DAMAGED)
def test_damage_is_refused(arrays, rows, tmp_path):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match=r"a\.npz.* damaged"):
        rows_of(tmp_path / "a.npz", rows=rows)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_long_runs_of_empty_rows(layout, tmp_path, monkeypatch):
    monkeypatch.setattr("bigpca.io.formats.sparse.RUN_ENTRIES", 64)
    values = np.r_[0 * X[:300], X[:40], 0 * X[:300], X[:1], 0 * X[:200]]
    np.testing.assert_array_equal(rows_of(writers.npz(values, tmp_path, layout)), values)


def test_a_coo_matrix_that_was_changed_in_memory():
    (matrix := A.tocoo(copy=True)).row[0] = 1000
    with pytest.raises(ValueError, match="damaged"):
        rows_of(matrix)
