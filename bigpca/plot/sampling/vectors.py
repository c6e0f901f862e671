"""A `color` that is no column of the data, but a list, an array or a Series with a label for each row."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bigpca._util.arrays import to_host
from bigpca.io.opening import is_dask
from bigpca.plot.sampling.classes import LabelCounts, class_rows
from bigpca.plot.sampling.labels import Column, arrow
from bigpca.plot.sampling.selection import sampling_keys

BATCH_ROWS = 2**18


class LabelVector:
    """It is read a batch at a time, so it may be lazy and of any length."""

    def __init__(self, values: Any) -> None:
        is_lazy_array = is_dask(values) and not hasattr(values, "index")  # whose name is a hash
        self.name = "" if is_lazy_array else str(getattr(values, "name", None) or "")
        self.values: Any = values if hasattr(values, "shape") else np.asarray(values, object)
        if len(self.values.shape) != 1:
            raise ValueError(f"color must name a column or have one dimension, but has shape {self.values.shape}.")

        self.length, rows, texts = 0, np.arange(0), np.empty(0, object)
        for start, column in self._batches():
            chosen = class_rows(sampling_keys(start + np.arange(len(column.values))), column)
            rows, texts = np.append(rows, start + chosen), np.append(texts, column.take(chosen).texts())
            if start:
                chosen = class_rows(sampling_keys(rows), Column.of_texts(texts))
                rows, texts = rows[chosen], texts[chosen]
            self.length = start + len(column.values)
        if not self.length:
            raise ValueError("color is empty. Give the name of a column, or a label for each row.")
        self.class_rows = np.sort(rows)

    def check_length(self, n_rows: int) -> None:
        if self.length != n_rows:
            raise ValueError(f"color must name a column or have shape ({n_rows},), but has shape ({self.length},).")

    def read(self, rows: np.ndarray, dropped: Mapping[int, np.ndarray]) -> tuple[np.ndarray, LabelCounts]:
        """The texts of some rows, whose numbers rise, and the counts of all but those in `Sample.dropped`."""
        texts: list[np.ndarray] = []
        counts: list[LabelCounts] = []
        for start, column in self._batches():
            stop, kept = start + len(column.values), np.ones(len(column.values), bool)
            for first, bits in dropped.items():
                if start - 8 * len(bits) < first < stop:
                    kept[_between(first + np.flatnonzero(np.unpackbits(bits)), start, stop)] = False
            texts.append(column.take(_between(rows, start, stop)).texts())
            counted = column if kept.all() else column.take(np.flatnonzero(kept))
            counts = [LabelCounts.merged([*counts, LabelCounts.of(counted)])]
        return np.concatenate(texts), counts[0]

    def _batches(self) -> Iterator[tuple[int, Column]]:
        values, start = self.values, 0
        for part in (chunk.compute() for chunk in values.partitions) if is_dask(values) else [values]:
            for first in range(0, len(part), BATCH_ROWS):
                yield start + first, _column(getattr(part, "iloc", part)[first : first + BATCH_ROWS])
            start += len(part)


def _between(rows: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Of rising row numbers, those in a batch, counted from its start."""
    return rows[slice(*np.searchsorted(rows, [start, stop]))] - start


def _column(values: Any) -> Column:
    pa, _ = arrow()
    if not hasattr(values, "isna"):
        values = np.asanyarray(to_host(values))
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
    try:
        return Column.of(pa.array(values, from_pandas=True))
    except (pa.ArrowException, OverflowError, UnicodeError):  # labels of mixed types, or of a type that Arrow lacks
        absent = [value is None or str(value) in ("nan", "NaT", "<NA>") for value in values]
        return Column.of(
            pa.array([str(value).encode(errors="replace").decode() for value in values], mask=np.array(absent))
        )
