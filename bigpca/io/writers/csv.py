"""Scores as CSV or TSV, in UTF-8, with as many digits as it takes to read them back exactly."""

from pathlib import Path
from typing import Any

import numpy as np

from bigpca._util.ahead import ahead
from bigpca._util.extras import require
from bigpca.core.block import Labels
from bigpca.io.files.urls import File
from bigpca.io.rules.labels import stored_labels as read_labels  # noqa: F401
from bigpca.io.writers.formats import Batches, by_column, ends_with_scores, score_names

pl = require("polars", "Writing CSV")

FORMULA = r"^(\s*[=+\-@]|[\t\r])"
HARMLESS = r"^([+-]?[\d.,]*|[+-]?[\d.,]+[eE][+-]?\d+)$"


def write(path: Path, batches: Batches) -> None:
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    with open(path, "wb") as file:
        for number, frame in enumerate(ahead((_frame(*batch) for batch in batches), 1)):
            frame.write_csv(file, include_header=number == 0, separator=separator)


def holds_scores(file: File, width: int | None) -> bool:
    with file.open("rb") as stream:
        header = stream.readline(2**24).decode().rstrip()
    return ends_with_scores(header.replace("\t", ",").split(","))


def _frame(scores: np.ndarray, labels: Labels | None) -> Any:
    values = by_column(scores).astype(np.promote_types(scores.dtype, np.float32), copy=False)
    frame = pl.from_numpy(values, score_names(scores.shape[1]), orient="row")
    return frame if labels is None else pl.DataFrame([_inert(column) for column in pl.from_arrow(labels)]).hstack(frame)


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
