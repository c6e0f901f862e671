"""Outputs: the columns that one pass makes of each row, side by side."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bigpca.core.projection import Projection

LARGEST_CONTRIBUTORS = 3


class Statistic(NamedTuple):
    """A column of T-squared or Q, or the columns that say which features a row's alarm is due to."""

    name: str
    projection: Projection
    score_weights: np.ndarray | None = None
    """If given, it is the sum of the squared scores times these, which spares a second product."""
    limit: float | None = None
    """If given, a row above it gets the numbers of the features that contribute most, and any other row gets -1s."""

    @property
    def width(self) -> int:
        return 1 if self.limit is None else min(LARGEST_CONTRIBUTORS, len(self.projection.absent))


@dataclass(frozen=True, eq=False)
class Outputs:
    """The projected rows, or the rows that are rebuilt from them, and then any statistics."""

    projection: Projection
    unit_length: bool = False
    rebuilding: Projection | None = None
    statistics: tuple[Statistic, ...] = ()

    @property
    def n_values(self) -> int:
        """The columns before the statistics."""
        return (self.rebuilding or self.projection).width

    @property
    def width(self) -> int:
        return self.n_values + sum(statistic.width for statistic in self.statistics)
