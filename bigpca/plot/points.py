"""Figures of rows: scatter plots, density pictures and biplots."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from bigpca.plot.colors import INK, MARKERS, Coloring
from bigpca.plot.sampling.density import Density
from bigpca.plot.spectrum import heaviest, loadings_of
from bigpca.plot.text import axis_name, caption, column_name, literal, rows_shown, short, width
from bigpca.plot.view import MOST_POINTS_3D, View

LAYERS = 8
"""Classes take turns in this many layers of a crowded plot, so that the last one drawn does not bury the others."""
SQUARE, MOST_LONE = 16, 4
"""A density's cell may be less than a pixel. Where a square of cells has this few filled, each is a dot too."""


def scatter(ax: Any, points: np.ndarray, rows: np.ndarray, coloring: Coloring) -> None:
    """In two or three dimensions. The more points there are, the smaller each is."""
    size, colors = float(np.clip(1200 / len(rows) ** 0.55, 3, 45)), coloring.rgba(rows)
    style: dict[str, Any] = {"edgecolors": "white", "linewidths": 0.3 * (size > 15)}
    style |= {"depthshade": False} if ax.name == "3d" else {"rasterized": len(rows) > 1000}
    shuffled = np.random.default_rng(0).permutation(len(rows))
    for layer in np.array_split(shuffled, min(LAYERS, 1 + len(rows) // 1000)):
        for marker, has_it in coloring.by_marker(rows[layer]):
            chosen = layer[has_it]
            ax.scatter(
                *points[chosen].T, s=size * MARKERS.get(marker, 1) ** 2, c=colors[chosen], marker=marker, **style
            )
    coloring.add_key(ax)


def plane(ax: Axes, view: View) -> None:
    sample = view.survey.sample
    if len(sample.rows) == view.survey.n_rows:
        scatter(ax, sample.values[:, :2], sample.rows, view.coloring)
        caption(ax, rows_shown(len(sample.rows), view.survey.n_rows))
    else:
        _density(ax, view)
    ax.set(xlabel=axis_name(view.model, view.components[0]), ylabel=axis_name(view.model, view.components[1]))


def space(ax: Any, view: View) -> None:
    sample = view.survey.sample.first(MOST_POINTS_3D)
    scatter(ax, sample.values[:, :3], sample.rows, view.coloring)
    caption(ax, rows_shown(len(sample.rows), view.survey.n_rows))
    for axis, component in zip((ax.xaxis, ax.yaxis, ax.zaxis), view.components, strict=False):
        axis.set_label_text(axis_name(view.model, component, brief=True))
        axis.set_major_locator(MaxNLocator(4))
    ax.set_box_aspect(None, zoom=0.88)  # Matplotlib's layout leaves no room for the labels of 3-D axes


def _density(ax: Axes, view: View) -> None:
    density, coloring = view.survey.density, view.coloring
    norm = LogNorm(1, max(2, density.counts.max()))
    placed: dict[str, Any] = {"extent": density.extent, "origin": "lower", "aspect": "auto", "interpolation": "nearest"}
    text = f"Density of all {view.survey.n_rows:,} rows"
    if coloring.scale is None and coloring.styles[0].label is None:
        shades = ListedColormap(colormaps["Blues"](np.linspace(0.4, 1, 256)))  # so that one row alone can be seen
        image = ax.imshow(density.image(density.counts, np.nan), cmap=shades, norm=norm, **placed)
        ticks = LogLocator(subs=(1,) if density.counts.max() > 100 else (1, 2, 5))
        bar = ax.figure.colorbar(image, ax=ax, pad=0.02, ticks=ticks, format=StrMethodFormatter("{x:,.0f}"))
        bar.set_label("rows in a cell")
        bar.ax.yaxis.set_minor_formatter(NullFormatter())
    else:
        colors = coloring.rgba(view.survey.cell_rows)
        colors[:, 3] = 0.5 + 0.5 * norm(density.counts).clip(0, 1)
        ax.imshow(density.image(colors, 0), **placed)
        coloring.add_key(ax)
        text += "\nA cell has the colour of one of its rows, and is paler if it has few"
    lone = _lone_cells(density)
    x, y = density.corners[:, lone] + density.sides[:, None] / 2
    ax.scatter(x, y, s=7, c=coloring.rgba(view.survey.cell_rows[lone]), linewidths=0)
    ax.use_sticky_edges = False
    ax.autoscale()
    caption(ax, text)


def _lone_cells(density: Density) -> np.ndarray:
    x, y = density.corners // (SQUARE * density.sides[:, None])
    _, square, filled = np.unique(x + 1j * y, return_inverse=True, return_counts=True)
    return filled[square] <= MOST_LONE


def biplot(ax: Axes, view: View, top: int) -> None:
    """Names stand in a column at each side, joined to their arrows, so that none covers another."""
    plane(ax, view)
    loadings = loadings_of(view.model, view.components[:2])
    columns = heaviest(np.hypot(*loadings), top)
    corners, tips = np.transpose([ax.get_xlim(), ax.get_ylim()]), loadings[:, columns].T
    tips = tips * 0.8 / ((np.abs(tips) / np.abs(corners).max(axis=0)).max() or 1)
    names = np.array([short(column_name(view.model, column), 24) for column in columns], object)
    sides = [np.flatnonzero((tips[:, 0] >= 0) == right) for right in (False, True)]

    shown = np.vstack([corners, 1.1 * tips, [0, 0]])
    (left, bottom), (across, up) = shown.min(axis=0), np.ptp(shown, axis=0)
    letters = np.array([max(map(width, names[side]), default=0) for side in sides])
    rooms = np.minimum(0.27, letters * 0.1 / (ax.bbox.width / ax.figure.dpi))  # as shares of the axes' width
    whole = across / (1 - rooms.sum())
    ax.set(xlim=(left - whole * rooms[0], left + whole * (1 - rooms[0])), ylim=(bottom, bottom + up))
    for tip in tips:
        arrow = {"arrowstyle": "-|>", "color": INK, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", tuple(tip), (0, 0), arrowprops=arrow)
    for right, side in enumerate(sides):
        side = side[np.argsort(tips[side, 1])]
        for index, height in zip(side, _spread((tips[side, 1] - bottom) / up), strict=True):
            ax.annotate(
                names[index],
                tuple(tips[index]),
                (0.99 if right else 0.01, height),
                textcoords="axes fraction",
                ha="right" if right else "left",
                va="center",
                fontsize="small",
                bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 1},
                arrowprops={"arrowstyle": "-", "color": INK, "ls": ":", "lw": 0.7, "relpos": (1 - right, 0.5)},
                **literal(),
            )


def _spread(heights: np.ndarray) -> np.ndarray:
    """Rising heights in (0, 1), moved until a line of text fits between each two."""
    if not len(heights):
        return heights
    steps = min(0.06, 0.92 / len(heights)) * np.arange(len(heights))
    pushed_up, pushed_down = np.maximum.accumulate(heights - steps), np.minimum.accumulate((heights - steps)[::-1])
    return np.clip((pushed_up + pushed_down[::-1]) / 2, 0.04, 0.96 - steps[-1]) + steps
