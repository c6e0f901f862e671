"""The legend or colour bar that explains a figure's colours."""

from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap
from matplotlib.legend import Legend
from matplotlib.lines import Line2D

from bigpca.plot.figures.axes import literal
from bigpca.plot.prepared.colors import SHADES, Coloring
from bigpca.plot.prepared.text import short, shortened

MARKERS = {
    "circle": ("o", 1),
    "square": ("s", 0.9),
    "triangle-up": ("^", 1.2),
    "diamond": ("D", 0.9),
    "triangle-down": ("v", 1.2),
    "triangle-left": ("<", 1.2),
    "cross": ("P", 1.2),
    "triangle-right": (">", 1.2),
    "x": ("X", 1.2),
    "star": ("*", 1.5),
    "hexagon": ("h", 1),
    "pentagon": ("p", 0.8),
}
"""Matplotlib's name for each marker, and the width at which it looks as large as the others."""
LEGEND_ROWS = 22


def add_key(ax: Axes, coloring: Coloring) -> None:
    """Beside the axes, where it covers no point."""
    listed = [style for style in coloring.styles if style.label is not None]
    pad = 0.12 if ax.name == "3d" else 0.02
    if coloring.ticks is not None:
        shades = ListedColormap([style.color for style in coloring.styles[:SHADES]])
        bar = ax.figure.colorbar(ScalarMappable(cmap=shades), ax=ax, pad=pad)
        bar.set_ticks(list(coloring.ticks), labels=list(coloring.ticks.values()))
        bar.set_label(short(coloring.title) + "".join(f" (grey: {style.label})" for style in listed), **literal())
    elif listed:
        handles = [
            Line2D([], [], color=style.color, marker=marker, ls="", ms=8 * size, mew=0)
            for style in listed
            for marker, size in [MARKERS[style.marker]]
        ]
        columns = -(-len(listed) // LEGEND_ROWS)
        legend = ax.legend(
            handles,
            [" "] * len(listed),  # a legend hides "_name" if it is given it
            loc="upper left",
            bbox_to_anchor=(1 + pad, 1),
            ncols=columns,
            **({"fontsize": "small", "labelspacing": 0.3, "columnspacing": 0.5} if len(listed) > 15 else {}),
        )
        legend.set(frame_on=False, alignment="left", title=short(coloring.title))
        names = shortened((str(style.label) for style in listed), 30 if columns == 1 else 16)
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set(text=name, **literal())
        legend.get_title().set(fontweight="bold", **literal())
        _make_room(ax, legend)


def _make_room(ax: Axes, legend: Legend) -> None:
    """Take the legend's width from the axes, as a colour bar does, unless the figure's layout will."""
    if ax.figure.get_layout_engine() is None:
        place, taken = ax.get_position(original=True), legend.get_window_extent().width / ax.figure.bbox.width
        ax.set_position((place.x0, place.y0, max(place.width - taken, place.width / 3), place.height))
        ax.set_in_layout(True)  # so that a later tight_layout still moves it
