"""Excel workbooks. openpyxl reads a sheet, which is then written as CSV in memory, so it gets the rules of CSV."""

import csv
import io
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import datetime, time
from functools import partial
from typing import Any

from bigpca._util.extras import require
from bigpca._util.text import listed
from bigpca.io.base import Table
from bigpca.io.files.urls import File
from bigpca.io.formats.text.numbers import is_number
from bigpca.io.formats.text.parser import Parser
from bigpca.io.formats.text.stream import Text
from bigpca.io.formats.text.table import TextTable
from bigpca.io.scan import Scan

openpyxl = require("openpyxl", "Reading Excel workbooks")

OPTIONS = ("dataset", "columns", "na_values", "decimal", "header", "skip_rows", "skip_footer", "comment")
MOST_ROWS = 2**20
"""Excel's own limit."""
MOST_BYTES = 2**28


def open_table(file: File, scan: Scan) -> Table:
    with _workbook(file, results=True) as book:
        sheet = _chosen(book, scan.dataset, file)
        data, has_fractions, unset = _as_csv(sheet, scan.decimal or ".", file)
    if unset:
        _check_computed(file, sheet.title)
    decimal = scan.decimal or ("." if has_fractions else None)
    text = Text(file, partial(io.BytesIO, data), seekable=True)
    return TextTable(Parser(text, replace(scan, sep=",", quote='"', decimal=decimal)))


@contextmanager
def _workbook(file: File, *, results: bool) -> Iterator[Any]:
    """With the stored `results` of formulas, or else the formulas."""
    with warnings.catch_warnings(), file.open("rb") as stream:
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions that it would not save
        with closing(openpyxl.load_workbook(stream, read_only=True, data_only=results, keep_links=False)) as book:
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some programs state too few rows
            yield book


def _chosen(book: Any, name: str | None, file: File) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if name is not None:
        if name not in sheets:
            raise ValueError(f"{file} has no sheet {name!r}. Its sheets are {listed(sheets)}.")
        return sheets[name]
    tables = [title for title, sheet in sheets.items() if _has_numbers(sheet, file)] or list(sheets)
    if len(tables) > 1:
        raise ValueError(f"{file} has several sheets: {listed(tables)}. Choose one with dataset (--dataset).")
    return sheets[tables[0]]


def _has_numbers(sheet: Any, file: File) -> bool:
    return any(cell.value is not None and is_number(str(cell.value)) for row in _rows(sheet, file) for cell in row)


def _rows(sheet: Any, file: File) -> Iterator[Any]:
    for number, row in enumerate(sheet.iter_rows()):
        if number >= MOST_ROWS:
            raise ValueError(f"Sheet {sheet.title!r} of {file} has over {MOST_ROWS:,} rows, so it is damaged.")
        yield row


def _as_csv(sheet: Any, decimal: str, file: File) -> tuple[bytes, bool, bool]:
    """The filled part as CSV, whether it has numbers that are not whole, and whether any stored cell has no value."""
    writer, lines = csv.writer(line := io.StringIO()), []
    left, right, size, has_fractions, unset = 2**14, 0, 0, False, False
    for row in _rows(sheet, file):
        values = [cell.value for cell in row]
        filled = [index for index, value in enumerate(values) if value is not None]
        has_fractions = has_fractions or any(isinstance(value, float) for value in values)
        unset = unset or (len(filled) < len(row) and any(map(_is_unset, row)))
        width = filled[-1] + 1 if filled else 0
        writer.writerow([_spelled(value, decimal) for value in values[:width]])
        lines.append((line.getvalue()[:-2].encode(), width))
        line.truncate(line.seek(0))
        left, right, size = min([left, *filled[:1]]), max(right, width), size + len(lines[-1][0])
        if size + (right - left) * len(lines) > MOST_BYTES:
            raise ValueError(f"Sheet {sheet.title!r} of {file} takes over {MOST_BYTES // 2**20} MiB. Save it as CSV.")
    padded = (text[left:] + b"," * (right - width) if width else b"" for text, width in lines)
    return b"\n".join(padded), has_fractions, unset


def _spelled(value: Any, decimal: str) -> Any:
    if isinstance(value, datetime) and value.time() == time():
        return value.date()
    return repr(value).replace(".", decimal) if isinstance(value, float) else value


def _is_unset(cell: Any) -> bool:
    """It has only a style, or a formula that was never computed. One that gave empty text has the type "str"."""
    return cell.value is None and cell.data_type == "n" and hasattr(cell, "coordinate")


def _check_computed(file: File, title: str) -> None:
    """Libraries write formulas without their results, and a column of those would pass for an empty one."""
    with _workbook(file, results=True) as results, _workbook(file, results=False) as formulas:
        for rows in zip(results[title].iter_rows(), formulas[title].iter_rows(), strict=True):
            for result, formula in zip(*rows, strict=True):
                if formula.data_type == "f" and _is_unset(result):
                    raise ValueError(
                        f"Cell {formula.coordinate} of {file} has a formula, but not its result. "
                        "Open the workbook in a spreadsheet program and save it."
                    )
