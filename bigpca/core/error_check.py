"""Whether rounding may have broken a promise, on any device. docs/precision.md derives the bounds."""

import math

import numpy as np

from bigpca.core.rounding import FLOAT32_SLACK, SHARE_OF_ITSELF, SHARE_OF_LARGEST, Directions, Rounding

SHARE_OF_REMAINDER = 1e-2
"""The error allowed in the variance that the kept components leave, which is the probabilistic model's noise."""
SMALLEST_PROMISED = 1e-11
"""The share of the columns' sums of squares down to which an eigenvalue has digits of its own."""
TAIL = 10
"""Counting this many more tied eigenvalues allows for an error of 4.4 standard deviations."""


class TooCoarseError(ValueError):
    """Products were rounded too coarsely. It would be enough to repair `directions`, if they are given."""

    def __init__(self, directions: Directions | None = None) -> None:
        super().__init__(
            "Earlier rows were fitted with reduced-precision products, which are too coarse for the components now "
            'asked for. Fit those rows again with precision="float64", or keep their summary from bigpca.summarize.'
        )
        self.directions = directions


def check_eigenpairs(
    rounding: Rounding,
    values: np.ndarray,
    components: np.ndarray,
    kept: int,
    factors: np.ndarray,
    diagonal: np.ndarray,
    *,
    standardized: bool = False,
) -> None:
    """Raise unless the first `kept` eigenvalues are as accurate as promised.

    `values` (m,) and `components` (m, d) are the leading eigenpairs of the scatter matrix once its columns have been
    multiplied by `factors`, and `diagonal` is that matrix's. Dither makes each rounding error independent of the
    data, so an eigenvalue's error is a bias plus two near-normal terms: one from its own component, and one from
    mixing with others, which grows with the number of eigenvalues that are close.
    """
    d, own, shares = len(factors), np.maximum(values, 0), components**2
    exposed, unrepaired = shares * factors**2, np.ones(len(values))
    if rounding.repaired:
        whole = exposed @ rounding.bias
        exposed = rounding.repaired.removed_from(components * factors) ** 2
        unrepaired = np.minimum(exposed @ rounding.bias / np.where(whole > 0, whole, 1), 1)
    variance, jitter, bias = (exposed @ term for term in (rounding.variance, rounding.jitter, rounding.bias))
    left = np.maximum(1 - shares.sum(axis=0), 0) * (len(values) < d)  # or its rounding would count a loud column
    alone = np.sqrt(4 * own * variance) + jitter
    mixed = np.sqrt(4 * own * worst_from_here_on(variance, left, rounding.variance * factors**2))
    mixed += worst_from_here_on(jitter, left, rounding.jitter * factors**2)

    reach = 2 * math.sqrt(d) * mixed
    first, stop = np.searchsorted(-own, -own - reach), np.searchsorted(-own, reach - own, "right")
    counted = np.concatenate([[0], np.cumsum(unrepaired)])
    unsolved = (d - len(values)) * (own - reach <= own[-1])  # any of them may be close
    error = 3 * alone + np.sqrt(2 * (counted[stop] - counted[first] + unsolved)) * mixed + bias
    if rounding.repaired:  # what is left of its bias couples a repaired component to those that were not
        error += (1 - unrepaired) * np.sqrt(bias * worst_from_here_on(bias, left, rounding.bias * factors**2))
    if standardized:
        # The scales came from the same rounded sums. Their bias shifts every eigenvalue. Their random error cancels
        # some of the eigenvalue's own, unless that has been repaired.
        relative = shares * (factors**2 / np.where(diagonal > 0, diagonal, 1))
        error += own * (relative @ rounding.noise / 6 + FLOAT32_SLACK * rounding.slack.any())
        error += own * (1 - unrepaired) * 4.4 * np.sqrt(4 * relative @ rounding.variance)
    size = np.maximum(own, SMALLEST_PROMISED * (shares @ diagonal))
    doubtful = np.flatnonzero(~(error <= np.minimum(SHARE_OF_LARGEST * own[0], SHARE_OF_ITSELF * size))[:kept])
    if not len(doubtful):
        return
    if unsolved[doubtful].any():
        raise TooCoarseError
    chosen = components[np.unique(np.concatenate([np.arange(first[index], stop[index]) for index in doubtful]))]
    raise TooCoarseError(Directions(chosen * factors, chosen / np.where(factors > 0, factors, np.inf)))


def worst_from_here_on(solved: np.ndarray, left: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """For each component, the most that the columns' `terms` come to along it or any later one, solved or not.

    It matters when loud columns cancel: their null direction is coarsely rounded, and disturbs a quiet component.
    An unsolved component has at most what the solved ones have `left` of each column, so it is filled largest first.
    """
    order = np.argsort(-terms)
    unsolved = np.diff(np.minimum(np.cumsum(left[order]), 1), prepend=0) @ terms[order]
    return np.maximum(np.maximum.accumulate(solved[::-1])[::-1], unsolved)


def check_remainder(
    rounding: Rounding, remainder: float, components: np.ndarray, factors: np.ndarray, diagonal: np.ndarray
) -> None:
    """Raise unless the sum of the eigenvalues outside `components` is mostly the data's, and not the rounding's."""
    left = np.maximum(1 - (components**2).sum(axis=0), 0)
    exposed = left * factors**2
    if rounding.repaired:
        across = (np.eye(len(factors)) - components.T @ components) * factors
        exposed = (rounding.repaired.removed_from(across) ** 2).sum(axis=0)
    error = exposed @ rounding.noise / 6 + math.hypot(*np.sqrt(exposed) * rounding.slack * factors)
    if not error <= SHARE_OF_REMAINDER * max(remainder, 1e-13 * (left @ diagonal)):
        raise TooCoarseError


def least_scatter(rounding: Rounding, ties: float, share: float = SHARE_OF_ITSELF) -> np.ndarray:
    """A diagonal matrix. Where the scatter exceeds it, rounding changes no eigenvalue by more than `share` of itself.

    That holds even if `ties` eigenvalues coincide, and after any scaling of the columns or further rows.
    """
    spread = 8 * (ties + TAIL) * rounding.variance / share**2
    shift = (rounding.bias + math.sqrt(4 * ties + 2 * TAIL) * rounding.jitter) / share
    return shift + spread / 2 + np.sqrt(spread) * np.sqrt(spread / 4 + shift)  # sqrt(spread / x) + shift / x = 1


def error_of_largest(rounding: Rounding, diagonal: np.ndarray, largest: float, factors: np.ndarray) -> float:
    """The most that any eigenvalue can be off, as a share of the `largest`, after scaling columns by `factors`."""
    variance, jitter, bias = (term * factors**2 for term in (rounding.variance, rounding.jitter, rounding.bias))
    spread = largest * (variance.sum() + 2 * TAIL * variance.max()) + diagonal @ factors**2 * variance.max()
    shift = bias.max() + 2 * math.sqrt(jitter.max() * (jitter.sum() + TAIL / 2 * jitter.max()))
    return float((2 * math.sqrt(spread) + shift) / largest)
