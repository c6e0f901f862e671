"""The signs that a row of numbers holds names, such as years, wavelengths or gene ids.

Each sign is something that the rows below do not show, so a row of data is seldom suspected.
"""

import re

import numpy as np

from bigpca.io.formats.text.cells import Cells
from bigpca.io.formats.text.numbers import rough_values

ROWS, COLUMNS = 100, 24
HEADING = re.compile(r"(.*[_ ])?(id|index|name|sample|label|class|date|time|year|gene|country|wavelength)s?", re.I)


def unlike_data(cells: Cells, numeric: list[int]) -> tuple[set[str], bool]:
    """How the first row's numbers differ from those below it, and whether its first cell is like a heading."""
    if len(cells) < 2 or not numeric:
        return set(), False
    values = rough_values(cells[:ROWS, numeric[:COLUMNS]])
    filled = np.isfinite(values[0])
    if filled.sum() > 1 and len(others := np.flatnonzero((values != values[0])[:, filled].any(1))):
        cells, values = cells[[0, *others]], values[[0, *others]]  # joined files repeat their header
    numbers = cells[:ROWS, numeric[:COLUMNS]]
    with np.errstate(all="ignore"):
        signs = _signs(values[:, filled], numbers[:, filled]) if filled.any() else set()
    corner, *labels = cells[:ROWS, 0].tolist()
    if numeric[0] == 0:  # a row's number, or a missing value
        return signs, not corner and labels[:3] in (["0", "1", "2"], ["1", "2", "3"])
    has_digits = [bool(re.search(r"\d", cell)) for cell in (corner, *labels)]
    is_undated = not has_digits[0] and all(has_digits[1:]) and len(labels) >= 8
    return signs, all(labels) and corner not in labels and bool(not corner or is_undated or HEADING.fullmatch(corner))


def _signs(values: np.ndarray, cells: Cells) -> set[str]:
    first, below = values[0], values[1:]
    lengths, is_quoted = (cells.stops - cells.starts).mean(1), cells.are_quoted()
    is_whole, is_ordered = (values % 1 == 0), _are_ordered(values)
    low, high = np.fmin.reduce(below), np.fmax.reduce(below)
    is_far = (first < 3 * low - 2 * high) | (first > 3 * high - 2 * low)
    # The chance that a row of data is all whole numbers, if each column is as often whole as it is below.
    chance = np.prod((is_whole[1:].sum(0) + 0.5) / (np.isfinite(below).sum(0) + 1))
    found = {
        "quoted": is_quoted[0].all() and not is_quoted[1:].all(1).any(),
        "whole": is_whole[0].all() and not is_whole[1:].all(1).any() and chance < 0.005 and len(first) > 2,
        "ordered": is_ordered[0] and not is_ordered[1:].any(),
        "far": 2 * is_far.sum() > len(first) and len(below) >= 8,
        "short": lengths[0] < 0.6 * lengths[1:].min() and len(below) >= 8 and len(first) > 2,
    }
    is_distinct = len(set(first.tolist())) >= 0.9 * len(first)
    return {sign for sign, shows in found.items() if shows and is_distinct}


def _are_ordered(values: np.ndarray) -> np.ndarray:
    """Whether a row only rises or only falls, for too long or too evenly to be chance."""
    steps = np.diff(values)
    is_even = (abs(steps - steps[:, :1]) < 1e-6 * abs(steps)).all(1) & (values.shape[1] >= 4)
    return ((steps > 0).all(1) | (steps < 0).all(1)) & (is_even | (values.shape[1] >= 8))
