"""t-SNE of the leading scores of an even sample."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from bigpca.options import Options
from bigpca.plot.points import scatter
from bigpca.plot.text import caption, rows_shown
from bigpca.plot.view import View

AXES = 50
SAMPLE_SIZE = 5_000
PERPLEXITY = 30.0


class Embedding(NamedTuple):
    points: np.ndarray
    """(m, 2)"""
    rows: np.ndarray
    """(m,) Their numbers in the input, rising."""
    n_rows: int
    """How many they were sampled from."""


def embed(view: View, options: Options, sample_size: int = SAMPLE_SIZE, perplexity: float = PERPLEXITY) -> Embedding:
    from sklearn.manifold import TSNE

    sample = view.survey.sample.first(sample_size)
    if len(sample.rows) < 4 or sample.values.shape[1] < 2 or not np.ptp(sample.values, axis=0).any():
        raise ValueError("t-SNE needs at least 2 axes, and at least 4 rows that are not all the same.")
    scores = sample.values / sample.values.std(axis=0).max()  # it works in float32, whose range is narrow
    perplexity = min(perplexity, (len(scores) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, random_state=options.seed, n_jobs=options.threads)
    return Embedding(
        np.asarray(tsne.set_output(transform="default").fit_transform(scores)), sample.rows, view.survey.n_rows
    )


def draw(ax: Axes, view: View, embedding: Embedding) -> None:
    scatter(ax, embedding.points, embedding.rows, view.coloring)
    held = view.model.ratios[list(view.components)].sum()
    axes = f"t-SNE of {len(view.components)} axes ({held:.1%} of the variance)"
    caption(ax, f"{axes}\n{rows_shown(len(embedding.rows), embedding.n_rows)}")
    ax.set(xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
