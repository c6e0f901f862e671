"""Where the rows of CSV text begin and end, found without parsing them."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bigpca._util.ahead import ahead
from bigpca.io.formats.csv_dialect import Dialect
from bigpca.io.formats.csv_text import Text, above_footer

CHUNK_BYTES = 2**22
LONGEST_ROW = 2**27
TOTAL = re.compile(
    rb'(?im)(?:^|[,;|\t\r])[ "]*((?:grand )?totals?|sum|summe|gesamt|mean|average):?[ "]*(?:[,;|\t\r]|$)'
)
NEWLINE, QUOTE = ord("\n"), ord('"')


class Chunk(NamedTuple):
    data: bytes
    """One or more whole rows, ready to be parsed."""
    first_row: int
    n_rows: int
    stop: int
    """Its end in the text. It starts where the last one stopped."""
    is_tidy: bool
    """Whether `data` is that part of the text as it is."""


def chunks(text: Text, dialect: Dialect, footer: int | None, scale: int) -> Iterator[Chunk]:
    """Cut the text between rows, count them, and check that each has the right number of fields."""
    row, stop, line, after_blanks = 0, dialect.start, dialect.first_line, False
    size = scale * CHUNK_BYTES
    texts = _trimmed(_cut(text, dialect, size), footer, text, size)
    for data in ahead(texts, 2) if text.forward else texts:  # plain text is quicker to check while it is in the cache
        lines = Lines(data, dialect)
        if fault := lines.fault():
            raise ValueError(f"Line {line + lines.data.count(NEWLINE, 0, fault[0])} of {text.file} {fault[1]}")
        stop += len(data)
        if n_rows := len(lines.ends) - len(lines.blank):
            tidied = lines.tidied()
            yield Chunk(tidied, row, n_rows, stop, tidied is data and not after_blanks)
        row, line, after_blanks = row + n_rows, line + lines.n_lines, not n_rows


def _trimmed(chunks: Iterator[bytes], footer: int | None, text: Text, size: int) -> Iterator[bytes]:
    """Without the footer. If none is given, the last row must not look like one."""
    last = b""
    for chunk in chunks:
        if last and len(chunk) >= size // 2:  # a smaller one may hold only part of the footer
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


def _cut(text: Text, dialect: Dialect, size: int) -> Iterator[bytes]:
    with text.open() as stream:
        stream.read(dialect.start)
        rest = b""
        while more := stream.read(max(size, len(rest))):
            end = more.rfind(dialect.newline) + 1
            quotes = (b'"' in more and more.count(b'"', 0, end)) + rest.count(b'"') if dialect.quote else 0
            while quotes % 2 and end:  # the break is in a quoted field
                earlier = more.rfind(dialect.newline, 0, end - 1) + 1
                quotes, end = quotes - more.count(b'"', earlier, end), earlier
            if not end and len(rest) > LONGEST_ROW // 2:  # a quote was left open, which will be reported
                end = len(more)
            if end:
                yield rest + memoryview(more)[:end]
            rest = more[end:] if end else rest + more
        if rest:
            yield rest


class Lines:
    def __init__(self, chunk: bytes, dialect: Dialect) -> None:
        self.dialect, self.sep = dialect, dialect.sep.encode()
        self.data = data = _regular(chunk, dialect)
        self.codes = codes = np.frombuffer(data, np.uint8)
        ends = _places(_bits(codes, NEWLINE))
        self.n_lines = len(ends)
        self.quotes = _places(_bits(codes, QUOTE)) if dialect.quote and b'"' in data else ends[:0]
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
        names, separators = self.dialect.names, _bits(self.codes, ord(self.sep))
        widths = _counts(separators, self.ends) + 1
        if len(self.quotes) and (widths != len(names)).any():
            quoted = _counts(separators, self.quotes)[1::2]
            widths -= np.bincount(np.searchsorted(self.ends, opening), quoted, len(widths)).astype(int)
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
        data, spare = data.replace(b"\t", b" "), rb"(?<![^ \n]) +| +(?=\r?\n)"
    elif dialect.quote and b'"' in data and (b' "' in data or b'" ' in data):
        spare = rb'(?<![^%b\n]) +(?=")|(?<=") +(?=[%b\r\n])' % (sep, sep)
    else:
        return data
    return re.sub(rb'("[^"]*")|' + spare if dialect.quote else rb"()(?:%b)" % spare, rb"\1", data)


def _bits(codes: np.ndarray, code: int) -> np.ndarray:
    """Where `codes == code`, as words of 64 bits."""
    packed = np.packbits(codes == code, bitorder="little")
    return np.concatenate([packed, np.zeros(8 - len(packed) % 8, np.uint8)]).view("<u8")


def _places(words: np.ndarray) -> np.ndarray:
    """Of the bits that are set."""
    packed = words.view(np.uint8)
    filled = np.flatnonzero(packed != 0)
    within = np.flatnonzero(np.unpackbits(packed[filled], bitorder="little").view(bool))
    return filled[within >> 3] * 8 + (within & 7)


def _counts(words: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """How many bits are set between each end and the last. It is ten times as fast as `add.reduceat` on a mask."""
    word, bit = ends >> 6, (ends & 63).astype("u8")
    upto = np.cumsum(np.bitwise_count(words), dtype=np.int64)[word] - np.bitwise_count(words[word] >> bit)
    return np.diff(upto, prepend=0)
