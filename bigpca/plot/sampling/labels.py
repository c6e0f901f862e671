"""The labels of the rows that a survey kept. Only they are held, so a label column may be of any length."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bigpca._util.arrays import to_host
from bigpca.io.base import Source
from bigpca.io.opening import is_dask
from bigpca.io.rules.labels import UNTYPED, stored_labels

ABSENT = ("", "NA")
"""In a format that has no types."""


class Untyped(str):
    """A label from such a format, which may spell a number. Other text is a name, even if it is "7"."""


def from_columns(data: Any, source: Source, wanted: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """For each name, that column's values in the given rows, from one read of those columns."""
    rising = {name: np.unique(rows) for name, rows in wanted.items()}
    found: dict[str, list[Any]] = {name: [] for name in wanted}
    start, untyped = 0, set()
    for batch in stored_labels(data, source, list(wanted)) if wanted else ():
        for name, rows in rising.items():
            low, high = np.searchsorted(rows, [start, start + len(batch)])
            found[name] += batch[name].take(rows[low:high] - start).to_pylist()
        untyped |= {field.name for field in batch.schema if field.metadata == UNTYPED}
        start += len(batch)
    for name in untyped:
        found[name] = [None if text in ABSENT else Untyped(text) for text in found[name]]
    return {name: _objects(found[name])[np.searchsorted(rising[name], rows)] for name, rows in wanted.items()}


def from_vector(values: Any, rows: np.ndarray, n_rows: int) -> np.ndarray:
    """The same of a list, an array or a Series that has a value for each of `n_rows` rows."""
    if hasattr(values, "to_dask_array"):
        values = values.astype(object).to_dask_array(lengths=True)
    elif is_dask(values) and np.isnan(values.shape).any():
        values = values.copy().compute_chunk_sizes()
    elif not hasattr(values, "shape"):
        values = np.asarray(values, object)
    if values.shape != (n_rows,):
        raise ValueError(f"color must name a column or have shape ({n_rows},), but has shape {values.shape}.")
    picked = getattr(values, "iloc", values)[rows]
    if hasattr(picked, "isna"):
        return _objects([None if lacks else value for value, lacks in zip(picked, picked.isna(), strict=True)])
    picked = np.ma.asarray(to_host(picked.compute() if is_dask(picked) else picked))
    return _objects((picked.astype("M8[us]") if picked.dtype.kind == "M" else picked).tolist())


def _objects(values: list[Any]) -> np.ndarray:
    return np.fromiter(values, object, len(values))
