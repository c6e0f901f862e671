"""Data for `bigpca demo`, and its right answer from plain NumPy, which shares nothing with the engine."""

from pathlib import Path

import numpy as np

from bigpca._util.blas import blas_threads
from bigpca.io.writers.npy import NpySink

BLOCK_ROWS = 8192
MEAN = 100.0
"""Large against the spread, so that a fit which did not centre before it multiplied would fail the check."""


@blas_threads(1)  # on blocks this small, more threads mostly wait for each other
def write_rows(path: Path, n_rows: int, n_features: int) -> np.ndarray:
    """Write float32 rows whose variances fall as 1/i along random directions, and return the stored variances."""
    rng = np.random.default_rng(0)
    directions = np.linalg.qr(rng.standard_normal((n_features, n_features)))[0]
    mixing = (directions / np.sqrt(np.arange(1, n_features + 1))[:, None]).astype(np.float32)
    path.touch()
    sink = NpySink(path, n_features, mixing.dtype, mixing.dtype)
    sums, products = np.zeros(n_features), np.zeros((n_features, n_features))
    for start in range(0, n_rows, BLOCK_ROWS):
        rows = rng.standard_normal((min(BLOCK_ROWS, n_rows - start), n_features), np.float32) @ mixing + MEAN
        sink.write(start, rows)
        shifted = rows.astype(np.float64) - MEAN
        sums += shifted.sum(axis=0)
        products += shifted.T @ shifted
    sink.finish(n_rows)
    return np.linalg.eigvalsh((products - np.outer(sums, sums) / n_rows) / (n_rows - 1))[::-1]


def variance_error(found: np.ndarray, exact: np.ndarray) -> float:
    """The worst error, as a share of the largest variance."""
    return float(np.abs(found - exact[: len(found)]).max() / exact[0])


def score_error(found: np.ndarray, rows: np.ndarray, mean: np.ndarray, components: np.ndarray) -> float:
    """The worst error, as a share of the largest score."""
    exact = (rows.astype(np.float64) - mean) @ components.T
    return float(np.abs(found - exact).max() / np.abs(exact).max())
