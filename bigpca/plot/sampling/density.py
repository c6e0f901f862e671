"""A 2-D histogram that needs no bounds in advance.

The sides of its cells are powers of two, and double until the points fit. So histograms merge exactly.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

MOST_CELLS = 400
"""Along each axis. More than half as many are used."""
TILE, ROWS_A_TILE = 16, 8
"""The cells along each side of a tile, and the rows that are kept from every tile so that remote rows can be shown."""
MOST_TILES = MOST_CELLS // TILE + 1


class Density(NamedTuple):
    """The cells that hold a row."""

    corners: np.ndarray
    """(2, m) The lower left corner of each."""
    sides: np.ndarray
    """(2,)"""
    counts: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, sides: np.ndarray, counts: np.ndarray | None = None) -> "Density":
        """`points` has shape (2, n), and `sides` are the smallest allowed."""
        if not points.size:
            return cls(points, sides, np.zeros(0))
        low, high = points.min(axis=1), points.max(axis=1)
        while (crowded := high // sides - low // sides >= MOST_CELLS).any():
            sides = np.where(crowded, 2 * sides, sides)
        origin = (low // sides)[:, None]
        x, y = (np.floor(points / sides[:, None]) - origin).astype(np.intp)
        totals = np.bincount(x * MOST_CELLS + y, counts)
        held = np.flatnonzero(totals > 0)
        return cls((origin + np.divmod(held, MOST_CELLS)) * sides[:, None], sides, totals[held])

    @classmethod
    def merged(cls, parts: Sequence["Density"]) -> "Density":
        corners, sides, counts = zip(*parts, strict=True)
        return cls.of(np.hstack(corners), np.maximum.reduce(sides), np.hstack(counts))

    def tiles(self, points: np.ndarray) -> np.ndarray:
        """A small number for the tile of each of some points that were counted."""
        tiles = np.floor(points / (TILE * self.sides[:, None]))
        x, y = (tiles - tiles.min(axis=1, initial=np.inf, keepdims=True)).astype(np.intp)
        return x * MOST_TILES + y

    def are_remote(self, points: np.ndarray) -> np.ndarray:
        """Whether each of those points is in a tile so empty that its cells, which may be under a pixel, need dots."""
        filled, asked = np.split(self.tiles(np.hstack([self.corners, points])), [len(self.counts)])
        return np.bincount(filled)[asked] <= ROWS_A_TILE

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """Left, right, bottom and top."""
        (left, bottom), (right, top) = self.corners.min(axis=1), self.corners.max(axis=1) + self.sides
        return left, right, bottom, top

    def image(self) -> np.ndarray:
        """The counts with y first, and NaN in empty cells."""
        x, y = np.rint((self.corners.T - self.corners.min(axis=1)) / self.sides).astype(np.intp).T
        image = np.full((y.max() + 1, x.max() + 1), np.nan)
        image[y, x] = self.counts
        return image
