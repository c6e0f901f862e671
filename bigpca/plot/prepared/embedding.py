"""t-SNE of the leading scores of some rows."""

from typing import NamedTuple

import numpy as np

from bigpca.options import Options
from bigpca.plot.prepared.points import Points
from bigpca.plot.prepared.text import counted

SAMPLE_SIZE = 5_000
PERPLEXITY = 30.0
THREADED_FROM = 1000
"""Rows. With fewer, each of t-SNE's thousand steps is too short to share."""


class Embedding(NamedTuple):
    points: np.ndarray
    """(m, 2)"""
    rows: np.ndarray
    """(m,) Their numbers in the input, rising."""
    n_rows: int
    """How many they were sampled from."""


def embed(points: Points, options: Options, perplexity: float = PERPLEXITY) -> Embedding:
    from sklearn.manifold import TSNE
    from threadpoolctl import threadpool_limits

    scores = points.rows.scores
    if len(scores) < 4 or scores.shape[1] < 2 or not np.ptp(scores, axis=0).any():
        raise ValueError("t-SNE needs at least 2 components, and at least 4 rows that are not all the same.")
    scores = scores / scores.std(axis=0).max()  # it works in float32, whose range is small
    threads = options.threads if len(scores) >= THREADED_FROM else 1
    tsne = TSNE(perplexity=min(perplexity, (len(scores) - 1) / 3), random_state=options.seed, n_jobs=threads)
    with threadpool_limits(threads, "openmp"):  # n_jobs reaches only the search for neighbours
        places = np.asarray(tsne.set_output(transform="default").fit_transform(scores))
    return Embedding(places, points.rows.numbers, points.sample.n_rows)


def heading(points: Points) -> str:
    held = points.model.ratios[list(points.components)].sum()
    return f"t-SNE of {counted(len(points.components), 'component')} ({held:.1%} of the variance)"
