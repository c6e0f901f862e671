"""From labels to colours and markers, and the key that explains them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps, dates
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_hex, to_rgba_array
from matplotlib.legend import Legend
from matplotlib.lines import Line2D

from bigpca.plot.sampling.labels import Untyped
from bigpca.plot.text import literal, short

PALETTE = ("#3f90da", "#ffa90e", "#bd1f01", "#92dadd", "#832db6", "#b9ac70", "#e76300", "#717581", "#a96b59", "#000000")
"""Petroff's ten colours for colour-blind readers (Matplotlib's "petroff10"), with black for the paler grey."""
MARKERS = {"o": 1, "s": 0.9, "^": 1.2, "D": 0.9, "v": 1.2, "<": 1.2, "P": 1.2, ">": 1.2, "X": 1.2, "*": 1.5}
"""So that no two classes differ by colour alone. Each has the width at which it looks as large as the others."""
BLUE, ORANGE, RED = PALETTE[:3]
GREY, INK = "#d4d4d4", "#333333"
SHADES = 64


class Style(NamedTuple):
    color: str
    marker: str = "o"
    label: str | None = None
    """Given if the legend lists it."""


@dataclass(frozen=True, eq=False)
class Coloring:
    """A style for each of some rows."""

    styles: list[Style]
    rows: np.ndarray
    """Rising."""
    codes: np.ndarray
    """The number of each row's style."""
    title: str = ""
    scale: ScalarMappable | None = None
    """Given if colours stand for values."""
    dated: bool = False

    def codes_of(self, rows: np.ndarray) -> np.ndarray:
        return self.codes[np.searchsorted(self.rows, rows)]

    def rgba(self, rows: np.ndarray) -> np.ndarray:
        return to_rgba_array([style.color for style in self.styles])[self.codes_of(rows)]

    def by_marker(self, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """Each marker and which of `rows` have it. The commonest is first, so that it hides no other."""
        markers = np.array([style.marker for style in self.styles])[self.codes_of(rows)]
        return ((marker, markers == marker) for marker, _ in Counter(markers.tolist()).most_common())

    def add_key(self, ax: Axes) -> None:
        """Beside the axes, where it covers no point."""
        listed = [style for style in self.styles if style.label is not None]
        pad = 0.12 if ax.name == "3d" else 0.02
        if self.scale is not None:
            bar = ax.figure.colorbar(self.scale, ax=ax, pad=pad)
            bar.set_label(short(self.title) + "".join(f" (grey: {style.label})" for style in listed), **literal())
            if self.dated:
                bar.locator = ticks = dates.AutoDateLocator()
                bar.formatter = dates.ConciseDateFormatter(ticks)
        elif listed:
            handles = [
                Line2D([], [], color=color, marker=marker, ls="", ms=8 * MARKERS.get(marker, 1), mew=0)
                for color, marker, _ in listed
            ]
            legend = ax.legend(handles, [" "] * len(listed), loc="upper left", bbox_to_anchor=(1 + pad, 1))
            legend.set(frame_on=False, alignment="left", title=short(self.title))
            for text, style in zip(legend.get_texts(), listed, strict=True):  # a legend hides "_name" if given it
                text.set(text=short(style.label), **literal())
            legend.get_title().set(fontweight="bold", **literal())
            _make_room(ax, legend)


def _make_room(ax: Axes, legend: Legend) -> None:
    """Take the legend's width from the axes, as a colour bar does, unless the figure's layout will."""
    if ax.figure.get_layout_engine() is None:
        place, taken = ax.get_position(original=True), legend.get_window_extent().width / ax.figure.bbox.width
        ax.set_position((place.x0, place.y0, max(place.width - taken, place.width / 3), place.height))
        ax.set_in_layout(True)  # so that a later tight_layout still moves it


def plain(rows: np.ndarray) -> Coloring:
    return Coloring([Style(BLUE)], rows, np.zeros(len(rows), int))


def by_label(rows: np.ndarray, labels: np.ndarray, title: str) -> Coloring:
    """Dates and numbers are values on a scale, unless they are a few whole numbers. Anything else is a class."""
    present = np.array([_is_present(label) for label in labels])
    dated = present.any() and all(isinstance(label, date) for label in labels[present])
    is_text = any(isinstance(label, str) and not isinstance(label, Untyped) for label in labels)
    numbers = dates.date2num(labels[present].tolist()) if dated else None if is_text else _numbers(labels[present])
    distinct = np.unique([] if numbers is None else numbers[np.isfinite(numbers)])
    codes, scale = np.full(len(rows), -1), None
    if numbers is not None and len(distinct) > 1 and (dated or len(distinct) > len(PALETTE) or (distinct % 1).any()):
        scale = ScalarMappable(Normalize(distinct[0], distinct[-1]), colormaps["viridis"].resampled(SHADES))
        styles = [Style(to_hex(scale.cmap(shade))) for shade in range(SHADES)]
        shades = np.clip(np.nan_to_num(np.asarray(scale.norm(numbers))), 0, 1) * SHADES
        codes[present] = np.where(np.isnan(numbers), -1, np.minimum(shades, SHADES - 1))
    else:
        styles, codes[present] = _classes(labels[present])
    if (codes < 0).any():
        codes[codes < 0] = len(styles)
        styles.append(Style(GREY, ".", "missing"))
    return Coloring(styles, rows, codes, title, scale, bool(dated))


def _is_present(label: object) -> bool:
    """NaN and NaT are unequal to themselves, and pandas's NA gives neither answer."""
    return label is not None and isinstance(same := label == label, bool | np.bool_) and bool(same)


def _numbers(labels: np.ndarray) -> np.ndarray | None:
    """The labels as floats, if they are all numbers or spell them."""
    with suppress(TypeError, ValueError):
        return labels.astype(float)
    return None


def _classes(labels: np.ndarray) -> tuple[list[Style], list[int]]:
    """The commonest classes get a style each, and the rest share one."""
    names, numbers = list(map(str, labels)), _numbers(labels)
    counts, order = Counter(names), dict(zip(names, names if numbers is None else numbers, strict=True))
    named = sorted((name for name, _ in counts.most_common(len(PALETTE))), key=lambda name: order[name])
    styles = [Style(*style) for style in zip(PALETTE, MARKERS, named, strict=False)]
    if others := len(counts) - len(named):
        styles.append(Style(GREY, "h", f"{others:,} other{'s' * (others > 1)}"))
    codes = {name: code for code, name in enumerate(named)}
    return styles, [codes.get(name, len(named)) for name in names]
