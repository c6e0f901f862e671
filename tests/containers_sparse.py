"""Sparse containers. Most test data is full, so a fixture sends it to the sparse kernel all the same."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
from scipy import sparse

from tests.containers import Container, is_native, uneven_blocks
from tests.containers_gpu import GPU


def scipy_holds(dtype: np.dtype) -> bool:
    return is_native(dtype) and dtype != np.float16


def shuffled_coo(X: np.ndarray, folder: Path) -> Any:
    matrix = sparse.coo_array(X)
    order = np.random.default_rng(0).permutation(matrix.nnz)
    return sparse.coo_array((matrix.data[order], (matrix.row[order], matrix.col[order])), X.shape)


def sparse_chunks(X: np.ndarray, folder: Path) -> Any:
    array = pytest.importorskip("dask.array").from_array(X, (tuple(map(len, uneven_blocks(X))), -1), name=False)
    return array.map_blocks(sparse.csr_array, meta=sparse.csr_array((0, 0), dtype=X.dtype))


def sparse_container(name: str, wrap: Any, fixture: str = "sparse_at_any_density", **more: Any) -> Container:
    return Container(name, wrap, fixture=fixture, holds=scipy_holds, **more)


CONTAINERS = [
    sparse_container("csr-jit", lambda X, folder: sparse.csr_array(X), "sparse_jit"),
    sparse_container("csc-matrix", lambda X, folder: sparse.csc_matrix(X)),
    sparse_container("csr-iterator", lambda X, folder: map(sparse.csr_array, uneven_blocks(X)), repeatable=False),
    sparse_container("dask-csr", sparse_chunks),
    Container("coo-densified", shuffled_coo, holds=scipy_holds),
    Container("gpu-csr", lambda X, folder: sparse.csr_array(X), {"backend": "cupy"}, holds=scipy_holds, **GPU),
]
