"""From labels to colours and markers, and the key that explains them."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bigpca.plot.prepared.text import counted
from bigpca.plot.sampling.classes import MOST_COUNTED, LabelCounts
from bigpca.plot.sampling.labels import parsed
from bigpca.plot.sampling.selection import lowest

PALETTE = (
    *("#3f90da", "#ffa90e", "#bd1f01", "#92dadd", "#832db6", "#b9ac70", "#e76300", "#a96b59", "#2e8b57", "#e377c2"),
    *("#3355cc", "#9acd32", "#ff8c8c", "#008b9a", "#c49cf2", "#7a7a00", "#d4148c", "#66d19e", "#e6d200", "#5c6b8a"),
)
"""The first eight are from Petroff's set for colour-blind readers. All can be seen on white and on near-black."""
MARKERS = (
    *("circle", "square", "triangle-up", "diamond", "triangle-down"),
    *("triangle-left", "cross", "triangle-right", "x", "star"),
)
"""So that classes do not differ by colour alone. These are Plotly's names."""
RAMP = ("#414487", "#355f8d", "#2a788e", "#21918c", "#22a884", "#44bf70", "#7ad151", "#bddf26", "#fde725")
"""Viridis without its darkest fifth, which is lost on a dark page."""
BLUE, ORANGE, RED = PALETTE[:3]
GREY, INK = "#a8a8a8", "#333333"
SHADES, TICKS = 64, 5
MOST_NAMED = 60
"""Up to this many classes are all named. Of more, only the commonest are: one for each colour."""


class Style(NamedTuple):
    color: str
    marker: str = "circle"
    label: str | None = None
    """Given if the key lists it."""
    n_rows: int | None = None
    """Its rows in the whole input, if they are known."""


@dataclass(frozen=True, eq=False)
class Coloring:
    """A style for each of some rows."""

    styles: list[Style]
    codes: np.ndarray
    """The number of each row's style."""
    title: str = ""
    ticks: dict[float, str] | None = None
    """Given if the first `SHADES` styles are a scale: the text at some places on it, from 0 to 1."""

    @property
    def is_plain(self) -> bool:
        return self.ticks is None and self.styles[0].label is None


def plain(n_rows: int) -> Coloring:
    return Coloring([Style(BLUE)], np.zeros(n_rows, int))


def by_label(labels: np.ndarray, counts: LabelCounts, title: str) -> Coloring:
    """`labels` are the texts of some rows, and `counts` describes those of all the rows."""
    styles, codes, ticks = _scale(labels, counts) if counts.is_scale else (*_classes(labels, counts), None)
    if counts.n_missing or (codes < 0).any():
        codes[codes < 0] = len(styles)
        styles.append(Style(GREY, "pentagon", "missing", counts.n_missing or None))
    return Coloring(styles, codes, title, ticks)


def _classes(labels: np.ndarray, counts: LabelCounts) -> tuple[list[Style], np.ndarray]:
    few = counts.complete and len(counts.names) <= MOST_NAMED
    chosen = lowest(-counts.counts, MOST_NAMED if few else len(PALETTE))
    names = counts.names.take(chosen).to_numpy(zero_copy_only=False)
    order = np.argsort(parsed(names, "number") if counts.kind == "number" else [_padded(name) for name in names])
    names, sizes = names[order].tolist(), counts.counts[chosen[order]].tolist()
    styles = [
        Style(PALETTE[code % len(PALETTE)], MARKERS[(code + code // len(MARKERS)) % len(MARKERS)], name, size)
        for code, (name, size) in enumerate(zip(names, sizes, strict=True))
    ]
    if not counts.complete:
        styles = [style._replace(n_rows=None) for style in styles]
        styles.append(Style(GREY, "hexagon", f"over {MOST_COUNTED - len(names):,} others"))
    elif others := len(counts.names) - len(names):
        styles.append(Style(GREY, "hexagon", counted(others, "other"), int(counts.counts.sum()) - sum(sizes)))
    codes = {name: code for code, name in enumerate(names)} | {None: -1}
    return styles, np.array([codes.get(label, len(names)) for label in labels], int)


def _padded(name: str) -> str:
    """So that "site 2" is sorted before "site 10"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _scale(labels: np.ndarray, counts: LabelCounts) -> tuple[list[Style], np.ndarray, dict[float, str]]:
    assert counts.kind
    anchors = np.array([list(bytes.fromhex(color[1:])) for color in RAMP])
    shades = [np.interp(np.linspace(0, len(RAMP) - 1, SHADES), range(len(RAMP)), channel) for channel in anchors.T]
    styles = [Style("#" + shade.tobytes().hex()) for shade in np.rint(shades).astype(np.uint8).T]
    low, high = counts.low, counts.high
    places = (parsed(labels, counts.kind) / 2 - low / 2) / (high / 2 - low / 2)  # halves cannot overflow
    codes = np.where(np.isnan(places), -1, np.minimum(places.clip(0, 1) * SHADES, SHADES - 1)).astype(int)
    values, texts = (_date_ticks if counts.kind == "date" else _number_ticks)(low, high)
    return styles, codes, dict(zip(((values / 2 - low / 2) / (high / 2 - low / 2)).tolist(), texts, strict=True))


def _even_steps(low: float, high: float) -> np.ndarray:
    shares = np.linspace(0, 1, TICKS)
    return (low * (1 - shares) + high * shares).clip(low, high)


def _number_ticks(low: float, high: float) -> tuple[np.ndarray, list[str]]:
    """With as many digits as tell a hundredth of the range, and with every whole digit of a number under 10^15."""
    values, largest = _even_steps(low, high), max(-low, high)
    if low % 1 == high % 1 == 0 and high - low >= TICKS:
        values = values.round()
    digits = np.floor(np.log10(largest)) - np.floor(np.log10(high / 2 - low / 2) + np.log10(2)) + 3
    digits = int(min(17, max(digits, np.log10(largest) + 1 if largest < 1e15 else 0)))
    return values, [f"{value + 0:.{digits}g}" for value in values]


def _date_ticks(low: float, high: float) -> tuple[np.ndarray, list[str]]:
    """In the coarsest unit of which the range holds enough."""
    lengths = {"D": 86_400_000, "m": 60_000, "s": 1000, "ms": 1}
    unit = next((unit for unit, length in lengths.items() if high - low >= (TICKS - 1) * length), "us")
    values = _even_steps(low, high)
    times = np.rint(values * 1000).astype(np.int64).view("M8[us]").astype(f"M8[{unit}]")
    return values, [str(time).replace("T", " ") for time in times]
