"""Sample: what is kept of any number of rows, in fixed memory, and how two of them merge."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bigpca.plot.sampling.classes import LabelCounts, class_rows
from bigpca.plot.sampling.density import MOST_TILES, ROWS_A_TILE, Density
from bigpca.plot.sampling.labels import Column
from bigpca.plot.sampling.selection import lowest, sampling_keys, stratified

OUTLIERS = 10
"""By each statistic."""


class Rows(NamedTuple):
    numbers: np.ndarray
    """(m,) Rising, and counted from 0 over the whole input, dropped rows included."""
    scores: np.ndarray
    """(m, k)"""
    statistics: np.ndarray
    """(m, 2) T-squared and Q, or (m, 0) if outliers are not looked for."""
    labels: dict[str, np.ndarray]
    """By column, as `Column.texts` gives them."""

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        numbers, scores, statistics, labels = zip(*parts, strict=True)
        texts = {name: np.concatenate([part[name] for part in labels]) for name in labels[0]}
        return cls(np.concatenate(numbers), np.concatenate(scores), np.concatenate(statistics), texts)

    def take(self, chosen: np.ndarray) -> "Rows":
        labels = {name: texts[chosen] for name, texts in self.labels.items()}
        return Rows(self.numbers[chosen], self.scores[chosen], self.statistics[chosen], labels)

    def plane(self) -> np.ndarray:
        """(2, m) The first two scores. With one component, the second is zero."""
        points = np.zeros((2, len(self.numbers)))
        points[: self.scores.shape[1]] = self.scores[:, :2].T
        return points

    def outliers(self) -> list[np.ndarray]:
        """For each statistic, the positions of the rows in which it is largest, from the largest down."""
        return [lowest(-values, OUTLIERS) for values in self.statistics.T]


class Sample(NamedTuple):
    """Rows that are dropped for their missing values count only in `runs` and `dropped`."""

    runs: np.ndarray
    """(p, 2) The first row and the length of each partition."""
    rows: Rows
    density: Density
    """Of every row's first two scores."""
    colors: LabelCounts | None
    """Of every row's label in the column that colours them."""
    n_beyond: np.ndarray
    """For each statistic, how many rows are beyond its control limit."""
    dropped: dict[int, np.ndarray]
    """If it was asked for: by the first row of each batch that lost some, a bit for each row, set if it was dropped."""

    @property
    def n_read(self) -> int:
        return int(self.runs[:, 1].sum())

    @property
    def n_rows(self) -> int:
        return int(self.density.counts.sum())


@dataclass(frozen=True, eq=False)
class Selection:
    """Which rows are kept: an even sample, some from each tile and each class, the outliers, and any that are named."""

    size: int
    """Of the even sample."""
    largest_key: float
    """No row with a larger key can be in the even sample of the whole input."""
    color: str | None
    named: np.ndarray
    """Rising row numbers."""

    def choose(self, rows: Rows, tiles: np.ndarray, classes: Column | None) -> np.ndarray:
        keys = sampling_keys(rows.numbers)
        kept = keys <= self.largest_key
        if np.count_nonzero(kept) > self.size:
            kept = keys <= np.partition(keys[kept], self.size - 1)[self.size - 1]
        if kept.all():
            return np.arange(len(keys))
        kept |= np.isin(rows.numbers, self.named)
        kept[stratified(keys, tiles, ROWS_A_TILE, ROWS_A_TILE * MOST_TILES**2)] = True
        for chosen in rows.outliers() + ([] if classes is None else [class_rows(keys, classes)]):
            kept[chosen] = True
        return np.flatnonzero(kept)

    def merge(self, parts: Sequence[Sample]) -> Sample:
        """`parts` are in the order of their rows."""
        runs = np.concatenate([part.runs for part in parts])
        dropped = {first: bits for part in parts for first, bits in part.dropped.items()}
        parts = [part for part in parts if len(part.rows.numbers)] or parts[:1]
        if len(parts) == 1:
            return parts[0]._replace(runs=runs, dropped=dropped)
        _, kept, densities, colors, n_beyond, _ = zip(*parts, strict=True)
        rows, density = Rows.joined(kept), Density.merged(densities)
        classes = None if self.color is None else Column.of_texts(rows.labels[self.color])
        rows = rows.take(self.choose(rows, density.tiles(rows.plane()), classes))
        return Sample(runs, rows, density, colors[0] and LabelCounts.merged(colors), np.sum(n_beyond, axis=0), dropped)
