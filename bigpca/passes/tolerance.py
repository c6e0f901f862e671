"""How much rounding a scatter matrix bears, whatever fits and merges follow. docs/precision.md derives the bounds."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bigpca._util.arrays import device_of
from bigpca._util.blas import blas_threads
from bigpca._util.devices import namespace_on
from bigpca.core.error_check import TAIL, TooCoarseError, error_of_largest, least_scatter
from bigpca.core.moments import Moments
from bigpca.core.rounding import SHARE_OF_ITSELF, SHARE_OF_LARGEST, Directions, Rounding
from bigpca.passes.weak_directions import excess_over, most_repaired

POWER_STEPS = 4
PROBES = 32
CROWDING = 0.29
"""The bound allows 0.309. The rest is for the error of the estimate."""


def floor_of(rounding: Rounding, n_features: int) -> np.ndarray:
    """The diagonal matrix that the scatter must exceed in every direction, and in most of them by far.

    For dither it is 2 (d + 40) times the variance of a value, over the square of the error that is allowed.
    """
    return least_scatter(rounding.as_usual(), n_features / 4)


def most_crowding(n_features: int) -> float:
    """For the sum over directions of the floor's random part, divided by what the scatter has over the floor."""
    return CROWDING * (n_features + 4 * TAIL)


@dataclass(frozen=True, eq=False)
class Largest:
    """Lower bounds on the largest eigenvalue, with the columns as they are and standardized."""

    diagonal: np.ndarray
    scalings: list[tuple[np.ndarray, float]]
    """The columns' factors, and the bound that goes with them."""

    @classmethod
    def of(cls, scatter: np.ndarray) -> Self:
        diagonal = scatter.diagonal().copy()
        if not diagonal.any():
            return cls(diagonal, [])
        deviations = np.sqrt(diagonal)
        factors = 1 / np.stack([np.full(len(diagonal), deviations.max()), np.where(diagonal > 0, deviations, np.inf)])
        vectors = np.random.default_rng(0).standard_normal(factors.shape)
        with blas_threads(1):
            for vector, own in zip(vectors, factors, strict=True):
                for _ in range(POWER_STEPS):
                    vector[:] = own * (scatter @ (own * vector / (np.linalg.norm(vector) or 1)))
        return cls(diagonal, list(zip(factors, np.linalg.norm(vectors, axis=1).clip(1), strict=True)))

    def bears(self, rounding: Rounding, added: np.ndarray | float = 0) -> bool:
        """A feature weight may also single out one column.

        `added` is what the rounded rows add to the diagonal, if it lacks them. Float32's errors are a share of that.
        """
        kept = np.divide(self.diagonal, self.diagonal + added, out=np.ones(len(self.diagonal)), where=self.diagonal > 0)
        rounding = Rounding(rounding.usual_step, rounding.noise, kept * rounding.slack, kept * rounding.jitter)
        return bool(np.all(least_scatter(rounding, 0, SHARE_OF_LARGEST) <= 2 * self.diagonal)) and all(
            error_of_largest(rounding, self.diagonal, largest, factors) <= SHARE_OF_LARGEST
            for factors, largest in self.scalings
        )


@dataclass(frozen=True, eq=False)
class Tolerance:
    """It is measured for one rounding, and can then judge others that are much like it, at little cost."""

    largest: Largest
    weak: Directions | None
    """What must be repaired."""
    floor: np.ndarray
    probes: np.ndarray
    """(d, PROBES) On average, `probes @ probes.T` is the inverse of what the scatter has over the floor."""

    @classmethod
    def of(cls, scatter: np.ndarray, rounding: Rounding, most: int, expected: int = 0) -> Self:
        """Raises unless `scatter` bears `rounding` with `most` directions repaired. `expected` is a guess at those."""
        from scipy.linalg import blas

        d, largest = len(scatter), Largest.of(scatter)
        if not largest.bears(rounding):
            raise TooCoarseError
        floor = floor_of(rounding, d)
        weak, factors, lower = excess_over(scatter, floor, most, expected=expected, crowding=most_crowding(d))
        probes = np.random.default_rng(0).standard_normal((PROBES, d)).T
        with blas_threads(1):
            probes = blas.dtrsm(PROBES**-0.5, lower, probes, lower=True, trans_a=True) * factors[:, None]
            if (tolerance := cls(largest, weak, floor, probes)).bears(rounding):
                return tolerance
            loads = np.linalg.eigvalsh(probes.T * floor @ probes)
        if weak or expected or loads[-1] < loads.sum() / 2:
            raise TooCoarseError
        return cls.of(scatter, rounding, most, 1)  # one direction is barely over the floor, and can be repaired

    def bears(self, rounding: Rounding, added: np.ndarray | float = 0) -> bool:
        """A floor that is higher in some columns takes a share of the excess. That is estimated, so it is doubled."""
        if not self.largest.bears(rounding, added):
            return False
        floor = floor_of(rounding, len(self.floor))
        higher = floor > self.floor
        raised = self.probes[higher] * np.sqrt((floor - self.floor)[higher, None])
        taken = np.linalg.eigvalsh(raised.T @ raised)[-1] if higher.any() else 0
        crowding = np.einsum("i,ij,ij->", floor - rounding.bias / SHARE_OF_ITSELF, self.probes, self.probes)
        return bool(crowding <= (1 - 2 * taken) * most_crowding(len(floor)))


def certified(moments: Moments) -> Moments:
    """The moments without error terms, if no later fit or merge can make those matter. Otherwise it raises."""
    if moments.precision != "float64" and not moments.rounding.repaired:
        on_host = moments.to_host()
        if weak := Tolerance.of(on_host.scatter, on_host.rounding, most_repaired(len(moments.mean))).weak:
            raise TooCoarseError(weak)
    return without_terms(moments)


def without_terms(moments: Moments) -> Moments:
    with namespace_on(device_of(moments.mean)):
        return replace(moments, rounding=Rounding.none(moments.mean))
