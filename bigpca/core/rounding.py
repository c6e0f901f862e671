"""What reduced-precision products may have done to a scatter matrix, and whether that matters."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np

from bigpca._util.arrays import Array, namespace, to_host

Precision: TypeAlias = Literal["int16", "float32", "float64"]
"""How products were formed. Exact integer products count as "float64": they are as good."""

SHARE_OF_LARGEST = 1e-5
"""The error allowed in any eigenvalue of float32 data, as a share of the largest."""

SHARE_OF_ITSELF = 1e-4
"""The error allowed in a kept eigenvalue, as a share of itself."""

SHARE_OF_REMAINDER = 1e-2
"""The error allowed in the variance that the kept axes leave, which is the probabilistic model's noise."""

FLOAT32_SLACK = 1e-6
"""The standard error of a float32 tile's sum at its worst, after a spike, as a share of the sum."""


@dataclass(frozen=True, eq=False)
class Rounding:
    """Error terms of a scatter matrix, one number a column. All are zero for float64 products."""

    step: Array
    """The largest step to which dithered integer lanes rounded the column."""
    noise: Array
    """The sum over those blocks of rows * step**2."""
    slack: Array
    """The error that float32 lanes may have left in the column's sum of squares."""
    jitter: Array = None
    """The standard error that they leave in it: the random part, which averages out. It is at most `slack`."""

    @classmethod
    def none(cls, like: Array) -> Self:
        zeros = namespace(like).zeros(like.shape)
        return cls(zeros, zeros, zeros)

    def __add__(self, other: "Rounding") -> "Rounding":
        step = namespace(self.step).maximum(self.step, other.step)
        return Rounding(step, self.noise + other.noise, self.slack + other.slack)

    def to_host(self) -> "Rounding":
        return Rounding(to_host(self.step), to_host(self.noise), to_host(self.slack))

    def scaled(self, factors: np.ndarray) -> "Rounding":
        """The terms after each column is multiplied by its factor."""
        return Rounding(self.step * factors, self.noise * factors**2, self.slack * factors**2)

    def allows(self, values: np.ndarray, axes: np.ndarray, kept: int, *, standardized: bool) -> bool:
        """Whether the first `kept` eigenvalues are as accurate as promised.

        `values` (m,) are the scatter matrix's leading eigenvalues, falling, and `axes` (m, d) their
        vectors. Dither makes each rounding error independent of the data, so an eigenvalue's error is a
        bias plus two near-normal terms: one from its own axis, and one from mixing with other axes,
        which grows with the number of eigenvalues that are close.
        """
        n_features = axes.shape[1]
        own, shares = np.maximum(values[:kept], 0), axes**2

        def deviation(along: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
            return np.sqrt(2 / 3 * own * along(shares, self.step**2)[:kept]) + along(shares, self.slack)[:kept]

        alone, mixed = deviation(np.dot), deviation(worst_from_here_on)
        reach = 2 * np.sqrt(n_features) * mixed
        close = (np.abs(own[:, None] - values) <= reach[:, None]).sum(axis=1)
        close += (n_features - len(values)) * (own - reach <= values[-1])  # any unsolved one may be
        error = 3 * alone + np.sqrt(2 * close) * mixed + shares[:kept] @ self.noise / 6
        if standardized:
            # The scales came from the same rounded sums. That cancels some of the dither's random error,
            # but shifts every eigenvalue by the columns' relative bias.
            least_scatter = np.maximum(np.maximum(values, 0) @ shares, np.finfo(float).tiny)
            error += (own[:, None] * shares[:kept] / least_scatter) @ self.noise / 6
            error += own * FLOAT32_SLACK * self.slack.any()
        return bool(np.all(error <= np.minimum(SHARE_OF_LARGEST * own[0], SHARE_OF_ITSELF * own)))

    def allows_remainder(self, remainder: float, axes: np.ndarray) -> bool:
        """Whether the sum of the eigenvalues outside `axes` is mostly the data's, and not the rounding's."""
        left = np.maximum(1 - (axes**2).sum(axis=0), 0)
        error = left @ self.noise / 6 + math.hypot(*np.sqrt(left) * self.slack)
        return bool(error <= SHARE_OF_REMAINDER * remainder)


def worst_from_here_on(shares: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """For each axis, the most that the columns' `terms` come to along it or any later axis, solved or not.

    It matters when loud columns cancel: their null direction is coarsely rounded, and disturbs a quiet axis.
    An unsolved axis has at most what the solved ones leave of each column, so it is filled largest first.
    """
    order = np.argsort(-terms)
    filled = np.minimum(np.cumsum(np.maximum(1 - shares.sum(axis=0), 0)[order]), 1)
    unsolved = np.diff(filled, prepend=0) @ terms[order]
    return np.maximum(np.maximum.accumulate((shares @ terms)[::-1])[::-1], unsolved)
