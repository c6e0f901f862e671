"""When each row was observed, if a label column says so."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bigpca.plot.sampling.labels import Column, parsed

TIME_NAMES = ("time", "year")
"""A column of numbers holds times if it has one of these names."""
CALENDAR_DATE = re.compile(r"(-?\d{4,})-(\d\d)-(\d\d)(?:[ T](\d\d):(\d\d)[\d:.]*)?")


class Times(NamedTuple):
    name: str
    values: np.ndarray
    """NaN where a row has no time."""
    dated: bool
    """Whether they are milliseconds since 1970, and not plain numbers such as years."""


def times_of(labels: Mapping[str, np.ndarray]) -> Times | None:
    """From the first column that holds more than one date, or failing that, more than one time of another kind."""
    found = [times for name, texts in labels.items() if (times := _as_times(name, texts))]
    varying = [times for times in found if len(np.unique(times.values[np.isfinite(times.values)])) > 1]
    return max(varying, key=lambda times: times.dated, default=None)


def _as_times(name: str, texts: np.ndarray) -> Times | None:
    kind = Column.of_texts(texts, untyped=True).kind()
    if kind == "date" or (kind == "number" and name.lower() in TIME_NAMES):
        return Times(name, parsed(texts, kind), kind == "date")
    if kind == "text" and all(CALENDAR_DATE.fullmatch(text) for text in texts if text):
        return Times(name, np.array([_in_years(text) for text in texts]), False)
    return None


def _in_years(text: str | None) -> float:
    """A date in a climate model's calendar, which may have a 30th of February."""
    if not (date := CALENDAR_DATE.fullmatch(text or "")):
        return np.nan
    year, month, day, hour, minute = map(int, date.groups("0"))
    return year + (month - 1 + (day - 1 + (hour + minute / 60) / 24) / 31) / 12
