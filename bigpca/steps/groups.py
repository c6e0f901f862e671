"""The group of each row: the text of a label, or of a part of a date such as "time.month"."""

from typing import Any

import numpy as np

from bigpca._util.extras import require
from bigpca.core.block import Labels
from bigpca.core.schema import Schema
from bigpca.io.rules.labels import UNTYPED
from bigpca.steps.base import BadRowError

PARTS = ("year", "season", "quarter", "month", "dayofyear", "day", "hour")
SEASONS = ("DJF", "MAM", "JJA", "SON")
DATE = r"^(?P<year>-?\d{4,9})-(?P<month>0[1-9]|1[0-2])(?:-(?P<day>\d\d)(?:[ T](?P<hour>\d\d))?)?(?:\D|$)"
"""A CSV file and a climate model's calendar give dates as text."""


def label_of(by: str, schema: Schema) -> str:
    """The label column that the groups come from."""
    name, _, part = by.rpartition(".")
    return name if name and part in PARTS and by not in schema.labels else by


def groups_of(labels: Labels, by: str) -> tuple[list[str], np.ndarray]:
    """The groups that occur, and for each row the position of its own among them."""
    pa = require("pyarrow", "The step anomalies")
    name, _, part = (by, "", "") if by in labels.column_names else by.rpartition(".")
    column = labels[name].combine_chunks()
    column = _as_typed(column) if labels.schema.field(name).metadata == UNTYPED else column
    if (row := _first(column.is_null(nan_is_null=True))) is not None:
        raise BadRowError(f"no value of {name!r}", row, None, "Every row needs a group for the step anomalies.")
    if part in ("season", "quarter"):
        months = _part_of(column, "month", labels.schema.field(name)).to_numpy()
        column = pa.array(SEASONS).take(months % 12 // 3) if part == "season" else pa.array((months + 2) // 3)
    elif part:
        column = _part_of(column, part, labels.schema.field(name))
    encoded = (column.dictionary_decode() if pa.types.is_dictionary(column.type) else column).dictionary_encode()
    return encoded.dictionary.cast(pa.string()).to_pylist(), encoded.indices.to_numpy()


def _as_typed(texts: Any) -> Any:
    """Text from a format with no types, as a data frame would give it: NA is no group, and 3.0 is the group 3."""
    compute = require("pyarrow.compute", "The step anomalies")
    texts = compute.replace_substring_regex(texts, r"^(-?\d+)\.0+$", r"\1")
    return compute.if_else(compute.match_substring_regex(texts, "^(NA|NaN|nan|)$"), None, texts)


def _part_of(dates: Any, part: str, field: Any) -> Any:
    pa, compute = require("pyarrow", "The step anomalies"), require("pyarrow.compute", "The step anomalies")
    if not (pa.types.is_timestamp(dates.type) or pa.types.is_date(dates.type)):
        texts = dates.cast(pa.string())
        if (row := _first((parts := compute.extract_regex(texts, DATE)).is_null())) is not None:
            remedy = f"{field.name}.{part} takes dates, or text such as 2024-03-31."
            raise BadRowError(f"{texts[row].as_py()!r:.40} for {field.name!r}", row, None, remedy)
        if part != "dayofyear":
            return compute.replace_substring_regex(parts.field(part), "^$", "1" if part == "day" else "0").cast("int64")
        if field.metadata != UNTYPED:
            raise ValueError(f"The calendar of {field.name!r} is unknown. Give the day of the year as a label.")
        dates = compute.utf8_slice_codeunits(texts, 0, 10).cast(pa.date32())
    dates = dates.cast(pa.timestamp("s")) if pa.types.is_date(dates.type) else dates
    return getattr(compute, "day_of_year" if part == "dayofyear" else part)(dates)


def _first(flags: Any) -> int | None:
    return flags.index(True).as_py() if flags.true_count else None
