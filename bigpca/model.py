"""Model: fitted axes, and the maps from rows to scores and back."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bigpca.kernels.base import Affine
from bigpca.sources.base import Columns


@dataclass(frozen=True, eq=False)
class Projection:
    affine: Affine
    columns: Columns
    """The names that the input's columns must have, if they have names."""
    suits_float32: bool
    """Whether float32 arithmetic leaves every output about five digits of its own."""

    @property
    def width(self) -> int:
        return self.affine.matrix.shape[1]


@dataclass(frozen=True, eq=False)
class Model:
    """Every array is float64 and on the host. Variances are those of the scaled columns."""

    mean: np.ndarray
    """(d,) Zero if the data is not centred."""
    mean_low: np.ndarray
    scale: np.ndarray
    """(d,) What each centred column is divided by."""
    column_variances: np.ndarray
    """(d,)"""
    axes: np.ndarray
    """(k, d) Orthonormal rows."""
    variances: np.ndarray
    """(k,) Falling. Exactly zero for directions that cannot be told from rounding."""
    columns: Columns

    @property
    def ratios(self) -> np.ndarray:
        return self.variances / (self.column_variances.sum() or 1.0)

    def forward(self, whiten: bool) -> Projection:
        """Rows to scores."""
        matrix = self.axes.T / self.scale[:, None]
        if whiten:
            matrix = matrix / np.where(self.variances > 0, np.sqrt(self.variances), np.inf)
        affine = Affine(self.mean, self.mean_low, np.ascontiguousarray(matrix))
        return Projection(affine, self.columns, self._well_ranged and self._little_cancels)

    def backward(self, whiten: bool) -> Projection:
        """Scores to rows."""
        matrix = self.axes * self.scale
        if whiten:
            matrix = matrix * np.sqrt(self.variances)[:, None]
        zeros = np.zeros(len(matrix))
        return Projection(Affine(zeros, zeros, np.ascontiguousarray(matrix), self.mean), None, self._well_ranged)

    @cached_property
    def _well_ranged(self) -> bool:
        deviations = np.concatenate([np.sqrt(self.variances), np.sqrt(self.column_variances) * self.scale])
        return bool(np.all((deviations == 0) | ((deviations > 1e-15) & (deviations < 1e15))))

    @cached_property
    def _little_cancels(self) -> bool:
        """Whether each score's variance is a fair share of that of the terms which add up to it."""
        terms = self.axes**2 @ self.column_variances
        return bool(np.all((self.variances == 0) | (self.variances > 1e-4 * terms)))
