"""Foresees from a small sample the coarsest products that will do. A wrong forecast costs time, never accuracy."""

import math
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from bigpca._util.arrays import dense, to_host
from bigpca._util.blas import blas_threads
from bigpca._util.devices import namespace_on
from bigpca.core.error_check import least_scatter
from bigpca.core.rounding import SHARE_OF_ITSELF, Coarseness, Rounding
from bigpca.io.base import Source, TableSource
from bigpca.io.files.urls import Url
from bigpca.kernels.choice import moments_kernel
from bigpca.options import Options
from bigpca.passes.runner import Runner
from bigpca.passes.tolerance import Largest, floor_of, most_crowding

Need: TypeAlias = Literal["leading", "all", "any"]
"""The components that must be right: the leading ones of this fit, all of them, or those of any later fit."""

ROWS_FOR_INT16 = 2**15
"""Errors average out over rows. With fewer, the largest eigenvalue misses its bound unless it stands out."""
ROWS_FOR_DITHER: dict[Coarseness, int] = {"int16": ROWS_FOR_INT16, "fine16": 2**14}
FEWEST_FOR_INT16 = 2**12
LIKELY_TIES = 24
"""The most eigenvalues that are likely to be closer together than their rounding errors."""
HEAVY_TAILS = 1.8
"""The largest of 512 Gaussian values is 1.25 times the fifth, and of exponential ones 1.45 times."""
FEWEST_PRODUCTS = 2**28
"""A smaller job gains less from rounding than the sample and the checks cost."""
RUNS = 4


class Spectrum(NamedTuple):
    """Eigenvalues of the correlation matrix, as a sample suggests them."""

    largest: float
    smallest: float
    """Apart from a few, which can be repaired."""
    harmonic_mean: float
    kurtosis: float = 3
    """The columns' median. Heavier tails than a Gaussian's take away what fine steps gain."""


def need_of(options: Options, n_features: int) -> Need:
    """A share of the variance keeps no eigenvalue under about `1 - share` of the columns' mean variance."""
    count = options.fixed_components or n_features
    return "leading" if (options.share or 1) <= 0.99 or count <= n_features // 2 else "all"


def by_shape(source: Source) -> Coarseness:
    """For leading components, with no sample."""
    return "int16" if _rows_that_count(source) >= ROWS_FOR_INT16 else "float32"


def _rows_that_count(source: Source) -> float:
    """Uneven weights leave fewer rows over which errors average out."""
    return (source.n_rows or 0) / (1 if source.weights is None else 4)


def may_round(runner: Runner) -> bool:
    source = runner.source
    if runner.options.precision == "float64":
        return False
    weighted, gpu = source.weights is not None, runner.resources.gpu
    return moments_kernel(source.n_rows, source.schema, "int16", weighted=weighted, gpu=gpu).precision != "float64"


def forecast(runner: Runner, need: Need) -> Coarseness:
    source, d = runner.source, runner.source.schema.n_features
    if not (source.n_rows and source.repeatable and runner.options.precision == "auto"):
        return "float64"
    is_near = not any(isinstance(path, Url) for path in source.paths[:1])  # or a second pass costs more than float64
    if not (is_near and isinstance(source, TableSource) and _repays_a_sample(runner, need)):
        return by_shape(source) if need == "leading" else "float64"
    with namespace_on(source.schema.device):
        rows = _sample(source, min(d, 32 if need == "leading" else max(128, d // 4)))
    n = _rows_that_count(source)
    light = not _has_heavy_tails(rows)
    if need == "leading":
        if not light or n < FEWEST_FOR_INT16:
            return "float32"
        if n >= ROWS_FOR_INT16:
            return "int16"
        spectrum = _spectrum(rows, d)
        return next((choice for choice in ROWS_FOR_DITHER if _averages_out(choice, spectrum, n)), "float32")
    # A sample of the columns hides most weak directions, and finer steps cost a summary less than repairing those.
    dithered: tuple[Coarseness, ...] = ("int16", "fine16") if need == "all" else ("fine16",)
    choices: tuple[Coarseness, ...] = (*(dithered if light else ()), "float32")
    spectrum = _spectrum(rows, d)
    return next((choice for choice in choices if _will_do(choice, spectrum, n, d, need)), "float64")


def _repays_a_sample(runner: Runner, need: Need) -> bool:
    """Leading components are seldom in doubt, so they are not worth decoding a chunk or waiting for a GPU."""
    source, n, d = runner.source, runner.source.n_rows or 0, runner.source.schema.n_features
    if n * d * d < FEWEST_PRODUCTS or n < (4 if need == "leading" else 16) * d or not may_round(runner):
        return False
    is_encoded = isinstance(source, TableSource) and source.table.encoded
    return need != "leading" or not (runner.resources.gpu or is_encoded)


def _averages_out(coarseness: Coarseness, spectrum: Spectrum, n: float) -> bool:
    """Whether there are enough rows for the largest eigenvalue's bound."""
    return n * max(1, spectrum.largest / 2) >= ROWS_FOR_DITHER.get(coarseness, 0)


def _will_do(coarseness: Coarseness, spectrum: Spectrum, n: float, d: int, need: Need) -> bool:
    ones = np.ones(d)
    tails = np.clip(spectrum.kurtosis / 3, 1, 3) if coarseness == "fine16" else 1
    rounding = Rounding.typical(coarseness, tails * ones, n)
    if need == "all":
        is_strong = least_scatter(rounding, LIKELY_TIES)[0] <= n * spectrum.smallest
        return is_strong and _averages_out(coarseness, spectrum, n)
    floor = floor_of(rounding, d)[0]
    crowding = d * (floor - rounding.bias[0] / SHARE_OF_ITSELF)
    if floor > n * spectrum.smallest or crowding > most_crowding(d) * (n * spectrum.harmonic_mean - floor):
        return False
    return Largest(n * ones, [(ones, n * spectrum.largest)]).bears(rounding)


def _sample(source: TableSource, n_columns: int) -> np.ndarray:
    """Centred rows from a few places, with zero for what is not finite, in some of the columns that vary."""
    table, runs = source.table, 1 if source.table.encoded else min(RUNS, source.table.n_rows)
    length = min(table.n_rows, max(512, 4 * n_columns)) // runs
    step, parts = table.schema.n_features // n_columns, []
    for start in range(0, table.n_rows // runs * runs, table.n_rows // runs):
        for piece in table.slice(start, start + length).pieces(max(1, 2**23 // table.schema.stored_bytes)):
            parts.append(to_host(dense(piece.read()[:, : step * n_columns : step])).astype(np.float64))
            piece.release()
    rows = np.concatenate(parts)
    finite = np.isfinite(rows)
    rows[~finite] = 0
    rows -= rows.sum(axis=0) / np.maximum(finite.sum(axis=0), 1)
    rows *= finite
    return rows[:, rows.any(axis=0)]


def _has_heavy_tails(rows: np.ndarray) -> bool:
    """A spike makes the steps of its chunk coarse. A column that is rarely other than zero has none."""
    if len(rows) < 5 or not rows.size:
        return False
    top = np.sort(np.abs(rows[:512, :32].T))
    return bool(np.mean((top[:, -1] > HEAVY_TAILS * top[:, -5]) & (top[:, -5] > top[:, -6:].min(axis=1))) > 0.5)


def _spectrum(rows: np.ndarray, n_features: int) -> Spectrum:
    """Sampling spreads eigenvalues by the law of Marchenko and Pastur. That is undone, and the rest extrapolated."""
    m, p = rows.shape
    if p < 4 or m < 4 * p:
        return Spectrum(1, 0, 0)
    rows = rows / np.linalg.norm(rows, axis=0)
    with blas_threads(1):
        values = np.linalg.eigvalsh(rows.T @ rows)[::-1]
    ratio, largest = p / m, 1.0
    if values[0] > 1.1 * (1 + math.sqrt(ratio)) ** 2:
        half = (values[0] + 1 - ratio) / 2
        largest += (half + math.sqrt(half**2 - values[0]) - 1) * n_features / p
    middle, low = values[int(0.43 * p)], max(values[int(0.86 * p)], 0) / (1 - 0.55 * math.sqrt(ratio)) ** 2
    fall = min(1, low / middle) if middle > 0 else 0
    fall **= math.log2(n_features / p)
    harmonic_mean = fall**0.5 / (1 - ratio) / np.mean(1 / values.clip(low / 2 or 1e-30))
    squares = np.square(rows[:, :: p // 32 or 1])
    return Spectrum(largest, low * fall, harmonic_mean, m * np.median(np.einsum("ij,ij->j", squares, squares)))
