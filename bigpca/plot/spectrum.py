"""Figures of a model alone: its variances and its loadings."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from bigpca.core import variance_cut
from bigpca.core.model import Model
from bigpca.plot.colors import BLUE, INK, ORANGE, RED
from bigpca.plot.text import axis_name, caption, column_name, literal, short

MOST_BARS = 50


def scree(ax: Axes, model: Model, share: float) -> None:
    """A long tail is left out from a little past the cut."""
    cut, total = variance_cut.cut(model.ratios, share), len(model.ratios)
    ratios = model.ratios[: max(MOST_BARS, (cut or total) * 5 // 4)]
    counts, few = np.arange(1, len(ratios) + 1), len(ratios) <= MOST_BARS
    if few:
        ax.bar(counts, ratios, color=BLUE, label="each axis")
    else:
        ax.stairs(ratios, np.arange(len(ratios) + 1) + 0.5, fill=True, color=BLUE, label="each axis")
    ax.plot(counts, ratios.cumsum(), color=INK, marker="o" if few else "", ms=3.5, label="cumulative")
    ax.axhline(share, color=RED, ls="--", lw=1)
    if cut:
        ax.plot([cut, cut], [0, ratios[:cut].sum()], color=RED, ls="--", lw=1, marker="D", markevery=[1])
    caption(ax, variance_cut.verdict(model.ratios, share))
    ax.set_xlabel("number of axes" + (f" (the first {len(ratios):,} of {total:,})" if len(ratios) < total else ""))
    ax.set(ylabel="share of the variance", ylim=(0, 1.04))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    ax.set_xlim(0.4 - 0.01 * len(ratios), 0.6 + 1.01 * len(ratios))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="best", frameon=False)


def loadings(ax: Axes, model: Model, component: int, top: int) -> None:
    (values,) = loadings_of(model, [component])
    columns = heaviest(np.abs(values), top)
    places = np.arange(len(columns))
    ax.barh(places, values[columns], color=[BLUE if value >= 0 else ORANGE for value in values[columns]])
    ax.set_yticks(places, [short(column_name(model, column)) for column in columns], **literal())
    ax.axvline(0, color=INK, lw=0.8)
    caption(ax, axis_name(model, component))
    largest = f", the {len(columns)} largest of {len(values):,}" if len(columns) < len(values) else ""
    ax.set(xlabel=f"loading{largest}", ylim=(len(columns) - 0.4, -0.6))
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))


def loadings_of(model: Model, components: Sequence[int]) -> np.ndarray:
    """Those columns of `PCA.loadings_`, as rows."""
    return model.components[list(components)] * np.sqrt(model.variances[list(components), None])


def heaviest(sizes: np.ndarray, top: int) -> np.ndarray:
    if top < 1:
        raise ValueError(f"top must be at least 1, but is {top}.")
    return np.argsort(-sizes, kind="stable")[:top]
