"""pandas and polars data frames, converted a few rows at a time."""

import sys
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from bigpca.core.schema import Schema
from bigpca.io.base import Table
from bigpca.io.checks import schema_of
from bigpca.io.containers.array import array_table

NUMERIC_OBJECTS = {"boolean", "decimal", "empty", "floating", "integer", "mixed-integer-float"}


class FrameTable(Table):
    read_bytes = 2**23
    column_major = True

    def __init__(self, frame: Any, schema: Schema) -> None:
        self.frame = frame
        self.schema = schema
        self.n_rows = len(frame)


class PandasTable(FrameTable):
    def slice(self, start: int, stop: int) -> Table:
        return self if stop - start == self.n_rows else type(self)(self.frame.iloc[start:stop], self.schema)

    def read(self) -> np.ndarray:
        return self.frame.to_numpy(self.schema.dtype)


class ObjectTable(PandasTable):
    """pandas would cast a column of objects before it fills its gaps."""

    def read(self) -> np.ndarray:
        return self.frame.to_numpy(object, na_value=np.nan).astype(self.schema.dtype)


class PolarsTable(FrameTable):
    def slice(self, start: int, stop: int) -> Table:
        return self if stop - start == self.n_rows else PolarsTable(self.frame.slice(start, stop - start), self.schema)

    def read(self) -> np.ndarray:
        return self.frame.to_numpy().astype(self.schema.dtype, copy=False)


def frame_table(data: Any) -> Table | None:
    """A table over `data`, if it is a data frame."""
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        return _pandas_table(data)
    if (polars := sys.modules.get("polars")) and isinstance(data, polars.DataFrame):
        return _polars_table(data)
    return None


def _pandas_table(frame: Any) -> Table:
    infer_dtype = sys.modules["pandas"].api.types.infer_dtype
    dtypes, kind, plain = set(), PandasTable, True
    for index, (name, dtype) in enumerate(frame.dtypes.items()):
        if isinstance(dtype, np.dtype) and dtype.kind in "biufc":
            dtypes.add(dtype)
            continue
        column, plain = frame.iloc[:, index], False
        if dtype != np.dtype(object) and dtype.kind in "biuf":  # nullable, Arrow or sparse
            dtypes.add(np.dtype(np.float64) if column.hasnans else column.iloc[:1].to_numpy().dtype)
        elif dtype == np.dtype(object) and infer_dtype(column) in NUMERIC_OBJECTS:
            dtypes.add(np.dtype(np.float64))
            kind = ObjectTable
        else:
            raise _not_numeric(name, dtype)
    schema = _schema(frame, np.result_type(*dtypes or [np.float64]))
    head = frame.iloc[:1]
    if plain and np.may_share_memory(head.to_numpy(), head.to_numpy()):  # it is one array inside
        return array_table(frame.to_numpy(), schema.columns)
    if schema.dtype.kind == "f" and len(frame):
        _warn_of_rounding(zip(frame.columns, head.to_numpy(object)[0], strict=True))
    return kind(frame, schema)


def _polars_table(frame: Any) -> Table:
    polars = sys.modules["polars"]
    dtypes = frame.dtypes
    kinds = {type(dtype): dtype for dtype in dtypes}.values()
    for dtype in kinds:
        if not (dtype.is_integer() or dtype.is_float() or dtype == polars.Boolean):
            raise _not_numeric(frame.columns[dtypes.index(dtype)], dtype)
    has_nulls = frame.width and any(frame.null_count().row(0))
    schema = _schema(frame, np.dtype(np.float64) if has_nulls else frame.slice(0, 1).to_numpy().dtype)
    if schema.dtype.kind == "f" and len(frame) and any(dtype.is_integer() for dtype in kinds):
        _warn_of_rounding(frame.row(0, named=True).items())
    return PolarsTable(frame, schema)


def _warn_of_rounding(first_row: Iterable[tuple[object, object]]) -> None:
    """Rounding matters only to a column that is large throughout, so one row is enough to look at."""
    for name, value in first_row:
        if isinstance(value, int | np.integer) and abs(int(value)) > 2**53:
            warnings.warn(
                f"Column {name!r} has integers above 2**53, which are rounded to float64 to match the other columns. "
                "Subtract an offset from it to keep every digit.",
                stacklevel=2,
            )


def _schema(frame: Any, dtype: np.dtype) -> Schema:
    columns = tuple(frame.columns)
    named = all(isinstance(name, str) for name in columns)
    return schema_of(frame.shape, dtype, columns=columns if named else None)


def _not_numeric(name: object, dtype: object) -> ValueError:
    return ValueError(f"Column {name!r} has type {dtype}, which is not numeric. Drop it or convert it to numbers.")
