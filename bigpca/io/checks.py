"""Refusals that every source shares. Some wording is scikit-learn's, which its checks look for."""

from typing import Any

import numpy as np

from bigpca._util.arrays import to_host
from bigpca.core.schema import Columns, Schema


def schema_of(shape: tuple[int, ...], dtype: np.dtype, name: str = "X", columns: Columns = None) -> Schema:
    """The schema of a matrix, or an error that says why it is not a matrix of real numbers."""
    if dtype.names:
        raise ValueError(f"{name} must hold numbers, but holds records. Make a data frame of it first.")
    if len(shape) > 2:
        raise ValueError(
            f"Expected a 2D array of rows and columns, but {name} has shape {shape}. "
            "To take rows along its first axis and flatten each one, pass it through bigpca.scan."
        )
    if len(shape) != 2:
        raise ValueError(
            f"Expected a 2D array of rows and columns, but {name} has shape {shape}. Reshape your data: "
            "reshape(-1, 1) makes one column, and reshape(1, -1) one row."
        )
    if shape[1] == 0:
        raise ValueError(f"{name} has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    if dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} has type {dtype}.")
    if dtype.kind == "V" and dtype.name == "bfloat16":
        dtype = np.dtype(np.float32)
    if dtype.kind not in "biufO":
        raise ValueError(f"{name} must hold numbers, but has type {dtype}.")
    if dtype.kind == "O" or dtype.itemsize > 8:
        dtype = np.dtype(np.float64)
    return Schema(shape[1], dtype if dtype.isnative else dtype.newbyteorder("="), columns)


def real_numbers(given: Any, name: str) -> np.ndarray:
    """`given` on the host, with NaN for what is masked."""
    values = np.asanyarray(to_host(given))
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, but has type {values.dtype}.")
    return np.asarray(np.ma.filled(values.astype(np.float64), np.nan) if np.ma.is_masked(values) else values)


def checked_weights(sample_weight: Any, n_rows: int | None) -> np.ndarray:
    """Row weights as a NumPy vector, in their own type so that they are not copied."""
    weights = real_numbers(sample_weight, "sample_weight")
    if weights.ndim == 0 and n_rows is not None:
        weights = np.broadcast_to(weights, n_rows)
    if weights.ndim != 1 or n_rows not in (None, len(weights)):
        rows = "" if n_rows is None else f" ({n_rows})"
        raise ValueError(f"sample_weight must have one number a row{rows}, but has shape {weights.shape}.")
    if len(weights) and not (weights.min() >= 0 and np.isfinite(weights.max())):
        row = int(np.argmin(np.isfinite(weights) & (weights >= 0)))
        raise ValueError(f"sample_weight must be finite and not negative, but is {weights[row]} at row {row}.")
    return weights
