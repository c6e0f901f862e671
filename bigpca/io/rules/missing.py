"""What means "missing", besides NaN, nulls and masks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bigpca._util.arrays import Array, is_sparse, namespace, score_dtype, summed, with_values

MISSING_WORDS = (
    *("", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "null", "none", "missing"),
    *("\\n", "?", "-", "--", ".", "\u2013", "\u2014"),
)
"""In any case, and with any spaces around them."""


def missing_words(na_values: Sequence[str] = ()) -> frozenset[str]:
    return frozenset(word.strip().lower() for word in (*MISSING_WORDS, *na_values))


def sentinels(na_values: Sequence[str]) -> tuple[tuple[float, ...], tuple[str, ...]]:
    """The numbers among `na_values`, and the words."""
    numbers, words = [], []
    for text in na_values:
        try:
            numbers.append(float(text))
        except ValueError:
            words.append(text)
    return tuple(numbers), tuple(words)


def dtype_with_nan(dtype: np.dtype) -> np.dtype:
    """The type in which values are read if some are missing. It gives results the type that they have if none is."""
    return score_dtype(dtype)


def with_roundings(numbers: Sequence[float], dtype: Any = np.float32) -> list[float]:
    """-999.9 is another number in float32, so it is sought as both."""
    with np.errstate(over="ignore"):
        rounded = np.array(numbers, dtype).tolist()
    return list({*numbers, *(each for each in rounded if np.isfinite(each) and each)})


def without_sentinels(numbers: Sequence[float], values: Array) -> Array:
    """A copy with NaN for these numbers."""
    if is_sparse(values):
        rows = summed(values.tocsr())
        return with_values(rows, without_sentinels(numbers, rows.data))
    result = values.astype(dtype_with_nan(values.dtype))
    dtype = values.dtype if values.dtype == np.float16 else np.float32
    for mark in with_roundings(numbers, dtype) if values.dtype.kind == "f" else numbers:
        result[result == namespace(result).float64(mark)] = np.nan
    return result


def from_objects(values: np.ndarray) -> np.ndarray:
    """An array of Python objects as float64, with NaN for None, pandas' NA and the words that mean missing."""
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError):
        words = missing_words()
        is_missing = np.vectorize(lambda value: str(value).strip().lower() in words, [bool])(values)
        return np.where(is_missing, np.nan, values).astype(np.float64)
