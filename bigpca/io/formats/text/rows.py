"""Where the rows and cells of some lines of text lie."""

import re
from typing import Any

import numpy as np

from bigpca.io.formats.text.cells import Cells, Dialect

FEED, RETURN, TAB = b"\n\r\t"


class Rows:
    """The rows in whole lines of text, other than comments, blank rows and a last one that is open in a quote."""

    def __init__(self, lines: bytes, dialect: Dialect) -> None:
        self.dialect, self.data = dialect, lines if lines.endswith(b"\n") else lines + b"\n"
        self.line_ends = ends = _places(_line_breaks(self.data))
        if dialect.comment:
            self.data = _without_comments(self.data, ends, dialect.comment.encode())
        self.quotes = _quoted(self.data, dialect)
        if len(self.quotes):
            ends = ends[np.searchsorted(self.quotes.ravel(), ends) % 2 == 0]
        self.size = min(len(lines), int(ends[-1]) + 1) if len(ends) else 0
        """The number of bytes that the whole rows take."""
        self.row_ends, starts = ends, _starts(ends)
        filled = _filled(self.data, starts, ends, dialect)
        self.starts, self.ends = starts[filled], ends[filled]

    def __len__(self) -> int:
        return len(self.starts)

    def text(self, row: int) -> str:
        return self.data[self.starts[row] : self.ends[row]].decode(errors="replace")

    def lines_before(self, offset: Any) -> Any:
        return np.searchsorted(self.line_ends, offset)

    def split(self) -> tuple[Cells, np.ndarray, np.ndarray]:
        """All cells, the index of each row's first cell, and the number of cells in each row."""
        codes, is_spaced = np.frombuffer(self.data, np.uint8), self.dialect.sep == " "
        is_stop = codes == ord(self.dialect.sep)
        if is_spaced:
            is_stop |= (codes == TAB) | (codes == RETURN)
        if len(self.quotes):
            is_quote = np.zeros(len(codes) + 1, bool)
            is_quote[self.quotes.ravel()] = True
            is_stop &= ~_odd_so_far(is_quote)[:-1]
        is_stop[self.row_ends] = True
        stops = _places(is_stop[: self.ends[-1] + 1])
        starts = _starts(stops)
        if is_spaced:
            starts, stops = starts[starts < stops], stops[starts < stops]
        width = len(stops) // len(self)
        if not is_spaced and len(self) == len(self.row_ends) and np.array_equal(stops[width - 1 :: width], self.ends):
            firsts, widths = np.arange(0, len(stops), width), np.full(len(self), width)
        else:  # searching takes a fifth of the time of a narrow file
            firsts = np.searchsorted(starts, self.starts)
            widths = np.searchsorted(starts, self.ends, "right") - firsts
        if not is_spaced and RETURN in self.data:
            stops[firsts + widths - 1] -= codes[self.ends - 1] == RETURN
        opening, closing = self.quotes[: np.searchsorted(self.quotes[:, 1], self.ends[-1])].T
        quoted = slice(None) if len(opening) == len(stops) else np.searchsorted(stops, opening)
        starts[quoted], stops[quoted] = opening + 1, closing
        return Cells(self.data, starts, stops, self.dialect), firsts, widths


def _starts(ends: np.ndarray) -> np.ndarray:
    starts = np.empty_like(ends)
    starts[:1] = 0
    np.add(ends[:-1], 1, out=starts[1:])
    return starts


def _places(mask: np.ndarray) -> np.ndarray:
    """`flatnonzero`. It is up to three times as fast by words of 4 or 8 flags, if no word has two that are set."""
    whole = len(mask) // 8 * 8
    count, last = np.count_nonzero(mask[:whole]), whole + np.flatnonzero(mask[whole:])
    words = mask[:whole].view("<u8" if 16 * count < whole else "<u4")
    if 8 * count > whole or np.count_nonzero(is_set := words != 0) < count:
        return np.flatnonzero(mask)
    found, places = np.flatnonzero(is_set), np.empty(count + len(last), np.intp)
    np.multiply(found, words.itemsize, out=places[:count])
    places[:count] += np.bitwise_count(words.take(found) - 1) >> 3
    places[count:] = last
    return places


def _odd_so_far(mask: np.ndarray) -> np.ndarray:
    """`logical_xor.accumulate`, ten times as fast: within words of 64 bits, and then across them."""
    packed = np.packbits(mask, bitorder="little")
    words = np.concatenate([packed, np.zeros(-len(packed) % 8, np.uint8)]).view("<u8")
    for shift in (1, 2, 4, 8, 16, 32):
        words ^= words << shift
    words[1:] ^= -np.bitwise_xor.accumulate(words[:-1] >> 63)
    return np.unpackbits(words.view(np.uint8), count=len(mask), bitorder="little").view(bool)


def _line_breaks(data: bytes) -> np.ndarray:
    codes = np.frombuffer(data, np.uint8)
    breaks = codes == FEED
    if RETURN in data:
        breaks[:-1] |= (codes[:-1] == RETURN) & ~breaks[1:]
    return breaks


def _without_comments(data: bytes, ends: np.ndarray, prefix: bytes) -> bytes:
    """With spaces in their place, so that offsets and line numbers hold."""
    starts, blanked = _starts(ends), bytearray(data)
    for line in np.flatnonzero(np.frombuffer(data, np.uint8)[starts] == prefix[0]):
        if data.startswith(prefix, starts[line]):
            blanked[starts[line] : ends[line]] = b" " * (ends[line] - starts[line])
    return bytes(blanked)


def _quoted(data: bytes, dialect: Dialect) -> np.ndarray:
    """The places of the two quotes of each quoted cell. One that is left open closes at the end of the data.

    A quote that does not enclose a whole cell, as in 5" disk, is an ordinary character.
    """
    quote, bounds = dialect.quote.encode(), dialect.sep.encode() + b"\r\n"
    if not quote or quote not in data:
        return np.empty((0, 2), np.intp)
    q, b = re.escape(quote), re.escape(bounds)
    if dialect.sep == " ":  # such a cell stays on its line, since word vectors have tokens such as "hello
        pattern = rb"%b(?<![^\s]%b)[^%b\r\n]*+(?:%b%b[^%b\r\n]*+)*+(%b)(?=\s)" % ((q,) * 7)
    elif (pairs := _paired(np.frombuffer(data, np.uint8), quote[0], bounds)) is not None:
        return pairs
    else:
        opening = rb"%b(?:(?<![^%b]%b)|(?<= %b)(?<![^%b ] %b))" % (q, b, q, q, b, q)
        pattern = opening + rb"[^%b]*+(?:%b%b[^%b]*+)*+(%b(?= *[%b])|\Z)" % (q, q, q, q, q, b)
    return np.array([(cell.start(), cell.start(1)) for cell in re.finditer(pattern, data)], np.intp).reshape(-1, 2)


def _paired(codes: np.ndarray, quote: int, bounds: bytes) -> np.ndarray | None:
    """The same, ten times as fast, if every quote is where RFC 4180 allows it."""
    places = np.flatnonzero(codes == quote)
    pairs = (np.append(places, len(codes)) if len(places) % 2 else places).reshape(-1, 2)
    before, after = codes.take(pairs[:, 0] - 1), codes.take(pairs[:, 1] + 1, mode="clip")
    others = (before.tobytes() + after.tobytes()).translate(None, bounds)
    if others.strip(bytes([quote])):
        return None
    return np.stack([pairs[before != quote, 0], pairs[after != quote, 1]], axis=1) if others else pairs


def _filled(data: bytes, starts: np.ndarray, ends: np.ndarray, dialect: Dialect) -> np.ndarray:
    """Whether each row has anything but separators, spaces and empty quotes. Alone, "" is a missing value."""
    filler, quotes = dialect.sep.encode() + b" \t\r\n\x1a", 2 * dialect.quote.encode()
    codes, is_filler = np.frombuffer(data, np.uint8), np.zeros(256, bool)
    is_filler[list(filler + quotes)] = True
    filled = starts < ends
    rows = np.flatnonzero(filled & is_filler.take(codes.take(starts)))
    doubtful = rows[is_filler.take(codes.take(starts[rows] + 1)) & is_filler.take(codes.take(ends[rows] - 1))]
    blank = re.compile(
        rb"(?!%b\r?\Z)(?:[%b]|%b)*+" % (re.escape(quotes or b"\0"), re.escape(filler), re.escape(quotes))
    )
    places = zip(starts[doubtful].tolist(), ends[doubtful].tolist(), strict=True)
    filled[doubtful] = [not blank.fullmatch(data, start, end) for start, end in places]
    return filled
