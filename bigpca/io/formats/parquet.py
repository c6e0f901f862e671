"""Parquet. A row group is a chunk, and is streamed a few pages at a time however large it is."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

from bigpca._util.extras import require
from bigpca.io.base import Table
from bigpca.io.files.urls import REQUEST_BYTES, File, Url
from bigpca.io.formats.batches import is_exact
from bigpca.io.formats.columnar import ColumnarTable, Description, arrow_file
from bigpca.io.scan import Scan

pq = require("pyarrow.parquet", "Reading Parquet")

OPTIONS = ("columns",)
BATCH_BYTES = 2**21
FEWEST_ROWS = 4096
"""In a batch of separate columns. Each column costs a few microseconds a batch: 1,024 rows took 1.6 times as long."""
LABEL_ROWS = 2**14
COLUMN_BYTES = 3 * 2**20
"""What the decoder holds for a column: a page, the same compressed, and a dictionary, at the usual 1 MB each."""
FOOTER_BYTES = 1000
"""What the parsed footer holds for each column of each row group, as measured. Every task parses its own."""


class ParquetTable(ColumnarTable):
    def __init__(self, file: File, scan: Scan) -> None:
        with _opened(file) as reader:
            metadata, arrow_schema = reader.metadata, reader.schema_arrow
            found = Description(
                file, arrow_schema, scan, lambda name: reader.iter_batches(64, columns=[name], use_threads=False)
            )
            paths = reader.reader.column_paths
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        widths = found.widths
        exact = {
            index: widths[name]
            for index, (name, *_) in enumerate(paths)
            if name in widths and is_exact(found.types[name])
        }
        has_nulls = any(
            _may_have_nulls(group, *column) for group in groups if group.num_rows for column in exact.items()
        )
        super().__init__(file, [0, *accumulate(group.num_rows for group in groups)])
        self.describe(found, has_nulls, scan)

        row_bytes, most_rows = self.schema.row_bytes, max((group.num_rows for group in groups), default=0)
        fewest = min(FEWEST_ROWS, 2**25 // row_bytes) if self.column_major else 0
        self.batch_rows = max(1, fewest, BATCH_BYTES // row_bytes)
        held = min(len(widths) * COLUMN_BYTES, 3 * most_rows * row_bytes)
        footer = metadata.serialized_size + FOOTER_BYTES * len(groups) * len(paths)
        self.decode_bytes = footer + held + 4 * min(self.batch_rows, self.n_rows) * row_bytes

    def batches(self, names: Sequence[str]) -> Iterator[Any]:
        rows = self.batch_rows if set(names) & set(self.layout.widths) else LABEL_ROWS
        with _opened(self.file) as reader:
            for group in self.places[:-1].tolist():  # one call for them all would hold on to those that it has read
                for batch in reader.iter_batches(rows, [group], names, use_threads=False):
                    yield batch.select(names)


def open_table(file: File, scan: Scan) -> Table:
    return ParquetTable(file, scan)


def _may_have_nulls(group: Any, index: int, width: int | None) -> bool:
    """Some writers count no null for a null list. It takes the place of one value, so the values are then too few."""
    column = group.column(index)
    statistics = column.statistics
    if not (statistics and statistics.has_null_count) or statistics.null_count:
        return True
    return width is not None and (width == 1 or column.num_values != width * group.num_rows)


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    buffer_size = REQUEST_BYTES if isinstance(file, Url) else 2**16
    with arrow_file(file) as stream:
        yield pq.ParquetFile(stream, buffer_size=buffer_size, pre_buffer=False, page_checksum_verification=True)
