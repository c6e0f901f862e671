"""An adapter a rival. Each gives a call for `race`, or None if its library is not installed."""

from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

Call = Callable[[], Any]


def optional(module: str, name: str) -> Any:
    return getattr(import_module(module), name) if find_spec(module.partition(".")[0]) else None


def numpy_fit(X: np.ndarray, k: int) -> Call:
    return lambda: np.linalg.eigh(np.cov(X, rowvar=False))[0][::-1][:k]


def pca_fit(library: str, X: np.ndarray, k: int) -> Call | None:
    """scikit-learn's or sklearnex's PCA, with the fastest solver that uses every row."""
    PCA = optional(f"{library}.decomposition", "PCA")
    return PCA and (lambda: PCA(k, svd_solver="covariance_eigh").fit(X))


def pca_transform(library: str, X: np.ndarray, k: int) -> Call | None:
    fit = pca_fit(library, X, k)
    return fit and partial(_transform, fit(), X)


def incremental_fit(library: str, batches: Callable[[], Iterable[np.ndarray]], k: int) -> Call | None:
    module = {"sklearn": "sklearn.decomposition", "sklearnex": "sklearnex.preview.decomposition"}[library]
    IncrementalPCA = optional(module, "IncrementalPCA")
    return IncrementalPCA and (lambda: fit_in_batches(IncrementalPCA(k), batches()))


def fit_in_batches(pca: Any, batches: Iterable[np.ndarray]) -> np.ndarray:
    for batch in batches:
        pca.partial_fit(batch)
    return pca.explained_variance_  # asked for here, so that a lazy solve is timed


def _transform(pca: Any, X: np.ndarray) -> tuple[Any, np.ndarray]:
    return pca, pca.transform(X)
