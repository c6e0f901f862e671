"""What pictures show of a model alone: its leading variances and its largest loadings."""

import numpy as np

from bigpca.core import variance_cut
from bigpca.core.model import Model

MOST_BARS = 50


def scree_length(model: Model, share: float) -> int:
    """The components in a scree plot. A long tail is left out from a little past the cut."""
    total = len(model.ratios)
    return min(total, max(MOST_BARS, (variance_cut.cut(model.ratios, share) or total) * 5 // 4))


def largest(sizes: np.ndarray, top: int) -> np.ndarray:
    if top < 1:
        raise ValueError(f"top must be at least 1, but is {top}.")
    return np.argsort(-sizes, kind="stable")[:top]
