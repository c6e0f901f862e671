"""An adapter a rival. Each gives a call for `race`, or None if its library is not installed."""

from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import decomposition

Call = Callable[[], Any]


def optional(module: str, name: str) -> Any:
    return getattr(import_module(module), name) if find_spec(module.partition(".")[0]) else None


def numpy_fit(X: np.ndarray, k: int) -> Call:
    return lambda: np.linalg.eigh(np.cov(X, rowvar=False))[0][::-1][:k]


def sklearn_pca(k: float | None) -> Any:
    return decomposition.PCA(k, svd_solver="covariance_eigh")


def load_and_fit(path: Path, k: int) -> Call:
    return lambda: sklearn_pca(k).fit(np.load(path))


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


def dask_ml_fit(array: Any, k: int, **options: Any) -> Call | None:
    PCA = optional("dask_ml.decomposition", "PCA")
    return PCA and (lambda: PCA(k, random_state=0, **options).fit(array))


def faiss_fit(X: np.ndarray, k: int) -> Call | None:
    PCAMatrix = optional("faiss", "PCAMatrix")

    def fit() -> np.ndarray:
        pca = PCAMatrix(X.shape[1], k)
        pca.max_points_per_d = len(X)  # or it would take a sample
        pca.train(X)
        return optional("faiss", "vector_to_array")(pca.eigenvalues)[:k] / (len(X) - 1)

    return PCAMatrix and fit


def scanpy_fit_transform(X: Any, k: int) -> Call | None:
    pca = optional("scanpy.preprocessing", "pca")
    return pca and (lambda: pca(X, k, svd_solver="covariance_eigh", return_info=True)[3])


def fit_and_transform(pca: Any, X: Any) -> Any:
    pca.fit_transform(X)
    return pca


def fit_in_batches(pca: Any, batches: Iterable[np.ndarray]) -> np.ndarray:
    for batch in batches:
        pca.partial_fit(batch)
    return pca.explained_variance_  # asked for here, so that a lazy solve is timed


def _transform(pca: Any, X: np.ndarray) -> tuple[Any, np.ndarray]:
    return pca, pca.transform(X)
