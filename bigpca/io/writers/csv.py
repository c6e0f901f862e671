"""Results as CSV or TSV, in UTF-8, with as many digits as it takes to read them back exactly."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bigpca._util.ahead import ahead
from bigpca._util.extras import require
from bigpca.core.block import Labels
from bigpca.io.base import Source
from bigpca.io.files.urls import File
from bigpca.io.writers.formats import Batch, Batches, Layout, by_column, ends_with_scores

pl = require("polars", "Writing CSV")

FORMULA = r"^(\s*[=+\-@]|[\t\r])"
HARMLESS = r"^([+-]?[\d.,]*|[+-]?[\d.,]+[eE][+-]?\d+)$"
TABLE_HEADERS = (
    ["component", "variance", "error", "ratio", "cumulative", "within_80", "kaiser"],
    ["component", "variance", "ratio", "cumulative"],
    ["level", "t2", "q"],
)


def write(path: Path, batches: Batches, layout: Layout) -> None:
    names = _quoted(pl.Series(layout.names, dtype=pl.String)).to_list()
    _write(path, ahead((_frame(batch, names) for batch in batches), 1))


def write_table(path: Path, columns: dict[str, np.ndarray]) -> None:
    _write(path, [pl.DataFrame([_inert(pl.Series(name, values)) for name, values in columns.items()])])


def holds_results(file: File, width: int | None) -> bool:
    """CSV has no place for a mark, so rebuilt rows cannot be told from data."""
    with file.open("rb") as stream:
        names = stream.readline(2**24).decode().rstrip().replace("\t", ",").split(",")
    return ends_with_scores(names) or names in TABLE_HEADERS


def read_labels(source: Source, names: Sequence[str]) -> Iterator[Labels]:
    """As they are stored, so that text from CSV keeps its spelling."""
    return source.labels(names)


def label_columns(labels: Labels | None) -> list[Any]:
    return [] if labels is None else [_inert(column) for column in pl.from_arrow(labels)]


def _write(path: Path, frames: Iterable[Any]) -> None:
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    with open(path, "wb") as file:
        for number, frame in enumerate(frames):
            frame.write_csv(file, include_header=number == 0, separator=separator)


def _frame(batch: Batch, names: list[str]) -> Any:
    values = by_column(batch.values).astype(np.promote_types(batch.values.dtype, np.float32), copy=False)
    frame = pl.from_numpy(values, names, orient="row")
    return pl.DataFrame([*label_columns(batch.labels), *frame, *label_columns(batch.statistics)])


def _inert(column: Any) -> Any:
    """The column, and its name, in a form that a spreadsheet shows and does not run."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        raise ValueError(f"CSV cannot hold the column {column.name!r}, of type {column.dtype}. Write Parquet.")
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        column = _quoted(column.cast(pl.String)).alias(column.name)
    return column.alias(_quoted(pl.Series([column.name]))[0])


def _quoted(texts: Any) -> Any:
    runs = texts.str.contains(FORMULA) & ~texts.str.contains(HARMLESS)
    return ("'" + texts).zip_with(runs.fill_null(False), texts)
