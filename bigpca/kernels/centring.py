"""Subtracting an origin from rows, on the host or on a GPU."""

import numpy as np

from bigpca._util.arrays import Array, namespace

CACHED_VALUES = 2**16
"""The float64 values that a core's cache holds beside their source."""


SHORT_ROW = 32
"""NumPy's broadcasting pays for each row. Under this many columns, it is quicker to write a vector out for each."""


def subtract(values: Array, origin: Array) -> Array:
    """`values - origin` as a new array of `origin`'s type, without first rounding 64-bit integers."""
    xp, origin = namespace(values), for_each_row(origin, values)
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8 and not _float64_holds(values):
        low = values & 0x7FF  # what is left has 53 bits, as a float64 does
        difference = xp.subtract(values - low, origin, dtype=origin.dtype)
        difference += low
        return difference
    return xp.subtract(values, origin).astype(origin.dtype, copy=False)


def for_each_row(vector: Array, rows: Array) -> Array:
    """`vector`, in the form that is quickest to add to each of `rows`."""
    short = isinstance(rows, np.ndarray) and rows.shape[1:] == vector.shape and len(vector) < SHORT_ROW
    return vector[None].repeat(len(rows), axis=0) if short and rows.flags.c_contiguous else vector


def _float64_holds(integers: Array) -> bool:
    """Looking takes a third of the time that splitting them does. On a GPU it would make the host wait."""
    return isinstance(integers, np.ndarray) and -(2**53) <= integers.min(initial=0) <= integers.max(initial=0) <= 2**53
