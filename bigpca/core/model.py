"""Model: fitted axes, the maps from rows to scores and back, and the Gaussian that they stand for."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bigpca.core.archive import Archive, read_layout, write_layout
from bigpca.core.grid import Grid
from bigpca.core.projection import Affine, Distance, Projection
from bigpca.core.schema import Columns

SAVED_VECTORS = ("mean", "mean_low", "scale", "feature_weights", "fill", "column_variances")
NULL_VARIANCE = 1e-13
"""In a density, a variance of zero counts as this share of the largest: the least that a fit could have seen."""


@dataclass(frozen=True, eq=False)
class Model:
    """Every array is on the host. Variances are those of the scaled, weighted columns."""

    mean: np.ndarray
    """(d,) Zero if the data is not centred."""
    mean_low: np.ndarray
    scale: np.ndarray
    """(d,) What each centred column is divided by."""
    feature_weights: np.ndarray
    """(d,) What it is then multiplied by."""
    absent: np.ndarray
    """(d,) Whether the column was missing in every row. Its mean, variance and entry in each axis are zero."""
    fill: np.ndarray
    """(d,) The column's mean less `mean`, so zero if the data is centred."""
    column_variances: np.ndarray
    """(d,)"""
    components: np.ndarray
    """(k, d) Orthonormal rows."""
    variances: np.ndarray
    """(k,) Falling. Exactly zero for directions that cannot be told from rounding."""
    count: int
    weight: float
    dtype: np.dtype
    """The type in which the axes are shown. Here they are float64."""
    missing: str
    columns: Columns
    grid: Grid | None
    remainder: float | None = None
    """The variance that the axes leave, if it is too small a share to be found by subtracting theirs."""

    def write_to(self, archive: Archive) -> None:
        write_layout(archive, self)
        archive.header["remainder"] = self.remainder
        archive.put("model", axes=self.components, variances=self.variances, absent=self.absent)
        archive.put("model", **{name: getattr(self, name) for name in SAVED_VECTORS})

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        variances = archive.get("model_variances", -1)
        vectors: dict[str, Any] = {name: archive.get(f"model_{name}") for name in SAVED_VECTORS}
        return cls(
            components=archive.get("model_axes", len(variances), archive.n_features),
            variances=variances,
            absent=archive.get("model_absent", dtype=bool),
            count=archive.number("count", int),
            weight=archive.number("weight"),
            remainder=None if archive.header.get("remainder") is None else archive.number("remainder"),
            **vectors,
            **read_layout(archive),
        )

    @property
    def n_features(self) -> int:
        return len(self.mean)

    @property
    def ratios(self) -> np.ndarray:
        return self.variances / (self.column_variances.sum() or 1.0)

    @property
    def noise_variance(self) -> float:
        """The mean variance along the axes that were not kept."""
        left_out = min(self.count, int(np.count_nonzero(self._factors))) - len(self.components)
        rest = float(self.column_variances.sum() - self.variances.sum()) if self.remainder is None else self.remainder
        return min(max(0.0, rest) / left_out, float(self.variances[-1])) if left_out > 0 else 0.0

    def forward(self, whiten: bool, missing: str = "error") -> Projection:
        """Rows to scores. With `missing="error"`, gaps are treated as they were in the fit."""
        matrix = self.components.T * self._factors[:, None]
        if whiten:
            matrix = matrix * _reciprocal(np.sqrt(self.variances))
        affine = Affine(self.mean, self.mean_low, np.ascontiguousarray(matrix))
        narrow = self._well_ranged and self._little_cancels
        return Projection(affine, self.columns, narrow, self._policy(missing), self.absent, self.fill, self.grid)

    def backward(self, whiten: bool, missing: str = "error") -> Projection:
        """Scores to rows. The NaN scores of a dropped row give a row of NaN."""
        matrix = self.components * self._units
        if whiten:
            matrix = matrix * np.sqrt(self.variances)[:, None]
        zeros = np.zeros(len(matrix))
        affine = Affine(zeros, zeros, np.ascontiguousarray(matrix), self.mean)
        blank = np.flatnonzero(self.absent) if np.count_nonzero(self.absent) else None
        return Projection(affine, None, self._well_ranged, self._policy(missing), zeros > 0, zeros, blank=blank)

    def hotelling_t2(self, missing: str) -> Projection:
        return self._measuring(Distance(self._factors, self.components, _reciprocal(self.variances), 0.0), missing)

    def reconstruction_error(self, missing: str) -> Projection:
        return self._measuring(Distance(self._factors, self.components, np.zeros(len(self.components)), 1.0), missing)

    def log_likelihood(self, missing: str) -> Projection:
        """The log density of probabilistic PCA, over the columns that count and in their own units."""
        variances, noise = self._gaussian()
        factors = self._factors[self._factors > 0]
        others = len(factors) - len(variances)
        log_volume = np.log(variances).sum() + others * np.log(noise) - 2 * np.log(factors).sum()
        constant = -(len(factors) * np.log(2 * np.pi) + log_volume) / 2
        axes, across = self.components[: len(variances)], -0.5 / noise if others else 0.0
        return self._measuring(Distance(self._factors, axes, -0.5 / variances, across, constant), missing)

    def covariance(self) -> np.ndarray:
        return self._matrix(self.variances, self.noise_variance, self._units)

    def precision(self) -> np.ndarray:
        variances, noise = self._gaussian()
        spanned = len(variances) == np.count_nonzero(self._factors)
        return self._matrix(1 / variances, 0.0 if spanned else 1 / noise, self._factors)

    def _matrix(self, along: np.ndarray, across: float, units: np.ndarray) -> np.ndarray:
        axes = self.components[: len(along)] * units
        matrix = (axes.T * (along - across)) @ axes
        matrix[np.diag_indices_from(matrix)] += across * units**2
        return matrix

    def _gaussian(self) -> tuple[np.ndarray, float]:
        """Positive variances along the axes that vary, and across them."""
        variances = self.variances[self.variances > 0]
        floor = min(NULL_VARIANCE * variances[0], variances[-1]) if len(variances) else NULL_VARIANCE
        noise = self.noise_variance
        return variances, noise if noise and self.remainder else max(noise, floor)

    def _measuring(self, distance: Distance, missing: str) -> Projection:
        return replace(self.forward(False, missing), distance=distance)

    def _policy(self, missing: str) -> str:
        return self.missing if missing == "error" else missing

    @cached_property
    def _factors(self) -> np.ndarray:
        """What each centred column is multiplied by. Zero for one that does not count."""
        return np.where(self.absent, 0.0, self.feature_weights / self.scale)

    @cached_property
    def _units(self) -> np.ndarray:
        """What undoes `_factors`."""
        return _reciprocal(self._factors)

    @cached_property
    def _well_ranged(self) -> bool:
        stored = np.sqrt(self.column_variances) * self._units
        return in_float32_range(np.concatenate([np.sqrt(self.variances), stored]))

    @cached_property
    def _little_cancels(self) -> bool:
        """Whether each score's variance is a fair share of that of the terms which add up to it."""
        terms = self.components**2 @ self.column_variances
        return not np.count_nonzero(self.variances[self.variances <= 1e-4 * terms])


def in_float32_range(deviations: np.ndarray) -> bool:
    """Whether each standard deviation is zero, or has a square that float32 holds with room to spare."""
    return bool(deviations.max() < 1e15 and not np.count_nonzero(deviations[deviations <= 1e-15]))


def _reciprocal(values: np.ndarray) -> np.ndarray:
    """Zero for zero."""
    return 1 / np.where(values > 0, values, np.inf)
