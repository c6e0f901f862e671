"""Figures of rows: scatter plots in two and three dimensions, density pictures and t-SNE."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm, to_rgba_array
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from bigpca.plot.figures.axes import caption, literal
from bigpca.plot.figures.key import MARKERS, add_key
from bigpca.plot.prepared import embedding
from bigpca.plot.prepared.colors import BLUE, INK
from bigpca.plot.prepared.points import Points
from bigpca.plot.prepared.text import component_name, width
from bigpca.plot.sampling.selection import lowest

LAYERS = 8
"""Classes take turns in this many layers of a crowded plot, so that the last one drawn does not bury the others."""
NAME_POINTS = 7
"""The size of the type in which rows are named."""


def plane(ax: Axes, points: Points) -> None:
    if points.is_complete:
        _scatter(ax, points.rows.scores, points)
        caption(ax, points.caption)
    else:
        _density(ax, points)
    x, y = (component_name(points.model, component) for component in points.components)
    ax.set(xlabel=x, ylabel=y)


def space(ax: Any, points: Points) -> None:
    _scatter(ax, points.rows.scores, points)
    caption(ax, points.caption)
    for axis, component in zip((ax.xaxis, ax.yaxis, ax.zaxis), points.components, strict=True):
        axis.set_label_text(component_name(points.model, component, brief=True))
        axis.set_major_locator(MaxNLocator(4))
    ax.set_box_aspect(None, zoom=0.88)  # Matplotlib's layout leaves no room for the labels of 3-D axes


def tsne(ax: Axes, points: Points, places: np.ndarray) -> None:
    _scatter(ax, places, points)
    caption(ax, f"{embedding.heading(points)}\n{points.caption}")
    ax.set(xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")


def name_rows(ax: Axes, points: Points) -> None:
    """In a small table, put each row's name on the side of its point where it covers the least."""
    if not points.has_names_on_points:
        return
    places = points.rows.scores
    names = points.short_names(np.arange(len(places)))
    ax.autoscale_view()
    centres = ax.transData.transform(places) * 72 / ax.figure.dpi
    low, high = ax.bbox.get_points() * 72 / ax.figure.dpi
    sides = np.array([(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)])
    style: dict[str, Any] = literal() | {"ha": "center", "va": "center", "fontsize": NAME_POINTS, "color": INK}
    taken, halves = centres, np.full(centres.shape, 3.0)
    for name, place, centre in zip(names, places, centres, strict=True):
        half = np.array([0.29 * width(name), 0.6]) * NAME_POINTS
        offsets = sides * (half + 4 / np.hypot(*sides.T)[:, None])
        tried = centre + offsets
        covered = np.minimum(half + halves - np.abs(tried[:, None] - taken), 2 * halves).clip(0).prod(axis=2)
        outside = np.maximum(low - (tried - half), tried + half - high).clip(0).sum(axis=1)
        best = np.argmin(covered.sum(axis=1) + 2 * NAME_POINTS * outside)
        taken, halves = np.vstack([taken, tried[best]]), np.vstack([halves, half])
        ax.annotate(name, tuple(place), tuple(offsets[best]), textcoords="offset points", in_layout=False, **style)


def _scatter(ax: Any, places: np.ndarray, points: Points) -> None:
    """The more points there are, the smaller each is. Rare classes go on top, and stay large."""
    styles, codes = points.coloring.styles, points.coloring.codes
    colors = to_rgba_array([style.color for style in styles])[codes]
    markers = np.array([list(MARKERS).index(style.marker) for style in styles])[codes]
    size = float(np.clip(1200 / len(codes) ** 0.55, 3, 45))
    is_rare = points.rare_styles[codes] & (len(codes) > 1000)
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(~is_rare))
    layers = [(layer, size) for layer in np.array_split(shuffled, min(LAYERS, 1 + len(codes) // 1000))]
    style = {"depthshade": False} if ax.name == "3d" else {"rasterized": len(codes) > 1000}
    ax.computed_zorder = False  # in 3-D, keep this order
    for layer, area in [*layers, (np.flatnonzero(is_rare), max(size, 25))]:
        counts = np.bincount(markers[layer])
        for index in lowest(-counts, int(np.count_nonzero(counts))):  # the commonest first, so that it hides no other
            chosen, (marker, scale) = layer[markers[layer] == index], list(MARKERS.values())[index]
            shades = colors[chosen] if np.ptp(codes[chosen]) else colors[chosen[:1]]
            edges = {"edgecolors": "white", "linewidths": 0.3 * (area > 15)}
            ax.scatter(*places[chosen].T, s=area * scale**2, c=shades, marker=marker, **edges, **style)
    add_key(ax, points.coloring)


def _density(ax: Axes, points: Points) -> None:
    density, is_plain = points.sample.density, points.coloring.is_plain
    shades = np.linspace(0.4, 1, 256) if is_plain else np.linspace(0.25, 0.6, 256)  # one row alone can be seen
    image = ax.imshow(
        density.image(),
        cmap=ListedColormap(colormaps["Blues" if is_plain else "Greys"](shades)),
        norm=LogNorm(1, max(2, density.counts.max())),
        extent=density.extent,
        origin="lower",
        aspect="auto",
        interpolation="nearest",
    )
    text = f"Density of all {points.sample.n_rows:,} rows"
    if is_plain:
        ticks = LogLocator(subs=(1,) if density.counts.max() > 100 else (1, 2, 5))
        bar = ax.figure.colorbar(image, ax=ax, pad=0.02, ticks=ticks, format=StrMethodFormatter("{x:,.0f}"))
        bar.set_label("rows in a cell")
        bar.ax.yaxis.set_minor_formatter(NullFormatter())
        places = points.rows.plane()
        x, y = places[:, density.are_remote(places)]
        ax.scatter(x, y, s=7, c=BLUE, linewidths=0)
    else:
        _scatter(ax, points.rows.scores, points)
        text += f" in grey\n{points.caption}"
    ax.use_sticky_edges = False
    ax.autoscale()
    caption(ax, text)
