"""How numbers and missing values are spelled in CSV. The patterns suit both Python's `re` and polars."""

import re
from collections import Counter
from collections.abc import Sequence

from bigpca.io.files.urls import File

MISSING = (
    "",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "#na",
    "<na>",
    "nan",
    "-nan",
    "null",
    "none",
    "missing",
    "\\n",
    "?",
    "-",
    "--",
    ".",
    "\u2013",
    "\u2014",
)
"""In any case."""
LOOKS_NUMERIC = re.compile(
    r"[(<>~$€£+\-\u2212\s]*(?:[.,]?\d[\d.,'\u2019\s]*(?:(?:e[+-]?|d[+-])\d+)?|inf|infinity)\s*[%€$£)]?",
    re.IGNORECASE,
)
"""Wider than what can be read, so that a column of 12% or $5 gets an error, and is not taken for text."""
LOOKS_DATED = re.compile(r"\d{1,2}\.\d{1,2}\.\d+.*|\d+\.\d{1,2}\.\d+|\d+\.\d+\.\d+\.\d{1,2}")


def is_number(cell: str) -> bool:
    return bool(LOOKS_NUMERIC.fullmatch(cell)) and not LOOKS_DATED.fullmatch(cell)


def are_numeric(cells: Sequence[str]) -> bool:
    """Whether the words among them are strays, which get an error: they are the minority, or repeat as codes do."""
    counts = Counter(cells)
    words = [cell for cell in counts if not is_number(cell)]
    kinds_of_number = len(counts) - len(words)
    return kinds_of_number > 0 and (
        2 * sum(counts[word] for word in words) <= len(cells) or len(words) <= max(2, kinds_of_number)
    )


def grouping(decimal: str) -> str:
    """The marks that can stand between thousands."""
    return "[" + ("," if decimal == "." else ".") + "' \u00a0\u202f\u2019]"


def grouped(decimal: str) -> str:
    """A number such as 1,234.5."""
    return rf"^[+-]?[1-9]\d{{0,2}}(?:{grouping(decimal)}\d{{3}})+(?:[{decimal}]\d*)?$"


def stand_ins(words: Sequence[str]) -> list[float]:
    """The words for missing that are numbers. -999 stands for -999.0 too."""
    return [float(word) for word in words if re.fullmatch(r"\s*[+-]?\d+(\.\d*)?([eE][+-]?\d+)?\s*", word)]


def decimal_mark(cells: Sequence[str], sep: str, file: File) -> str | None:
    """The mark under which more of the cells are numbers. None if they are all whole."""
    marked = [cell for cell in dict.fromkeys(cells) if "," in cell or "." in cell]
    if not marked:
        return None
    if sep != ";" and not any("," in cell for cell in marked):
        return "."
    fitting = {}
    for mark in ".,":
        number = re.compile(rf"[+\-\u2212]?\d*[{mark}]\d*(?:[eE][+-]?\d+)?|{grouped(mark)}")
        fitting[mark] = [cell for cell in marked if number.fullmatch(cell)]
    if fitting["."] and fitting["."] == fitting[","]:
        cell = fitting["."][0]
        raise ValueError(
            f"{file} has numbers such as {cell!r}, in which the mark could be for decimals or for thousands. "
            "Give the decimal mark: decimal='.' or decimal=',' (--decimal)."
        )
    return max(fitting, key=lambda mark: len(fitting[mark]))
