"""CSV and its kin: as a table, after a first reading has found the rows, or as a stream that is read once."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from bigpca.core.block import Labels
from bigpca.io.base import Partition, Source, Table, TableSource
from bigpca.io.files.urls import File
from bigpca.io.formats.csv_lines import CHUNK_BYTES, Chunk, Lines
from bigpca.io.formats.csv_sheet import Sheet
from bigpca.io.formats.encoded import EncodedTable, reading
from bigpca.io.scan import Scan

STREAM_SCALE = 2
"""A stream has larger chunks, since each pays for a task."""
WIDEST_STREAMED = 256
"""Up to this width the solver does not depend on the number of rows, and a chunk is worth a task."""


class CsvTable(EncodedTable):
    """Its places are byte offsets."""

    column_major = True

    def __init__(self, sheet: Sheet) -> None:
        self.sheet, self.schema = sheet, sheet.schema
        rows, offsets, self.is_tidy = [0], [sheet.dialect.start], True
        for chunk in sheet.chunks():
            rows.append(chunk.first_row + chunk.n_rows)
            offsets.append(chunk.stop)
            self.is_tidy &= chunk.is_tidy
        super().__init__(sheet.file, rows, offsets)
        most_bytes, most_rows = (int(np.diff(edges).max(initial=0)) for edges in (self.places, self.rows))
        self.decode_bytes = _decode_bytes(most_bytes, most_rows * self.schema.row_bytes)

    def decode(self) -> Iterator[np.ndarray]:
        return map(self.sheet.values, self._chunks(), self.rows.tolist())

    def decode_labels(self, names: Sequence[str]) -> Iterator[Labels]:
        return (self.sheet.labels(chunk, names) for chunk in self._chunks())

    def _chunks(self) -> Iterator[bytes]:
        for chunk in self.sheet.text.read(pairwise(self.places.tolist())):
            yield chunk if self.is_tidy else Lines(chunk, self.sheet.dialect).tidied()


class HeldTable(EncodedTable):
    """A chunk that has been read, and is yet to be parsed."""

    column_major = True

    def __init__(self, sheet: Sheet, chunk: Chunk) -> None:
        super().__init__(sheet.file, [chunk.first_row, chunk.first_row + chunk.n_rows])
        self.start, self.n_rows = chunk.first_row, chunk.n_rows
        self.sheet, self.schema, self.data = sheet, sheet.schema, chunk.data

    def decode(self) -> Iterator[np.ndarray]:
        yield self.sheet.values(self.data, int(self.rows[0]))


class CsvStream(Source):
    """Each chunk is a partition, which a task parses while the next ones are read and decompressed."""

    n_rows = None

    def __init__(self, sheet: Sheet) -> None:
        self.sheet, self.schema = sheet, sheet.schema
        self.task_bytes = STREAM_SCALE * _decode_bytes(CHUNK_BYTES, 4 * CHUNK_BYTES)  # "1," makes 8 bytes

    def partitions(self, rows: int) -> Iterator[Partition]:
        with reading(self.sheet.file):
            for chunk in self.sheet.chunks(STREAM_SCALE):
                yield Partition(HeldTable(self.sheet, chunk), chunk.first_row)


def open_table(file: File, scan: Scan) -> Table:
    return CsvTable(Sheet(file, scan))


def open_uncounted(file: File, scan: Scan) -> Source:
    sheet = Sheet(file, scan)
    return CsvStream(sheet) if sheet.schema.n_features <= WIDEST_STREAMED else TableSource(CsvTable(sheet))


def _decode_bytes(text_bytes: int, value_bytes: int) -> int:
    return 3 * text_bytes + 5 * value_bytes
