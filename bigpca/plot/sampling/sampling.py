"""Even samples and extreme rows, in fixed memory and whatever the order in which rows are seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

GOLDEN = 0x9E3779B97F4A7C15
"""2^64 over the golden ratio. It is odd, so multiplying by it can be undone."""


def tickets(rows: np.ndarray) -> np.ndarray:
    """A number for each row, such that those with the lowest, however many, are evenly spread over all the rows.

    Unlike every n-th row, they also cover each phase of periodic data.
    """
    return rows.astype(np.uint64) * np.uint64(GOLDEN)


def holders(tickets: np.ndarray) -> np.ndarray:
    """The rows that have these tickets."""
    return (tickets * np.uint64(pow(GOLDEN, -1, 2**64))).astype(np.int64)


class Lowest(NamedTuple):
    """The `size` rows with the lowest keys, in rising order. Of rows that tie, the first comes first."""

    size: int
    keys: np.ndarray
    rows: np.ndarray
    values: np.ndarray
    """A row of numbers for each."""

    @classmethod
    def of(cls, size: int, keys: np.ndarray, rows: np.ndarray, values: np.ndarray) -> "Lowest":
        low = np.flatnonzero(keys <= np.partition(keys, size)[size]) if len(keys) > size else np.arange(len(keys))
        kept = low[np.argsort(keys[low], kind="stable")[:size]]
        return cls(size, keys[kept], rows[kept], values[kept])

    @classmethod
    def merged(cls, parts: Sequence["Lowest"]) -> "Lowest":
        """`parts` are in the order of their rows."""
        return cls.of(parts[0].size, *map(np.concatenate, zip(*(part[1:] for part in parts), strict=True)))

    def first(self, size: int) -> "Lowest":
        """The `size` lowest, in the order of their rows."""
        order = np.argsort(self.rows[:size])
        return Lowest(size, self.keys[order], self.rows[order], self.values[order])
