"""The terms that describe what reduced-precision products may have done to a scatter matrix."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np

from bigpca._util.arrays import Array, device_of, namespace, on_device, to_host
from bigpca._util.devices import namespace_on

Precision: TypeAlias = Literal["int16", "float32", "float64"]
"""How products were formed, from the coarsest. Exact integer products count as "float64": they are as good."""

SHARE_OF_LARGEST = 1e-5
"""The error allowed in any eigenvalue of float32 data, as a share of the largest."""
SHARE_OF_ITSELF = 1e-4
"""The error allowed in a kept eigenvalue, as a share of itself."""
FLOAT32_SLACK = 1e-6
"""The error of a float32 tile's sum at its worst, after a spike, as a share of the sum."""
FLOAT32_JITTER = 3e-7
"""The standard error of such a sum, which averages out over chunks."""
CHUNK = 256
"""Rows that share a mean and scales, and whose products are summed in registers."""
TYPICAL_STEP = 4.8e-4
"""The largest step of Gaussian rows, in standard deviations. It only guides forecasts."""


class Directions(NamedTuple):
    """Directions in which a scatter matrix is made exact. `duals @ vectors.T` is the identity."""

    vectors: np.ndarray
    """(m, d)"""
    duals: np.ndarray
    """(m, d) They measure how much of each vector another direction holds."""

    def removed_from(self, rows: np.ndarray) -> np.ndarray:
        return rows - rows @ self.duals.T @ self.vectors


@dataclass(frozen=True, eq=False)
class Rounding:
    """One number a column in each term. All are zero for float64 products, and once they are known not to matter."""

    step: Array
    """The largest step to which dithered integer lanes rounded the column."""
    noise: Array
    """The sum over those blocks of rows * step**2. A sixth of it is the bias of the column's sum of squares."""
    slack: Array
    """The bias that float32 lanes may have left in that sum."""
    jitter: Array = None
    """The standard error that they leave in it. If it is not given, it is as large as `slack`."""
    repaired: Directions | None = None
    """No error is left along these. They are always on the host."""

    def __post_init__(self) -> None:
        if self.jitter is None:
            object.__setattr__(self, "jitter", self.slack)

    @classmethod
    def none(cls, like: Array) -> Self:
        zeros = namespace(like).zeros(like.shape)
        return cls(zeros, zeros, zeros)

    @classmethod
    def typical(cls, precision: Precision, variances: np.ndarray, n_rows: float) -> Self:
        """About the most that rows with light tails get, from the variance of each column."""
        zeros = np.zeros(len(variances))
        if precision == "int16":
            return cls(TYPICAL_STEP * np.sqrt(variances), n_rows * TYPICAL_STEP**2 * variances, zeros)
        squares = 1.5 * n_rows * variances
        return cls(zeros, zeros, FLOAT32_SLACK * squares, FLOAT32_JITTER * (CHUNK / n_rows) ** 0.5 * squares)

    def any(self) -> bool:
        terms = self.to_host()
        return bool((terms.step + terms.slack).any())

    def __add__(self, other: "Rounding") -> "Rounding":
        xp, repaired = namespace(self.step), None
        if self.repaired or other.repaired:  # a repair holds only if the other rows have no error at all
            repaired = other.repaired if not self.any() else None if other.any() else self.repaired
        step, jitter = xp.maximum(self.step, other.step), xp.hypot(self.jitter, other.jitter)
        return Rounding(step, self.noise + other.noise, self.slack + other.slack, jitter, repaired)

    def to_host(self) -> "Rounding":
        if not on_device(self.step):
            return self
        with namespace_on(device_of(self.step)) as xp:
            step, noise, slack, jitter = to_host(xp.stack([self.step, self.noise, self.slack, self.jitter]))
        return Rounding(step, noise, slack, jitter, self.repaired)

    @property
    def variance(self) -> Array:
        """Of the error in one rounded value."""
        return self.step**2 / 6

    @property
    def bias(self) -> Array:
        """The most that a column's sum of squares is off on average."""
        return self.noise / 6 + 2 * self.slack
