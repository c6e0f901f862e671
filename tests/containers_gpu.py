"""Data on a GPU, and host data streamed through one."""

import sys
from importlib import import_module

import numpy as np
import pytest
from scipy import sparse

from tests.containers import Container, is_native, npy_folder, pandas_columns, reused_buffer, uneven_blocks


def to_device(X):
    return sys.modules["cupy"].asarray(X)


def strided_on_device(X, folder):
    return to_device(np.repeat(X[::-1], 2, axis=1))[::-1, ::2]


def sparse_on_device(X, folder):
    return import_module("cupyx.scipy.sparse").csr_matrix(sparse.csr_matrix(X))


def on_gpu(name, wrap, holds=is_native, **more):
    return Container(name, wrap, to_numpy=lambda scores: scores.get(), holds=holds, **GPU, **more)


def streamed(name, wrap, **more):
    return Container(name, wrap, {"backend": "cupy"}, **GPU, **more)


GPU = {"fixture": "cupy", "marks": (pytest.mark.gpu,)}
CONTAINERS = [
    on_gpu("cupy", lambda X, folder: to_device(X)),
    on_gpu("cupy-fortran", lambda X, folder: to_device(np.ascontiguousarray(X.T)).T),
    on_gpu("cupy-strided", strided_on_device),
    on_gpu("cupy-iterator", lambda X, folder: map(to_device, uneven_blocks(X)), repeatable=False),
    on_gpu("cupy-sparse", sparse_on_device, holds=lambda dtype: dtype in ("f4", "f8")),
    streamed("gpu-array", lambda X, folder: X),
    streamed("gpu-npy-folder", npy_folder),
    streamed("gpu-iterator", reused_buffer, repeatable=False),
    streamed("gpu-pandas", pandas_columns, holds=is_native),
]
