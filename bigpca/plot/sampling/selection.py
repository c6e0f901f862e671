"""Rules that choose rows. Applied to each part and then to what they gave, they choose the same as in the whole."""

import numpy as np

GOLDEN = 0x9E3779B97F4A7C15
"""2^64 over the golden ratio."""


def sampling_keys(rows: np.ndarray) -> np.ndarray:
    """A key in [0, 1] for each row number, such that the rows with the lowest keys are evenly spread.

    Unlike every n-th row, they also cover each phase of periodic data.
    """
    return (rows.astype(np.uint64) * np.uint64(GOLDEN) >> np.uint64(1)).view(np.int64) * 2.0**-63


def largest_key(size: int, n_rows: int) -> float:
    """A bound on the `size` lowest keys of `n_rows` rows. The count under a bound is even to within 2 log2(n)."""
    return (size + 128) / max(n_rows, 1)


def lowest(keys: np.ndarray, size: int) -> np.ndarray:
    """The positions of the `size` lowest keys, from the lowest up. Of keys that tie, the first comes first."""
    low = np.flatnonzero(keys <= np.partition(keys, size)[size]) if len(keys) > size else np.arange(len(keys))
    return low[np.argsort(keys[low], kind="stable")[:size]]


def stratified(keys: np.ndarray, groups: np.ndarray, each: int, size: int) -> np.ndarray:
    """The positions of the `each` lowest keys of every group, or of as many from each as `size` has room for."""
    counts = np.bincount(groups)
    bounds = (each + 5 * each**0.5) / np.maximum(counts, 1)  # sorting only the keys under these saves most of the time
    candidates = np.flatnonzero(keys <= bounds.take(groups))
    if (too_few := np.bincount(groups[candidates], minlength=len(counts)) < np.minimum(counts, each)).any():
        candidates = np.flatnonzero(keys <= np.where(too_few, np.inf, bounds).take(groups))
    candidates = candidates[np.argsort(keys[candidates])]
    candidates = candidates[np.argsort(groups[candidates].astype(np.min_scalar_type(len(counts))), kind="stable")]
    ranks = np.arange(len(candidates)) - np.searchsorted(groups[candidates], groups[candidates])
    candidates, ranks = candidates[ranks < each], ranks[ranks < each]
    return candidates if len(candidates) <= size else candidates[lowest(ranks + keys[candidates], size)]
