"""Grid: the shape that each row had before it was flattened, such as that of an image or a climate field."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class Coordinate(NamedTuple):
    dims: tuple[str, ...]
    """Some of the grid's dimensions."""
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Grid:
    """A row is its cells in C order. A cell that is missing in every row is left out of a fit."""

    shape: tuple[int, ...]
    """The stored array's shape without its first axis."""
    dims: tuple[str, ...] | None = None
    """A name for each axis of `shape`, if the container has names."""
    coords: Mapping[str, Coordinate] = field(default_factory=dict)
