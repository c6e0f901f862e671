"""The group of each row: the text of a label, or of a part of a date such as "time.month"."""

import re
from datetime import date
from typing import Any

import numpy as np

from bigpca._util.extras import require
from bigpca.core.block import Labels
from bigpca.core.schema import Schema
from bigpca.io.rules.labels import UNTYPED
from bigpca.steps.base import BadRowError

PARTS = ("year", "season", "quarter", "month", "dayofyear", "day", "hour")
SEASONS = ("DJF", "MAM", "JJA", "SON")
DATE = re.compile(r"(-?\d{4,})-(0[1-9]|1[0-2])(?:-(\d\d)(?:[ T](\d\d))?)?(?!\d)")
"""Dates are read from their text, which is all that a CSV file or a climate model's calendar gives."""


def label_of(by: str, schema: Schema) -> str:
    """The label column that the groups come from."""
    name, _, part = by.rpartition(".")
    return name if name and part in PARTS and by not in schema.labels else by


def groups_of(labels: Labels, by: str) -> tuple[list[str], np.ndarray]:
    """The groups that occur, and for each row the position of its own among them."""
    pa = require("pyarrow", "The step anomalies")
    name, _, part = (by, "", "") if by in labels.column_names else by.rpartition(".")
    column, remedy = labels[name].cast(pa.string()).combine_chunks(), "Every row needs a group for the step anomalies."
    if (lacking := labels[name].is_null(nan_is_null=True).to_numpy(False)).any():
        raise BadRowError(f"no value of {name!r}", int(lacking.argmax()), None, remedy)
    encoded = column.dictionary_encode()
    texts, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    if part == "dayofyear" and not _is_gregorian(pa, labels.schema.field(name)):
        raise ValueError(f"The calendar of {name!r} is unknown, so give the day of the year as a label of its own.")
    for code, text in enumerate(texts if part else ()):
        try:
            texts[code] = _part_of(text, part)
        except ValueError:
            remedy = f"{by} takes dates, or text such as 2024-03-31."
            raise BadRowError(f"{text!r:.40} for {name!r}", int((codes == code).argmax()), None, remedy) from None
    groups, merged = np.unique(texts, return_inverse=True)
    return groups.tolist(), merged[codes]


def _is_gregorian(pa: Any, field: Any) -> bool:
    return pa.types.is_temporal(field.type) or field.metadata == UNTYPED


def _part_of(text: str, part: str) -> str:
    if not (match := DATE.match(text)):
        raise ValueError
    year, month, day, hour = int(match[1]), int(match[2]), int(match[3] or 1), int(match[4] or 0)
    if part == "dayofyear":
        return str(date(year, month, day).timetuple().tm_yday)
    season, quarter = SEASONS[month % 12 // 3], (month + 2) // 3
    return str({"year": year, "season": season, "quarter": quarter, "month": month, "day": day, "hour": hour}[part])
