"""A data frame whose features are chosen by a scan, and whose other columns are labels."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from bigpca._util.arrays import Array
from bigpca._util.extras import require
from bigpca.core.block import Labels
from bigpca.io.base import Table
from bigpca.io.containers.frame import NUMERIC_OBJECTS, frame_table
from bigpca.io.rules.columns import Field, choose, no_such_column, set_aside
from bigpca.io.scan import Scan

LABEL_ROWS = 2**16


class LabelledTable(Table):
    def __init__(self, features: Table, frame: Any, labels: tuple[str, ...]) -> None:
        self.features, self.frame = features, frame
        self.schema = replace(features.schema, labels=labels)
        self.n_rows, self.read_bytes, self.column_major = features.n_rows, features.read_bytes, features.column_major

    def slice(self, start: int, stop: int) -> Table:
        return LabelledTable(self.features.slice(start, stop), _rows(self.frame, start, stop), self.schema.labels)

    def read(self) -> Array:
        return self.features.read()

    def labels(self, names: Sequence[str]) -> Iterator[Labels]:
        for start in range(0, max(1, self.n_rows), LABEL_ROWS):
            yield frame_labels(_rows(self.frame, start, start + LABEL_ROWS), names)


def labelled_table(frame: Any, scan: Scan) -> Table:
    features, labels = frame_features(frame, scan)
    table = frame_table(features)
    assert table is not None
    return LabelledTable(table, frame, labels)


def is_frame(data: Any) -> bool:
    return any(isinstance(data, getattr(sys.modules.get(name), "DataFrame", ())) for name in ("pandas", "polars"))


def frame_features(frame: Any, scan: Scan) -> tuple[Any, tuple[str, ...]]:
    """The features of a pandas, polars or Dask frame, and the names of its other columns."""
    names = [str(name) for name in frame.columns]
    kinds = (_is_numeric(frame, index, dtype) for index, dtype in enumerate(frame.dtypes))
    fields = [Field(name, "number" if numeric else "label") for name, numeric in zip(names, kinds, strict=True)]
    chosen = choose(fields, scan, "The data frame")
    return getattr(frame, "iloc", frame)[:, chosen], set_aside(names, chosen)


def frame_labels(frame: Any, names: Sequence[str]) -> Labels:
    """The index of a pandas frame counts as a column, under its name or "index"."""
    pa = require("pyarrow", "Reading label columns")
    if not hasattr(frame, "iloc"):
        columns = {column.name: column for column in frame}
    else:
        columns = {str(frame.index.name or "index"): frame.index, **{str(key): column for key, column in frame.items()}}
    for name in names:
        if name not in columns:
            raise no_such_column(name, list(columns), "The data frame")
    return pa.table({name: pa.array(columns[name]) for name in names})


def _is_numeric(frame: Any, index: int, dtype: Any) -> bool:
    if not hasattr(frame, "iloc"):
        return dtype.is_integer() or dtype.is_float() or dtype == sys.modules["polars"].Boolean
    if dtype == "object" and is_frame(frame):
        return sys.modules["pandas"].api.types.infer_dtype(frame.iloc[:, index]) in NUMERIC_OBJECTS
    return dtype.kind in "biufc"


def _rows(frame: Any, start: int, stop: int) -> Any:
    return getattr(frame, "iloc", frame)[start:stop]
