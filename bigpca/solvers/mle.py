"""Minka's choice of the number of components ("Automatic choice of dimensionality for PCA", NIPS 2000)."""

import numpy as np
from scipy.special import gammaln

TIE = 1e-6
"""Eigenvalues this close, as a share of themselves, count as equal."""


def likeliest_rank(values: np.ndarray, n_samples: float) -> int:
    """The rank with the most evidence, given all the eigenvalues, falling. Their unit does not matter."""
    d, rank = len(values), int(np.count_nonzero(values))
    if rank < d or d == 1:  # with no noise at all, the likelihood of the true rank has no bound
        return max(1, rank)
    values = values / values[0]
    ranks = np.arange(1, d)
    noise = values[::-1].cumsum()[::-1][1:] / (d - ranks)
    halves = (d - ranks + 1) / 2
    prior = np.cumsum(gammaln(halves) - halves * np.log(np.pi)) - ranks * np.log(2)
    likelihood = -n_samples / 2 * (np.log(values[:-1]).cumsum() + (d - ranks) * np.log(noise))
    angles = d * ranks - ranks * (ranks + 1) / 2
    volume = (angles + ranks) / 2 * np.log(2 * np.pi / n_samples)
    evidence = prior + likelihood + volume - _log_curvatures(values, noise) / 2
    evidence[values[1:] > (1 - TIE) * values[:-1]] = -np.inf  # nothing could say which of two equal components to keep
    return int(evidence.argmax()) + 1


def _log_curvatures(values: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """For each rank, the log determinant of the Hessian over rotations of the components, less the powers of n."""
    d = len(values)
    found, settled = np.empty(d - 1), 0.0
    for last in range(d - 1):
        settled += _log_gaps(values[last], values[last + 1 :]) + _log_gaps(1 / values[last], 1 / values[:last])
        found[last] = settled + (d - last - 1) * _log_gaps(1 / noise[last], 1 / values[: last + 1])
    return found


def _log_gaps(larger: float, smaller: np.ndarray) -> float:
    """A tie would make the determinant zero and the evidence infinite, so it counts as an ordinary gap."""
    gaps = larger - smaller
    return float(np.log(np.where(gaps > TIE * larger, gaps, larger)).sum())
