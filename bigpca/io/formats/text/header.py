"""Which of the first rows are titles, which is the header, and where the data starts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bigpca._util.text import listed
from bigpca.io.formats.text.cells import Cells, grid
from bigpca.io.formats.text.dialect import FEWEST_SAMPLE_ROWS, NOTE, SAMPLE_ROWS, Sample
from bigpca.io.formats.text.numbers import MISSING, WHOLE, WORD, Spelling, is_number
from bigpca.io.formats.text.suspects import unlike_data
from bigpca.io.scan import Scan

SAMPLE_CELLS = 20_000
JUDGED_COLUMNS = 1000


@dataclass(frozen=True)
class TextLayout:
    names: tuple[str, ...]
    """One for each field of a row, and empty where the header has none."""
    has_header: bool
    start: int
    """The offset of the first row of data."""
    first_line: int
    n_required: int
    """The number of fields that a row must have. Those after the last heading may be left out."""
    is_quoted: bool
    """Whether the last heading is."""


class Head:
    """The cells of a sample, and the columns that are numeric in its lower half, whatever stands above that."""

    def __init__(self, sample: Sample, spelling: Spelling, owner: object) -> None:
        self.sample, self.spelling, self.owner, self.n_rows = sample, spelling, owner, sample.n_rows
        self._rows: dict[int, Row] = {}
        self.cells, firsts, widths = sample.rows.split()
        self.firsts, self.widths = firsts[: self.n_rows], widths[: self.n_rows]
        hashed = np.flatnonzero(np.frombuffer(self.cells.data, np.uint8)[sample.rows.starts] == ord("#")).tolist()
        others = np.setdiff1d(np.arange(self.n_rows), [row for row in hashed if NOTE.match(sample.rows.text(row))])
        others = others if len(others) else np.arange(self.n_rows)
        lower = others[len(others) // 2 :][:SAMPLE_ROWS].tolist()
        counts = np.bincount(self.widths[lower])
        self.width = int(next(width for width in self.widths[lower[::-1]] if counts[width] == counts.max()))
        kinds = spelling.kinds(self.grid(lower[: 1 + SAMPLE_CELLS // self.width]))
        self.numeric = np.flatnonzero((kinds >= WHOLE).sum(0) > (kinds == WORD).sum(0))[:JUDGED_COLUMNS].tolist()

    def grid(self, rows: slice | list[int], width: int = 0) -> Cells:
        return grid(self.cells, self.firsts[rows], self.widths[rows], width or self.width)

    def body(self, first: int, width: int = 0) -> Cells:
        """The rows from `first` on, about `SAMPLE_CELLS` cells of them."""
        if first >= self.n_rows:
            return self.grid([0], width)[:0]
        n_rows = max(FEWEST_SAMPLE_ROWS + 1, SAMPLE_CELLS // self.width)
        return self.grid(slice(first, first + n_rows), width)

    def row(self, index: int) -> "Row":
        if index not in self._rows:
            self._rows[index] = Row(self, index)
        return self._rows[index]


class Row:
    def __init__(self, head: Head, index: int) -> None:
        self.head, self.index, rows = head, index, head.sample.rows
        self.places = head.cells[head.firsts[index] : head.firsts[index] + head.widths[index]]
        self.line = head.sample.first_line + int(rows.lines_before(rows.starts[index]))

    @cached_property
    def cells(self) -> list[str]:
        return self.places.tolist()

    @cached_property
    def numeric(self) -> list[str]:
        """Its cells in the numeric columns."""
        return self.places[[index for index in self.head.numeric if index < len(self.places)]].tolist()

    @cached_property
    def kinds(self) -> np.ndarray:
        return self.head.spelling.kinds(self.head.grid([self.index])[0, self.head.numeric])

    def error(self, doubt: str, remedy: str) -> ValueError:
        start = listed(self.places[:4].tolist())
        return ValueError(f"Line {self.line} of {self.head.owner} {doubt}: it starts {start}. {remedy}")


def find_layout(head: Head, scan: Scan) -> tuple[TextLayout, Cells]:
    """The layout, and the first rows of data."""
    first = _count_titles(head) if scan.skip_rows is None else 0
    top = head.row(first)
    has_header = _is_header(top) if scan.header is None else scan.header
    if scan.sep is None and 0 < first + has_header < head.n_rows:
        _check_separator(head.row(first + has_header - 1))
    if not has_header:
        _check_titles([head.row(index) for index in range(first)])
    elif first + 1 < head.n_rows:
        _check_second_header(head.row(first + 1), is_told=bool(scan.header))
    first, rows = first + has_header, head.sample.rows
    start = int(rows.starts[first]) if first < len(rows) else rows.size
    names = _names(top.cells, head.body(first), head.width) if has_header else ("",) * head.width
    line = head.sample.first_line + int(rows.lines_before(start))
    n_required = next((size for size in range(len(names), 0, -1) if names[size - 1]), len(names))
    layout = TextLayout(names, has_header, head.sample.start + start, line, n_required, top.places.are_quoted()[-1])
    return layout, head.body(first, len(names))


def _count_titles(head: Head) -> int:
    """A title is a line of words that leaves most of the numeric columns empty, or a comment above a header."""
    width, n_numeric = head.width, len(head.numeric)
    for first in range(head.n_rows - 1):
        row, below = head.row(first), head.row(first + 1)
        filled = [cell for cell in row.numeric if cell]
        if len(row.cells) >= width and filled and all(map(is_number, filled)):
            return first
        if row.cells[0].startswith("#") and (NOTE.match(below.cells[0]) or not any(map(is_number, below.cells))):
            continue
        is_short = 2 * len(filled) <= n_numeric and sum(map(bool, row.cells)) < max(2, width - 1) and width > 1
        is_heading = len(row.cells) == width and all(row.cells[-2:]) and any(map(is_number, below.numeric))
        if is_heading or not is_short:
            return first
    return 0


def _check_separator(row: Row) -> None:
    """A header that the separator leaves in one piece would pass for a title."""
    below = row.head.sample.rows.text(row.index + 1)
    if len(row.places) == 1 < row.head.width and any(mark in row.cells[0] and mark in below for mark in "\t;|,"):
        raise row.error(f"may not have {row.places.dialect.sep!r} as its separator", "Give sep (--sep).")


def _check_titles(titles: list[Row]) -> None:
    """With no header between them, nothing tells a padded title from a row whose numbers are missing."""
    for row in titles:
        if len(row.places) >= row.head.width and not (row.kinds == WORD).any():
            remedy = f"Give skip_rows={row.line - 1} (--skip-rows) to use it, or {titles[-1].line} to leave it out."
            raise row.error("could be a title or a row with missing values", remedy)


def _is_header(row: Row) -> bool:
    head, n_words, n_numbers = row.head, (row.kinds == WORD).sum(), (row.kinds >= WHOLE).sum()
    if not head.numeric or n_words >= max(1, n_numbers):
        return True
    positions = [str(index) for index in range(head.width)]  # the names that pandas gives to an array's columns
    if row.cells == ["", *positions[:-1]]:
        return True
    in_numbers, in_labels = unlike_data(head.body(row.index), head.numeric)
    if row.cells == positions and head.width > 3 and in_numbers:
        return True
    may_be_names = len(row.cells) == head.width - 1 > 0 or (row.cells == positions and head.width > 1)
    if n_words or in_numbers or in_labels or may_be_names:
        raise row.error("could be names or data", "Give header=True (--header) or header=False (--no-header).")
    return False


def _check_second_header(row: Row, *, is_told: bool) -> None:
    """Units, or more names. A row without words is data if the user has said where the header is."""
    head, kinds = row.head, row.kinds[row.kinds != MISSING]
    remedy = f"To skip it and the header, give skip_rows={row.line}, header=False (--skip-rows {row.line} --no-header)."
    if (kinds == WORD).sum() > max(1, len(kinds) // 2):
        raise row.error(
            "has words over numbers, and may be a second header or units",
            f"{remedy} If it is the only header, give skip_rows={row.line - 1}. If the words mean missing, add them "
            "to na_values (--na-values).",
        )
    if is_told:
        return
    in_numbers, in_labels = unlike_data(head.body(row.index), head.numeric)
    is_unitless = set(row.numeric) == {"-"} or (in_labels and not len(kinds))
    if in_numbers & {"whole", "ordered"} or (in_numbers and in_labels) or is_unitless:
        raise row.error("could be a second header or data", f"{remedy} To use it, give header=True (--header).")


def _names(cells: list[str], body: Cells, width: int) -> tuple[str, ...]:
    cells = [cells[0].removeprefix("# "), *cells[1:]] if cells[0] != "#" or len(cells) == width else cells[1:]
    if len(cells) == width - 1 and any(body[:, -1].tolist()):  # R gives its row names no heading
        cells = ["", *cells]
    while len(cells) > width and not cells[-1]:
        cells = cells[:-1]
    return (*cells, *[""] * (width - len(cells)))
