"""What Parquet and Arrow files share: choosing among Arrow's columns, and turning its batches into rows."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from bigpca._util.extras import require
from bigpca.core.block import Labels
from bigpca.core.schema import Schema
from bigpca.io.files.urls import File
from bigpca.io.formats.encoded import EncodedTable
from bigpca.io.rules.columns import Field, choose, no_such_column, set_aside
from bigpca.io.scan import Scan

pa = require("pyarrow", "Reading Parquet or Arrow")


@dataclass(frozen=True)
class Layout:
    """A file's columns, and which of them are the features."""

    stored: tuple[str, ...]
    widths: dict[str, int | None]
    """The length of each feature column's lists, or None if it holds single numbers."""


class ColumnarTable(EncodedTable):
    layout: Layout

    @abstractmethod
    def batches(self, names: Sequence[str]) -> Iterator[Any]:
        """These columns of the chunks."""

    def decode(self) -> Iterator[np.ndarray]:
        widths, dtype, row = self.layout.widths, self.schema.dtype, int(self.rows[0])
        for batch in self.batches(list(widths)):
            if self.column_major:
                yield _side_by_side(batch, dtype)
            else:
                parts = [self._matrix(batch[name], name, row) for name in widths]
                yield parts[0] if len(parts) == 1 else np.hstack(parts)
            row += batch.num_rows

    def decode_labels(self, names: Sequence[str]) -> Iterator[Labels]:
        stored, keys = self.layout.stored, folder_keys(self.file)
        for name in names:
            if name not in stored and name not in keys:
                raise no_such_column(name, [*stored, *keys], self.file)
        for batch in self.batches([name for name in names if name in stored] or stored[:1]):
            yield pa.table(
                {name: batch[name] if name in stored else pa.repeat(keys[name], len(batch)) for name in names}
            )

    def describe(self, arrow_schema: Any, widths: dict[str, int | None], has_nulls: bool) -> None:
        """Fill in the layout and the schema."""
        types = [_item_type(arrow_schema.field(name).type) for name in widths]
        dtype = np.result_type(*{_dtype(kind) for kind in types})
        columns = [
            column
            for name, width in widths.items()
            for column in ([name] if width is None else [f"{name}[{index}]" for index in range(width)])
        ]
        names = arrow_schema.names
        labels = set_aside(names, map(arrow_schema.get_field_index, widths))
        labels += tuple(key for key in folder_keys(self.file) if key not in names)
        dtype = np.dtype(np.float64) if has_nulls and dtype.kind != "f" else dtype
        self.schema = Schema(len(columns), dtype, tuple(columns), labels=labels)
        self.layout = Layout(tuple(names), widths)
        self.column_major = not any(widths.values())

    def _matrix(self, column: Any, name: str, first_row: int) -> np.ndarray:
        width, dtype = self.layout.widths[name], self.schema.dtype
        if width is None:
            return _numbers(column, dtype)[:, None]
        column = getattr(column, "storage", column)
        lists = column.drop_null() if column.null_count else column
        if not pa.types.is_fixed_size_list(column.type):
            lengths = column.value_lengths().fill_null(width).to_numpy()
            if (wrong := np.flatnonzero(lengths != width)).size:
                raise ValueError(
                    f"{self.file}, row {first_row + wrong[0]}, column {name!r} has {lengths[wrong[0]]} values, "
                    f"but earlier rows have {width}."
                )
        values = _numbers(lists.flatten(), dtype).reshape(-1, width)
        if not column.null_count:
            return values
        rows = np.full((len(column), width), np.nan, dtype)
        rows[column.is_valid().to_numpy(zero_copy_only=False)] = values
        return rows


def feature_widths(file: File, arrow_schema: Any, scan: Scan, batches: Any) -> dict[str, int | None]:
    """The features that `scan` chooses. `batches(name)` reads a column, whose first list may have to be measured."""
    pandas = arrow_schema.pandas_metadata or {}
    categories = [column["name"] for column in pandas.get("columns", []) if column["pandas_type"] == "categorical"]
    index = [*pandas.get("index_columns", []), *categories]  # Parquet gives numeric categories back as numbers
    fields = [Field(field.name, "index" if field.name in index else _kind(field.type)) for field in arrow_schema]
    fields += [Field(key, "label") for key in folder_keys(file) if key not in arrow_schema.names]
    widths: dict[str, int | None] = {}
    for position in choose(fields, scan, file):
        name, kind = fields[position].name, _plain(arrow_schema.field(position).type)
        if _kind(kind) == "label":
            raise ValueError(f"Column {name!r} of {file} has type {kind}, so it cannot be a feature.")
        if _kind(kind) == "number":
            widths[name] = None
            continue
        lengths = (length for batch in batches(name) for length in batch[name].value_lengths().drop_null()[:1])
        expected = sum(column.startswith(f"{name}[") for column in scan.expected or ())
        widths[name] = getattr(kind, "list_size", None) or next((length.as_py() for length in lengths), expected)
        if not widths[name]:
            raise ValueError(f"Column {name!r} of {file} starts with no values, so its width is unknown.")
    return widths


def is_exact(arrow_schema: Any, name: str) -> bool:
    """Whether a column holds integers, which stay integers unless some are missing."""
    return _dtype(_item_type(arrow_schema.field(name).type)).kind != "f"


def arrow_file(file: File) -> Any:
    return pa.OSFile(str(file)) if isinstance(file, Path) else pa.PythonFile(file.open(), "r")


def folder_keys(file: File) -> dict[str, str]:
    """The columns that a partitioned set stores in the names of its folders, such as year=2024."""
    folders = str(file).replace("\\", "/").split("/")[:-1]
    return {key: unquote(value) for key, equals, value in (folder.partition("=") for folder in folders) if equals}


def _side_by_side(batch: Any, dtype: np.dtype) -> np.ndarray:
    kind = pa.from_numpy_dtype(dtype)
    if dtype.kind == "f" and dtype.itemsize > 2 and set(batch.schema.types) == {kind} and batch.num_rows:
        return batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()  # one call, without the GIL
    rows = np.empty(batch.shape, dtype, "F")
    for index, column in enumerate(batch.columns):
        rows[:, index] = _numbers(column, dtype)
    return rows


def _numbers(column: Any, dtype: np.dtype) -> np.ndarray:
    if column.null_count and dtype.kind != "f":
        raise TypeError("it has nulls where its statistics say that it has none")
    if column.null_count or pa.types.is_decimal(column.type):
        column = column.cast(pa.float64(), safe=False)
    return column.to_numpy(zero_copy_only=False).astype(dtype, copy=False)


def _plain(kind: Any) -> Any:
    return kind.storage_type if isinstance(kind, pa.FixedShapeTensorType) else kind


def _item_type(kind: Any) -> Any:
    kind = _plain(kind)
    return kind.value_type if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) else kind


def _kind(kind: Any) -> Any:
    item = _item_type(kind)
    if not any(
        test(item) for test in (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    ):
        return "label"
    return "number" if item == kind else "list"


def _dtype(kind: Any) -> np.dtype:
    return np.dtype(np.float64 if pa.types.is_decimal(kind) else kind.to_pandas_dtype())
