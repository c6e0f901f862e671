"""Scores as Parquet: the kept columns, and then one for each component."""

from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from bigpca._util.ahead import ahead
from bigpca._util.extras import require
from bigpca.core.block import Labels
from bigpca.io.files.urls import File
from bigpca.io.rules.labels import typed_labels as read_labels  # noqa: F401
from bigpca.io.writers.formats import Batches, by_column, ends_with_scores, score_names

pa = require("pyarrow", "Writing Parquet")
pq = require("pyarrow.parquet", "Writing Parquet")


def write(path: Path, batches: Batches) -> None:
    tables = ahead((_table(*batch) for batch in batches), 1)
    first = next(tables)
    kept = [name for name, field in zip(first.column_names, first.schema, strict=True) if field.nullable]
    # Scores neither repeat nor compress, and trying takes most of the time.
    options = {"use_dictionary": kept, "write_statistics": kept, "compression": dict.fromkeys(kept, "snappy") or None}
    with pq.ParquetWriter(path, first.schema, **options) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def holds_scores(file: File, width: int | None) -> bool:
    with file.open("rb") as stream:
        return ends_with_scores(pq.read_schema(stream).names)


def _table(scores: np.ndarray, labels: Labels | None) -> Any:
    kind = pa.from_numpy_dtype(scores.dtype)
    fields = [pa.field(name, kind, nullable=False) for name in score_names(scores.shape[1])]
    columns = by_column(scores)
    kept = pa.table({}) if labels is None else labels
    return pa.table([*kept.columns, *map(pa.array, columns.T)], schema=pa.schema([*kept.schema, *fields]))
