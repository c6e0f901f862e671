"""The steps between reading a panel and multiplying it: centre, choose a scale, and pack."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from bigpca.kernels.simd.recipe import Recipe
from bigpca.kernels.simd.vectors import Pointer, Value, Variable

LARGEST_NORM = 46_300
"""Under sqrt(2**31) by more than dither can add, so by Cauchy-Schwarz no 32-bit sum overflows."""

LARGEST_ENTRY = 32_700

SMALLEST_NORM = 1e-15
"""Float32 squares underflow not far below this, so a quieter column is scaled as if it had this norm."""

STREAMS = 4
"""Rows in flight at once. Each has its own sums and random state, to hide their latency."""

NOISE_RANGE = 2.0**32
"""A random 32-bit integer spans one rounding step if values are scaled up by this as well."""


@dataclass(frozen=True)
class Panel:
    """One vector of columns from a chunk's rows. Rows that only pad it weigh nothing."""

    recipe: Recipe
    lines: Pointer
    n_rows: Value
    weights: Pointer
    roots: Pointer
    """The square roots of `weights`."""
    weight: Value
    """The sum of `weights`, or any positive number if that is zero."""

    def __getitem__(self, row: Value) -> Value:
        return (self.lines + row * self.recipe.width).load(self.recipe.width)

    def rows(self) -> Iterator[list[Value]]:
        """A loop over the rows, one for each stream at a time."""
        for first in self.lines.code.range(0, self.n_rows, STREAMS):
            yield [first + stream for stream in range(STREAMS)]

    def zeros(self) -> list[Variable]:
        zero = self.lines.code.constant(0, self.recipe.real, self.recipe.width)
        return [Variable(zero) for _ in range(STREAMS)]

    def centred(self, row: Value, mean: Value) -> Value:
        return (self[row] - mean) * self.roots[row]


class Centre(NamedTuple):
    rough: Value
    """The mean as first summed. It is whole for exact lanes."""
    rest: Value
    """In float64, what `rough` lacks of the mean."""
    norm: Value
    peak: Value
    """The Euclidean norm and largest size of the centred columns, for scaled lanes."""


def centre(panel: Panel) -> Centre:
    sums = panel.zeros()
    for rows in panel.rows():
        for row, total in zip(rows, sums, strict=True):
            total.set(panel[row].fma(panel.weights[row], total))
    rough = reduce(add, sums) / panel.weight
    if panel.recipe.lanes == "exact16":
        rough = rough.rint()

    rests, squares, peaks = panel.zeros(), panel.zeros(), panel.zeros()
    for rows in panel.rows():
        for row, rest, square, peak in zip(rows, rests, squares, peaks, strict=True):
            value = panel.centred(row, rough)
            rest.set(value.fma(panel.roots[row], rest))
            if panel.recipe.scaled:
                square.set(value.fma(value, square))
                peak.set(abs(value).max(peak))
    return Centre(
        rough,
        reduce(add, rests).astype(np.float64) / panel.weight.astype(np.float64),
        reduce(add, squares).sqrt(),
        reduce(Value.max, list[Value](peaks)),
    )


def pivot(panel: Panel, found: Centre) -> Value:
    """The point about which a panel's products are taken."""
    if panel.recipe.lanes == "exact16":
        return found.rough
    mean = found.rough + found.rest.astype(panel.recipe.real)
    if panel.recipe.lanes != "float32":
        return mean
    # After a spike, float32 sums would drop every tiny product, and all those errors would have one sign.
    # An eighth of a deviation off centre, no product stays tiny, and errors are as random as the scales.
    return mean + found.norm / panel.weight.sqrt() / 8


def pack(panel: Panel, found: Centre, about: Value, key: Value, units: Pointer) -> None:
    """Turn the panel into lanes, in place, and write each column's unit. `key` seeds the dither."""
    recipe = panel.recipe
    if recipe.scaled:
        scale = choose_scale(recipe, found, scramble(key))
        unit = scale.astype(np.float64)
        units.store((unit.like(1) / unit).where(found.peak > 0, 0))
    if recipe.lanes == "int16":
        scale *= NOISE_RANGE
        states = [Variable(scramble(scramble(key) + stream) | 1) for stream in range(STREAMS)]

    for rows in panel.rows():
        lines = [panel.centred(row, about) for row in rows]
        if recipe.lanes == "float32":
            lines = [line * scale for line in lines]
        elif recipe.lanes == "int16":
            noisy = [line.fma(scale, draw(state)) for line, state in zip(lines, states, strict=True)]
            lines = in_pairs(noisy, NOISE_RANGE)
        elif recipe.lanes == "exact16":
            lines = in_pairs(lines, 1)
        step = panel.lines + rows[0] * (recipe.width // recipe.rows_per_step)
        for number, line in enumerate(lines):
            (step + number * recipe.width).store(line)


def choose_scale(recipe: Recipe, found: Centre, random: Value) -> Value:
    """Nearly the largest scale that the lanes can take.

    Up to a tenth is given away at random, so that equal values in other chunks and columns round
    differently. A norm that overflowed gives zero, and so an infinite unit and a NaN in the scatter.
    """
    extent = found.norm.max(SMALLEST_NORM).max(found.peak * (LARGEST_NORM / LARGEST_ENTRY))
    share = random.view(np.int32).astype(np.float32).fma(0.1 / NOISE_RANGE, 0.95)
    return share * norm_in_units(recipe) / extent


def norm_in_units(recipe: Recipe) -> float:
    """The norm to which a column is scaled, at most."""
    return LARGEST_NORM if recipe.lanes == "int16" else 1


def in_pairs(lines: list[Value], unit: float) -> list[Value]:
    """Round float32 lines to multiples of `unit`, and put each two in the halves of 32-bit lanes."""
    whole = [(line + 1.5 * 2**23 * unit).view(np.int32) for line in lines]  # leaves it in the low bits
    return [(even & 0xFFFF) | (odd << 16) for even, odd in zip(whole[::2], whole[1::2], strict=True)]


def scramble(number: Value) -> Value:
    """MurmurHash3's finaliser: unsigned 32-bit numbers in sequence come out unrelated."""
    number = (number ^ (number >> 16)) * 0x85EBCA6B
    number = (number ^ (number >> 13)) * 0xC2B2AE35
    return number ^ (number >> 16)


def draw(state: Variable) -> Value:
    """Uniform noise of width `NOISE_RANGE` about zero, from a multiplicative generator with an odd state."""
    state.set(state * 0x93D765DD)
    return state.view(np.int32).astype(np.float32)
