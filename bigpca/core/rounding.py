"""The terms that describe what reduced-precision products may have done to a scatter matrix."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np

from bigpca._util.arrays import Array, device_of, namespace, on_device, to_host
from bigpca._util.devices import namespace_on

Precision: TypeAlias = Literal["int16", "float32", "float64"]
"""How products were formed, from the coarsest. Exact integer products count as "float64": they are as good."""
Coarseness: TypeAlias = Literal[Precision, "fine16"]
"""What a pass may be asked for. "fine16" gives "int16" products with smaller steps, in a tenth more time."""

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
TYPICAL_STEPS = {"int16": (4.8e-4, 3.7e-4), "fine16": (3.2e-4, 2.15e-4)}
"""The largest and the usual step of Gaussian rows, in standard deviations. They only guide forecasts."""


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
    usual_step: Array = None
    """The step that counts where an error is a sum over many directions. If it is not given, it is the largest."""

    def __post_init__(self) -> None:
        if self.jitter is None:
            object.__setattr__(self, "jitter", self.slack)
        if self.usual_step is None:
            object.__setattr__(self, "usual_step", self.step)

    @classmethod
    def none(cls, like: Array) -> Self:
        zeros = namespace(like).zeros(like.shape)
        return cls(zeros, zeros, zeros)

    @classmethod
    def typical(cls, coarseness: Coarseness, variances: np.ndarray, n_rows: float) -> Self:
        """About the most that rows with light tails get, from the variance of each column."""
        zeros = np.zeros(len(variances))
        if coarseness in TYPICAL_STEPS:
            largest, usual = np.outer(TYPICAL_STEPS[coarseness], np.sqrt(variances))
            return cls(largest, n_rows * usual**2, zeros, usual_step=usual)
        squares = 1.25 * n_rows * variances
        return cls(zeros, zeros, FLOAT32_SLACK * squares, FLOAT32_JITTER * (CHUNK / n_rows) ** 0.5 * squares)

    def any(self) -> bool:
        terms = self.to_host()
        return bool((terms.step + terms.slack).any())

    def __add__(self, other: "Rounding") -> "Rounding":
        xp, repaired = namespace(self.step), None
        if self.repaired or other.repaired:  # a repair holds only if the other rows have no error at all
            repaired = other.repaired if not self.any() else None if other.any() else self.repaired
        step, jitter = xp.maximum(self.step, other.step), xp.hypot(self.jitter, other.jitter)
        usual = xp.maximum(self.usual_step, other.usual_step)
        return Rounding(step, self.noise + other.noise, self.slack + other.slack, jitter, repaired, usual)

    def as_usual(self) -> "Rounding":
        return replace(self, step=self.usual_step)

    def to_host(self) -> "Rounding":
        if not on_device(self.step):
            return self
        with namespace_on(device_of(self.step)) as xp:
            terms = to_host(xp.stack([self.step, self.noise, self.slack, self.jitter, self.usual_step]))
        return Rounding(terms[0], terms[1], terms[2], terms[3], self.repaired, terms[4])

    @property
    def variance(self) -> Array:
        """Of the error in one rounded value."""
        return self.step**2 / 6

    @property
    def bias(self) -> Array:
        """The most that a column's sum of squares is off on average."""
        return self.noise / 6 + 2 * self.slack


def of_dither(steps: np.ndarray) -> Rounding:
    """From each chunk's steps. In the usual step, a chunk counts for its share of the column's scatter or of all."""
    squares = steps * steps
    largest, totals = squares.max(axis=0, initial=0), squares.sum(axis=0)
    varies = totals > 0
    per_total, n_varying = varies / np.where(varies, totals, 1), max(1, np.count_nonzero(varies))
    usual = np.maximum(np.einsum("ij,ij->j", squares, squares) * per_total, largest / 4)
    # One chunk may be coarser than usual in most columns.
    usual *= (squares @ (varies / np.where(varies, usual, 1))).max(initial=n_varying) / n_varying
    usual = np.clip(squares @ per_total @ squares / n_varying, usual, largest)
    return Rounding(np.sqrt(largest), CHUNK * totals, np.zeros(len(totals)), usual_step=np.sqrt(usual))
