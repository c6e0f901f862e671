"""What a key must know of all the labels that colour the rows: their range, and how many rows each class has."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bigpca.plot.sampling.labels import Column, Kind, arrow, parsed
from bigpca.plot.sampling.selection import lowest, stratified

MOST_NUMBERED = 20
"""Up to this many distinct whole numbers are classes. More are values on a scale."""
MOST_COUNTED = 2**18
"""Past this many classes, only the commonest are counted, and their counts may fall short."""
ROWS_A_CLASS, CLASS_ROWS = 100, 6000
"""The rows that are kept so that rare classes can be seen: of each class, and in all."""


class LabelCounts(NamedTuple):
    kind: Kind | None
    low: float
    high: float
    n_missing: int
    names: Any
    """The distinct labels, as an Arrow array of text."""
    counts: np.ndarray
    complete: bool
    """Whether `names` has every label."""

    @classmethod
    def of(cls, column: Column) -> "LabelCounts":
        pa, compute = arrow()
        distinct, counts = column.values.drop_null().value_counts().flatten()
        is_scale = False
        if column.is_ordered and len(distinct) > MOST_NUMBERED:
            ends = pa.array(compute.min_max(distinct).values(), distinct.type)
            # A scale needs only its ends. Ids over 2^53 may be the same as floats, and so are classes.
            if is_scale := not pa.types.is_integer(ends.type) or len(set(map(float, ends.to_pylist()))) > 1:
                distinct, counts = ends, counts[:2]
        kind, names = Column(distinct, column.untyped).kind(), distinct.cast(pa.string())
        numbers = parsed(names, kind) if kind and kind != "text" else np.zeros(0)
        numbers = numbers[np.isfinite(numbers)]
        low, high = numbers.min(initial=np.inf), numbers.max(initial=-np.inf)
        return cls(kind, low, high, column.values.null_count, names, counts.to_numpy(), not is_scale)

    @classmethod
    def merged(cls, parts: Sequence["LabelCounts"]) -> "LabelCounts":
        kinds, lows, highs, n_missing, names, counts, complete = zip(*parts, strict=True)
        kind: Kind | None
        kind, *other_kinds = set(kinds) - {None} or {None}
        coded = arrow()[0].concat_arrays(names).dictionary_encode()
        distinct, totals = coded.dictionary, np.bincount(coded.indices.to_numpy(), np.concatenate(counts)).astype(int)
        if too_many := len(totals) > MOST_COUNTED:
            commonest = lowest(-totals, CLASS_ROWS)
            distinct, totals = distinct.take(commonest), totals[commonest]
        kind = "text" if other_kinds else kind
        return cls(kind, min(lows), max(highs), sum(n_missing), distinct, totals, all(complete) and not too_many)

    @property
    def is_scale(self) -> bool:
        """Dates and numbers are values on a scale, unless they are a few whole numbers. Anything else is a class."""
        if self.kind not in ("number", "date") or not self.low < self.high:
            return False
        if self.kind == "date" or not self.complete or len(self.names) > MOST_NUMBERED:
            return True
        numbers = parsed(self.names, "number")
        return bool((numbers[np.isfinite(numbers)] % 1).any())


def class_rows(keys: np.ndarray, column: Column) -> np.ndarray:
    """The positions of some rows of each class, and of some whose label is missing."""
    coded = column.values.dictionary_encode()
    if column.is_ordered and len(coded.dictionary) > MOST_NUMBERED:
        return np.arange(0)
    return stratified(keys, coded.indices.fill_null(len(coded.dictionary)).to_numpy(), ROWS_A_CLASS, CLASS_ROWS)
