"""A 2-D histogram that needs no bounds in advance.

The sides of its cells are powers of two, and double until the points fit. So histograms merge exactly.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

MOST_CELLS = 400
"""Along each axis. More than half as many are used."""


class Density(NamedTuple):
    """The cells that hold a row."""

    corners: np.ndarray
    """(2, m) The lower left corner of each."""
    sides: np.ndarray
    """(2,)"""
    counts: np.ndarray
    tickets: np.ndarray
    """The lowest ticket in each, which picks one of its rows to stand for the rest."""

    @classmethod
    def of(cls, points: np.ndarray, sides: np.ndarray, counts: np.ndarray, tickets: np.ndarray) -> "Density":
        """`points` has shape (2, n), and `sides` are the smallest allowed."""
        if not len(counts):
            return cls(points, sides, counts, tickets)
        low, high = points.min(axis=1), points.max(axis=1)
        while (crowded := high // sides - low // sides >= MOST_CELLS).any():
            sides = np.where(crowded, 2 * sides, sides)
        origin = (low // sides)[:, None]
        x, y = (np.floor(points / sides[:, None]) - origin).astype(np.intp)
        cells = x * MOST_CELLS + y
        totals, lowest = np.bincount(cells, counts), np.full(MOST_CELLS**2, np.iinfo(np.uint64).max, np.uint64)
        np.minimum.at(lowest, cells, tickets)
        held = np.flatnonzero(totals)
        return cls((origin + np.divmod(held, MOST_CELLS)) * sides[:, None], sides, totals[held], lowest[held])

    @classmethod
    def merged(cls, parts: Sequence["Density"]) -> "Density":
        corners, sides, counts, tickets = zip(*parts, strict=True)
        return cls.of(np.hstack(corners), np.maximum.reduce(sides), np.hstack(counts), np.hstack(tickets))

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """Left, right, bottom and top."""
        (left, bottom), (right, top) = self.corners.min(axis=1), self.corners.max(axis=1) + self.sides
        return left, right, bottom, top

    def image(self, values: np.ndarray, empty: float) -> np.ndarray:
        """A value or a colour for each cell, laid out with y first."""
        x, y = np.rint((self.corners.T - self.corners.min(axis=1)) / self.sides).astype(np.intp).T
        image = np.full((y.max() + 1, x.max() + 1, *values.shape[1:]), empty, float)
        image[y, x] = values
        return image
