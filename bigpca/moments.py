"""The numbers that PCA needs from a set of rows, and the one formula that merges them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import NamedTuple, get_args

import numpy as np

from bigpca.arrays import Array, namespace, on_device, to_host
from bigpca.rounding import Precision, Rounding


@dataclass(frozen=True, eq=False)
class Moments:
    """Count, mean and centred scatter matrix of some rows, in float64, on the host or on a GPU."""

    count: int
    weight: float
    mean: Array
    """(d,)"""
    mean_low: Array
    """(d,) What `mean` lacks of the true mean. It keeps merges exact however large the mean is."""
    scatter: Array
    """(d, d) The weighted sum of the centred rows' outer products."""
    precision: Precision
    rounding: Rounding

    @classmethod
    def empty(cls, n_features: int, count: int = 0) -> "Moments":
        """The moments of no rows, or of `count` rows that weigh nothing."""
        zeros = np.zeros(n_features)
        scatter = np.zeros((n_features, n_features))
        return cls(count, 0.0, zeros, zeros, scatter, "float64", Rounding.none(zeros))

    def is_finite(self) -> bool:
        """False if the rows held a NaN or an infinity, or their products overflowed."""
        return bool(namespace(self.mean).isfinite(self.mean + self.scatter.diagonal()).all())

    def to_host(self) -> "Moments":
        if not on_device(self.mean):
            return self
        arrays = {name: to_host(getattr(self, name)) for name in ("mean", "mean_low", "scatter")}
        return replace(self, rounding=self.rounding.to_host(), **arrays)  # type: ignore[arg-type]


class Pooled(NamedTuple):
    weight: float
    mean: Array
    mean_low: Array
    deviations: Array
    """(groups, d) Add `deviations.T @ deviations` to the groups' own scatter to get that of the whole."""


def pool(weights: np.ndarray, origins: Array, offsets: Array) -> Pooled:
    """Pool groups of rows, where group `i` weighs `weights[i]` and has mean `origins[i] + offsets[i]`.

    The two parts of a mean are never added: origins are subtracted from each other first, which is
    exact when they are large and close. `weights` is a NumPy array with a positive sum.
    """
    xp = namespace(origins)
    total = float(weights.sum())
    heaviest = int(weights.argmax())
    origin, offset = origins[heaviest], offsets[heaviest]
    deviations = (origins - origin) + (offsets - offset)
    shares, roots = xp.asarray(np.stack([weights / total, np.sqrt(weights)]))
    shift = shares @ deviations
    deviations -= shift
    deviations *= roots[:, None]
    shift += offset
    mean = origin + shift
    return Pooled(total, mean, (origin - mean) + shift, deviations)


def merge(parts: Sequence[Moments]) -> Moments:
    """The moments of all the parts' rows together. The parts are left as they are."""
    count = sum(part.count for part in parts)
    parts = [part for part in parts if part.weight > 0] or parts[:1]
    if len(parts) == 1:
        return replace(parts[0], count=count)
    if not all(on_device(part.mean) for part in parts):
        parts = [part.to_host() for part in parts]
    xp = namespace(parts[0].mean)
    with np.errstate(over="ignore", invalid="ignore"):
        weight, mean, mean_low, deviations = pool(
            np.array([part.weight for part in parts]),
            xp.stack([part.mean for part in parts]),
            xp.stack([part.mean_low for part in parts]),
        )
        # The copy avoids NumPy's syrk, whose mirroring of the triangle costs more than this thin product.
        scatter = deviations.T.copy() @ deviations
        for part in parts:
            scatter += part.scatter
    precision = min((part.precision for part in parts), key=get_args(Precision).index)
    rounding = reduce(add, (part.rounding for part in parts))
    return Moments(count, weight, mean, mean_low, scatter, precision, rounding)
