"""Where the rows of CSV text begin and end, found without parsing them."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from bigpca.formats.csv_dialect import Dialect
from bigpca.formats.csv_text import Text, above_footer

CHUNK_BYTES = 2**22
EXAMINED_AT_ONCE = 2
LONGEST_ROW = 2**27
TOTAL = re.compile(
    rb'(?im)(?:^|[,;|\t\r])[ "]*((?:grand )?totals?|sum|summe|gesamt|mean|average):?[ "]*(?:[,;|\t\r]|$)'
)
NEWLINE, QUOTE = ord("\n"), ord('"')


class Index(NamedTuple):
    rows: list[int]
    offsets: list[int]
    is_tidy: bool
    """Whether every chunk can be parsed as it is."""


class Examined(NamedTuple):
    n_lines: int
    """Above the fault, if there is one."""
    n_rows: int = 0
    n_bytes: int = 0
    is_tidy: bool = False
    fault: str | None = None


def index_rows(text: Text, dialect: Dialect, footer: int | None) -> Index:
    """Cut the text into chunks of whole rows, count them, and check that each has the right number of fields."""
    rows, offsets, line, is_tidy = [0], [dialect.start], dialect.first_line, True
    for found in _ahead(partial(_examined, dialect=dialect), _trimmed(_chunks(text, dialect), footer, text)):
        if found.fault:
            raise ValueError(f"Line {line + found.n_lines} of {text.file} {found.fault}")
        is_tidy &= found.is_tidy
        rows.append(rows[-1] + found.n_rows)
        offsets.append(offsets[-1] + found.n_bytes)
        line += found.n_lines
    return Index(rows, offsets, is_tidy)


def _examined(chunk: bytes, dialect: Dialect) -> Examined:
    lines = Lines(chunk, dialect)
    if fault := lines.fault():
        return Examined(lines.data.count(NEWLINE, 0, fault[0]), fault=fault[1])
    return Examined(lines.n_lines, len(lines.ends) - len(lines.blank), len(chunk), lines.tidied() is chunk)


def _ahead(examine: Callable[[bytes], Examined], chunks: Iterator[bytes]) -> Iterator[Examined]:
    """In order, while this thread reads and decompresses the next few."""
    pending: deque[Future[Examined]] = deque()
    with ThreadPoolExecutor(EXAMINED_AT_ONCE, "bigpca") as pool:
        for chunk in chunks:
            pending.append(pool.submit(examine, chunk))
            if len(pending) > EXAMINED_AT_ONCE:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _trimmed(chunks: Iterator[bytes], footer: int | None, text: Text) -> Iterator[bytes]:
    """Without the footer. If none is given, the last row must not look like one."""
    last = b""
    for chunk in chunks:
        if last and len(chunk) >= CHUNK_BYTES // 2:  # a smaller one may hold only part of the footer
            yield last
            last = b""
        last += chunk
    if footer is None and (total := TOTAL.search(last, len(above_footer(last, 1)))) and last.count(total[1]) == 1:
        raise ValueError(
            f"The last row of {text.file} is labelled {total[1].decode()!r}, and may sum up the others. "
            "Give skip_footer=1 (--skip-footer 1) to leave it out, or 0 to use it."
        )
    if last := above_footer(last, footer or 0):
        yield last


def _chunks(text: Text, dialect: Dialect) -> Iterator[bytes]:
    with text.open() as stream:
        stream.read(dialect.start)
        rest = b""
        while more := stream.read(max(CHUNK_BYTES, len(rest))):
            data = rest + more
            end = data.rfind(dialect.newline) + 1
            inside = bool(dialect.quote) and b'"' in data and data.count(b'"', 0, end) % 2
            while inside and end:  # the break is in a quoted field
                earlier = data.rfind(dialect.newline, 0, end - 1) + 1
                inside, end = data.count(b'"', earlier, end) % 2 == 0, earlier
            if not end and len(data) > LONGEST_ROW:  # a quote was left open, which will be reported
                end = len(data)
            rest = data[end:]
            if end:
                yield data[:end]
        if rest:
            yield rest


class Lines:
    def __init__(self, chunk: bytes, dialect: Dialect) -> None:
        self.dialect, self.sep = dialect, dialect.sep.encode()
        self.data = data = _regular(chunk, dialect)
        self.codes = codes = np.frombuffer(data, np.uint8)
        ends = np.flatnonzero(codes == NEWLINE)
        self.n_lines = len(ends)
        self.quotes = np.flatnonzero(codes == QUOTE) if dialect.quote and b'"' in data else ends[:0]
        self.ends = ends[np.searchsorted(self.quotes, ends) % 2 == 0] if len(self.quotes) else ends
        self.starts = np.concatenate([[0], self.ends + 1])[:-1]
        filler = self.sep + b' \t\r\n"\x1a'
        is_filler = np.isin(np.arange(256), list(filler))
        likely = is_filler[codes[self.starts]] & is_filler[codes[np.minimum(self.starts + 1, self.ends)]]
        self.blank = [row for row in np.flatnonzero(likely).tolist() if not self._row(row).strip(filler)]

    def tidied(self) -> bytes:
        """Without blank rows."""
        starts, stops = [0, *self.ends[self.blank] + 1], [*self.starts[self.blank], None]
        return b"".join(self.data[start:stop] for start, stop in zip(starts, stops, strict=True))

    def fault(self) -> tuple[int, str] | None:
        """Where the first row is that would be misread, and what is wrong with it."""
        opening = self.quotes[::2]
        stray = opening[~np.isin(self.codes[opening - 1], list(self.sep + b'\n" '))]
        if len(stray) or len(self.quotes) % 2:
            return int([*stray, opening[-1]][0]), "has a quote that does not enclose a field. It may be truncated."
        names, separators = self.dialect.names, self.codes == ord(self.sep)
        widths = _counts(separators, self.ends) + 1
        if len(self.quotes) and (widths != len(names)).any():
            widths = _counts(separators & ~np.logical_xor.accumulate(self.codes == QUOTE), self.ends) + 1
        needed = max((place for place, name in enumerate(names, 1) if name), default=len(names))
        for row in np.setdiff1d(np.flatnonzero(widths != len(names)), self.blank).tolist():
            cells = next(csv.reader([self._row(row).decode(errors="replace")], delimiter=self.dialect.sep))
            if widths[row] < needed or "".join(cells[len(names) :]).strip():
                hint = "It may be truncated. If it is not, see sep, skip_rows and skip_footer (--sep and so on)."
                return int(self.starts[row]), f"has {widths[row]} field(s), but {needed} were expected. {hint}"
        return None

    def _row(self, row: int) -> bytes:
        return self.data[self.starts[row] : self.ends[row]]


def _regular(data: bytes, dialect: Dialect) -> bytes:
    """With a line feed after every row, and nothing between a separator and an opening quote."""
    if dialect.newline != b"\n":
        data = data.replace(dialect.newline, b"\n")
    if not data.endswith(b"\n"):
        data += b"\n"
    sep = re.escape(dialect.sep.encode())
    if dialect.sep == " ":
        spare = rb"(?<![^ \n]) +| +(?=\r?\n)"
    elif dialect.quote and b'"' in data and (b' "' in data or b'" ' in data):
        spare = rb'(?<![^%b\n]) +(?=")|(?<=") +(?=[%b\r\n])' % (sep, sep)
    else:
        return data
    return re.sub(rb'("[^"]*")|' + spare if dialect.quote else rb"()(?:%b)" % spare, rb"\1", data)


def _counts(mask: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """How many are set between each end and the last. Counting bits is ten times as fast as `add.reduceat`."""
    words = np.concatenate([np.packbits(mask, bitorder="little"), np.zeros(8, np.uint8)])
    words = words[: len(words) // 8 * 8].view("<u8")
    word, bit = np.divmod(ends, 64)
    upto = np.cumsum(np.bitwise_count(words), dtype=np.int64)[word] - np.bitwise_count(words[word] >> bit.astype("u8"))
    return np.diff(upto, prepend=0)
