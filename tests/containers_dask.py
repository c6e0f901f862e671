"""Dask collections and the Dask backend, for the `container` fixture."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest

from tests import writers
from tests.containers import Container, is_native, npy_folder, pandas_frame, reused_buffer, uneven_blocks
from tests.containers_gpu import GPU, to_device
from tests.containers_sparse import scipy_holds, sparse_chunks


def chunked(X: np.ndarray, folder: Path) -> Any:
    """Cut along both axes, with a chunk of one row and one of none."""
    columns = tuple(len(run) for run in np.array_split(range(X.shape[1]), min(2, X.shape[1]) or 1))
    return pytest.importorskip("dask.array").from_array(X, (tuple(map(len, uneven_blocks(X))), columns), name=False)


def unknown_lengths(X: np.ndarray, folder: Path) -> Any:
    dask, da = pytest.importorskip("dask"), pytest.importorskip("dask.array")
    shape = (np.nan, X.shape[1])
    return da.concatenate([da.from_delayed(dask.delayed(block), shape, X.dtype) for block in uneven_blocks(X)])


def dask_frame(X: np.ndarray, folder: Path) -> Any:
    return pytest.importorskip("dask.dataframe").from_pandas(pandas_frame(X, folder), npartitions=3)


def cupy_chunks(X: np.ndarray, folder: Path) -> Any:
    array = pytest.importorskip("dask.array").from_array(X, (tuple(map(len, uneven_blocks(X))), -1), name=False)
    return array.map_blocks(to_device, meta=to_device(X[:0]))


def chunks_to_host(scores: Any) -> np.ndarray:
    return scores.map_blocks(lambda chunk: chunk.get(), meta=np.empty((0, 0), scores.dtype)).compute()


ON_DASK = {"backend": "dask"}
ON_CLUSTER = {"fixture": "client", "marks": (pytest.mark.slow,)}

CONTAINERS = [
    Container("dask", chunked),
    Container("dask-unknown", unknown_lengths),
    Container("dask-frame", dask_frame, holds=is_native),
    Container("dask-iterator", reused_buffer, ON_DASK, repeatable=False),
    Container("cluster-npy", npy_folder, ON_DASK, **ON_CLUSTER),
    Container("cluster-parquet", writers.parquet, ON_DASK, holds=is_native, **ON_CLUSTER),
    Container("cluster-dask", chunked, **ON_CLUSTER),
    Container("cluster-csr", sparse_chunks, holds=scipy_holds, **ON_CLUSTER),
    Container("dask-cupy", cupy_chunks, to_numpy=chunks_to_host, holds=is_native, **GPU),
    Container("dask-gpu-npy", npy_folder, {"backend": "dask-cupy"}, **GPU),
]
