"""What the first lines of a CSV file say about it. DuckDB finds the separator."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, islice, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from bigpca._util.extras import require
from bigpca.io.files.urls import File
from bigpca.io.formats.csv_numbers import MISSING, is_number
from bigpca.io.formats.csv_text import Text
from bigpca.io.scan import Scan

SAMPLE_LINES = 30
SAMPLE_CELLS = 20_000
LONG_LINE = 2**13
"""The start of one such line shows the separator. DuckDB takes 2 seconds over 20,000 columns."""
COMMENT = ("# ", "#\t", "##")
"""Not "#1" or "#ff0000", which may be labels."""
SNIFF = "SELECT Delimiter, len(Columns) FROM sniff_csv(?, all_varchar=true, ignore_errors=true)"
OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1}


@dataclass(frozen=True)
class Dialect:
    sep: str
    """A space stands for any run of spaces and tabs."""
    quote: str | None
    newline: bytes
    missing: frozenset[str]
    """In lower case."""
    names: tuple[str, ...]
    """One for each field of a row, and empty where the header has none."""
    has_header: bool
    start: int
    """The offset of the first row of data."""
    first_line: int


class Row(NamedTuple):
    line: int
    cells: list[str]

    def at(self, indices: Sequence[int]) -> list[str]:
        return [self.cells[index] for index in indices if index < len(self.cells)]


def sniff(text: Text, scan: Scan) -> tuple[Dialect, list[list[str]]]:
    """The dialect, and the cells of the first rows of data."""
    skipped = scan.skip_rows or 0
    sample = text.head(skipped + SAMPLE_LINES, scan.skip_footer or 0)
    raw_lines = sample.splitlines(keepends=True)
    lines = [line.decode(errors="replace").lstrip("\ufeff") for line in raw_lines]
    if not "".join(lines[skipped:]).strip():
        raise ValueError(f"{text.file} has no rows.")
    sep, quote = _separator(lines[skipped:], scan.sep, text.file)
    missing = frozenset(word.strip().lower() for word in (*MISSING, *scan.na_values))
    rows = _rows(lines, skipped, sep, quote)
    if not rows:
        raise ValueError(f"{text.file} has no rows.")
    lower = [row for row in rows if not row.cells[0].startswith(COMMENT)] or rows
    lower = lower[len(lower) // 2 :]  # these are data, whatever stands above them
    width = Counter(len(row.cells) for row in reversed(lower)).most_common(1)[0][0]
    numeric = [index for index in range(width) if _is_numeric(index, lower, missing)]
    n_titles = _count_titles(rows, numeric, width) if scan.skip_rows is None else 0
    titles, rows = rows[:n_titles], rows[n_titles:]
    has_header = _is_header(rows, numeric, width, missing, text.file) if scan.header is None else scan.header
    if not has_header:
        _check_no_data(titles, numeric, width, missing, text.file)
    names, body = (_names(rows[0].cells, rows[1:], width), rows[1:]) if has_header else (("",) * width, rows)
    above = rows[:1] if has_header else titles[-1:]
    if scan.sep is None and above and len(above[0].cells) == 1:
        _check_no_decimals([lines[row.line] for row in body], text.file)
    line = body[0].line if body else len(lines)
    start = [3 * sample.startswith(b"\xef\xbb\xbf"), *accumulate(map(len, raw_lines))][line]
    newline = b"\r" if sample.count(b"\r") > 2 * sample.count(b"\n") else b"\n"
    return Dialect(sep, quote, newline, missing, names, has_header, start, line + 1), [row.cells for row in body]


def _separator(lines: list[str], given: str | None, file: File) -> tuple[str, str | None]:
    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith(COMMENT)] or lines
    filled = [line.rstrip("\r\n") + "\n" for line in lines[: 2 * SAMPLE_LINES]]
    text, lower = "".join(filled), filled[len(filled) // 2 :]
    sep, last = given, re.sub(r'"[^"]*"', "x", filled[-1])
    marks = [mark for mark in ",;\t|" if mark in "".join(lower)]
    if sep is None and len(marks) == 1 and all(marks[0] in line for line in [*lower, last]):
        sep = marks[0]  # there is nothing to choose from, and asking takes longer than a small fit
    if sep is None:
        duckdb = require("duckdb", "Reading CSV")
        shown = last[:LONG_LINE] if len(last) > LONG_LINE else text
        with TemporaryDirectory() as folder, duckdb.connect(config=OFFLINE) as connection:
            (path := Path(folder, "sample.csv")).write_text(shown, "utf-8", newline="")
            sep, width = connection.execute(SNIFF, [str(path)]).fetchone()
        if sep == "," and (other := re.search(r"\d *([;\t]) *[+-]?\d", last)) and text.count(other[1]) >= len(filled):
            sep = other[1]  # its commas are decimal marks
        elif width == 1 and re.search(r"\S +[+-]?[\d.]", last):
            sep = " "
    text = text.replace("\t", " ") if sep == " " else text
    opens_fields = re.search(rf'(?m)(?:^\ufeff?|{re.escape(sep)}) *"', text)
    return sep, '"' if opens_fields or '"' not in text else None


def _rows(lines: list[str], skipped: int, sep: str, quote: str | None) -> list[Row]:
    """Those that are not blank."""
    body = (line.strip().replace("\t", " ") + "\n" if sep == " " else line for line in islice(lines, skipped, None))
    reader = csv.reader(body, delimiter=sep, quotechar=quote, skipinitialspace=True)
    rows, line, n_cells = [], 0, 0
    for cells in reader:
        if any(cells := [cell.strip() for cell in cells]):
            rows.append(Row(skipped + line, cells))
        line, n_cells = reader.line_num, n_cells + len(cells)
        if n_cells > SAMPLE_CELLS and len(rows) > SAMPLE_LINES:
            break
    return rows


def _is_numeric(index: int, rows: Sequence[Row], missing: frozenset[str]) -> bool:
    cells = [cell for row in rows[:SAMPLE_LINES] for cell in row.at([index]) if cell.lower() not in missing]
    return 2 * sum(map(is_number, cells)) > len(cells)


def _count_titles(rows: list[Row], numeric: list[int], width: int) -> int:
    """A title is a line of words that leaves most of the numeric columns empty, or a comment above a header."""
    for first, (row, below) in enumerate(pairwise(rows)):
        over = [cell for cell in row.at(numeric) if cell]
        is_comment = row.cells[0].startswith("#") and not any(map(is_number, below.cells))
        is_short = 2 * len(over) <= len(numeric) and sum(map(bool, row.cells)) < max(2, width - 1) and width > 1
        is_data = len(row.cells) >= width and over and all(map(is_number, over))
        is_heading = len(row.cells) == width and all(row.cells[-2:]) and any(map(is_number, below.at(numeric)))
        if is_data or (is_heading and not is_comment) or not (is_short or is_comment):
            return first
    return 0


def _check_no_data(titles: list[Row], numeric: list[int], width: int, missing: frozenset[str], file: File) -> None:
    """With no header between them, nothing tells a padded title from a row whose numbers are missing."""
    for row in titles:
        if len(row.cells) >= width and all(cell.lower() in missing or is_number(cell) for cell in row.at(numeric)):
            raise ValueError(
                f"Line {row.line + 1} of {file} could be a title or a row with missing values: it starts "
                f"{row.cells[:4]}. Give skip_rows={row.line} (--skip-rows) to use it, or {titles[-1].line + 1} "
                "to leave it out."
            )


def _check_no_decimals(lines: list[str], file: File) -> None:
    """Under a single heading, "1,5" is one number or two."""
    if any("," in line for line in lines) and all(re.fullmatch(r"[+-]?\d+(,\d+)?", line.strip()) for line in lines):
        raise ValueError(
            f"{file} has one heading, and its commas could be decimal marks or separators. "
            "Give sep=';' (--sep) for decimal marks, or sep=',' for two columns."
        )


def _is_header(rows: list[Row], numeric: list[int], width: int, missing: frozenset[str], file: File) -> bool:
    cells = rows[0].cells
    over = [cell for cell in rows[0].at(numeric) if cell.lower() not in missing]
    words = [cell for cell in over if not is_number(cell)]
    if not numeric or 2 * len(words) >= len(over) > 0:
        return True
    below = [row.at(numeric) for row in rows[1:4]]
    ordered = _is_steady(over) and not all(map(_is_steady, below))
    whole = all(map(str.isdigit, over)) and not all(cell.isdigit() for row in below for cell in row)
    positions = [str(index) for index in range(width)]  # the names that pandas gives to an array's columns
    if cells == ["", *positions[:-1]] or (cells == positions and width > 3 and (ordered or whole)):
        return True
    if words or (ordered and len(over) >= 8) or (whole and (cells == positions or (ordered and len(over) >= 3))):
        raise ValueError(
            f"Line {rows[0].line + 1} of {file} could be names or data: it starts {cells[:4]}. "
            "Give header=True (--header) or header=False (--no-header)."
        )
    return False


def _is_steady(cells: list[str]) -> bool:
    """Whether they only rise or only fall, like the years or wavelengths that name columns."""
    try:
        values = [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return False
    return len(set(values)) == len(values) and sorted(values) in (values, values[::-1])


def _names(cells: list[str], body: list[Row], width: int) -> tuple[str, ...]:
    cells = [cells[0].removeprefix("# "), *cells[1:]] if cells[0] != "#" or len(cells) == width else cells[1:]
    if len(cells) == width - 1 and any(row.cells[-1] for row in body):  # R gives its row names no heading
        cells = ["", *cells]
    while len(cells) > width and not cells[-1]:
        cells = cells[:-1]
    return (*cells, *[""] * (width - len(cells)))
