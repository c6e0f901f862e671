"""A few rows in a NumPy array, as a service sends them: the projector that a pass would use, kept with the model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bigpca._util.blas import blas_threads
from bigpca.core.model import Model
from bigpca.core.projection import Projection
from bigpca.core.schema import Schema
from bigpca.kernels.base import Projector
from bigpca.kernels.choice import is_tiny, projection_kernel
from bigpca.kernels.projection import projector_for
from bigpca.options import Options
from bigpca.passes.project import lanes_for

STORED_TYPES = (np.dtype(np.float32), np.dtype(np.float64))
UNTHREADED_PRODUCTS = 2**18
"""BLAS uses one thread for this many of its own accord. Telling it to would double the time of one row."""


@dataclass(frozen=True, slots=True)
class _Ready:
    project: Projector
    """The portable kernel's, which any number of threads can share."""
    block_rows: int
    dtype: np.dtype


def project_small(X: Any, model: Model, projection: Projection, options: Options) -> np.ndarray | None:
    """What a pass over `X` would give, bit for bit. None if it takes a pass, to do the work or to explain an error."""
    if type(X) is not np.ndarray or X.ndim != 2 or X.dtype not in STORED_TYPES or not X.size:
        return None
    (n_rows, d), width, shape = X.shape, projection.width, projection.affine.matrix.shape
    is_plain = options.backend in ("auto", "numpy") and options.memory_limit is None and not projection.preparation
    if not (is_plain and d == shape[0] and is_tiny(n_rows, d, width)) or projection.after:
        return None
    key = projection, X.dtype, options.precision
    ready = model.cache.get(key) or model.cache.setdefault(key, _ready(X, projection, options))
    out, step = np.empty((n_rows, width), ready.dtype), ready.block_rows
    if n_rows <= step and X.size * shape[1] <= UNTHREADED_PRODUCTS:
        return out if ready.project(X, out) else None
    with blas_threads(1):
        for start in range(0, n_rows, step):
            if not ready.project(X[start : start + step], out[start : start + step]):
                return None
    return out


def _ready(X: np.ndarray, projection: Projection, options: Options) -> _Ready:
    dtype = projection.dtype(X.dtype)
    lanes = lanes_for(projection, X.dtype, dtype, options)
    kernel = projection_kernel(len(X), Schema(X.shape[1], X.dtype), projection.width, lanes)
    return _Ready(projector_for(kernel, projection), kernel.projection_rows(*projection.affine.matrix.shape), dtype)
