"""A CSV file's bytes, decompressed and as UTF-8."""

import bz2
import codecs
import lzma
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import PurePath
from typing import Any

from bigpca._util.extras import require
from bigpca.io.files.urls import File
from bigpca.io.formats import COMPRESSED
from bigpca.io.formats.forward import Forward

SAMPLE_BYTES = 2**16
FILLER = b" \t\r\n,;|\x1a"
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""In order of preference. A few letters among numbers are too little for the detector's own ranking."""


class Text:
    """Picklable. Offsets count bytes after decompression and conversion to UTF-8."""

    def __init__(self, file: File, encoding: str | None) -> None:
        self.file = file
        self.encoding = _known(encoding or _detected(file))
        self.open = partial(_opened, file, self.encoding)
        in_place = self.encoding == "utf-8" and PurePath(file.name.lower()).suffix not in COMPRESSED
        self.forward = None if in_place else Forward(self.open)

    def read(self, ranges: Iterable[tuple[int, int]]) -> Iterator[bytes]:
        if self.forward:
            yield from self.forward.read(ranges)
            return
        with self.open() as stream:
            for start, stop in ranges:
                stream.seek(start)
                yield stream.read(stop - start)

    def head(self, lines: int, footer: int) -> bytes:
        """At least that many lines, if there are as many above the footer."""
        with self.open() as stream:
            sample = b""
            while more := stream.read(max(SAMPLE_BYTES, len(sample))):
                if max(sample.count(b"\n"), sample.count(b"\r")) > lines + footer:
                    return above_footer(sample, footer + 1)  # the last line may be cut short
                sample += more
        return above_footer(sample, footer)


def above_footer(data: bytes, lines: int) -> bytes:
    """Without that many last lines, not counting blank ones."""
    for _ in range(lines):
        data = data.rstrip(FILLER)
        data = data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1]
    return data


def _known(encoding: str) -> str:
    try:
        return codecs.lookup(encoding).name
    except LookupError:
        raise ValueError(f"encoding must be one that Python knows, such as cp1252, but is {encoding!r}.") from None


def _detected(file: File) -> str:
    with _opened(file, "utf-8") as stream:
        sample = stream.read(SAMPLE_BYTES)
    if len(sample) == SAMPLE_BYTES and b"\0" not in sample:  # so that it does not end inside a letter
        sample = sample.rstrip(bytes(range(128, 256)))
    matches = require("charset_normalizer", "Reading CSV").from_bytes(sample, cp_isolation=ENCODINGS, threshold=99)
    if not (possible := {name for match in matches for name in match.could_be_from_charset}):
        raise ValueError(f"{file} is not text in UTF-8, UTF-16 or Windows-1252. Give its encoding (--encoding).")
    return min(possible, key=ENCODINGS.index)


@contextmanager
def _opened(file: File, encoding: str) -> Iterator[Any]:
    pa = require("pyarrow", "Reading CSV")
    with ExitStack() as stack:
        stream: Any = stack.enter_context(file.open("rb"))
        match PurePath(file.name.lower()).suffix:
            case ".gz":
                stream = require("isal.igzip", "Reading gzip").open(stream)
            case ".bz2":
                stream = stack.enter_context(bz2.open(stream))
            case ".xz":
                stream = stack.enter_context(lzma.open(stream))
            case ".zst":
                stream = pa.CompressedInputStream(stream, "zstd")
            case ".zip":
                archive = stack.enter_context(zipfile.ZipFile(stream))
                names = [name for name in archive.namelist() if not name.startswith("__MACOSX") and name[-1] != "/"]
                if len(names) != 1:
                    raise ValueError(f"{file} holds {len(names)} files. Unpack it, and pass those to read.")
                stream = stack.enter_context(archive.open(names[0]))
        yield (
            stream
            if encoding == "utf-8"
            else pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf-8")
        )
