"""Parquet. A row group is a chunk, and is streamed a few pages at a time however large it is."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

from bigpca._util.extras import require
from bigpca.io.base import Table
from bigpca.io.files.urls import REQUEST_BYTES, File, Url
from bigpca.io.formats.columnar import ColumnarTable, arrow_file, feature_widths, is_exact
from bigpca.io.scan import Scan

pq = require("pyarrow.parquet", "Reading Parquet")

BATCH_BYTES = 2**21
FEWEST_ROWS = 4096
"""In a batch of separate columns. Each column costs a few microseconds a batch: 1,024 rows took 1.6 times as long."""
LABEL_ROWS = 2**14
COLUMN_BYTES = 3 * 2**20
"""What the decoder holds for a column: a page, the same compressed, and a dictionary, at the usual 1 MB each."""


class ParquetTable(ColumnarTable):
    def __init__(self, file: File, scan: Scan) -> None:
        with _opened(file) as reader:
            metadata, arrow_schema = reader.metadata, reader.schema_arrow
            widths = feature_widths(file, arrow_schema, scan, lambda name: reader.iter_batches(64, columns=[name]))
            paths = reader.reader.column_paths
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        exact = [index for index, path in enumerate(paths) if path[0] in widths and is_exact(arrow_schema, path[0])]
        statistics = (group.column(index).statistics for group in groups if group.num_rows for index in exact)
        has_nulls = any(not (found and found.has_null_count) or found.null_count for found in statistics)
        super().__init__(file, [0, *accumulate(group.num_rows for group in groups)])
        self.describe(arrow_schema, widths, has_nulls)

        row_bytes, most_rows = self.schema.row_bytes, max((group.num_rows for group in groups), default=0)
        fewest = min(FEWEST_ROWS, 2**25 // row_bytes) if self.column_major else 0
        self.batch_rows = max(1, fewest, BATCH_BYTES // row_bytes)
        held = min(len(widths) * COLUMN_BYTES, 3 * most_rows * row_bytes)
        self.decode_bytes = held + 4 * min(self.batch_rows, self.n_rows) * row_bytes

    def batches(self, names: Sequence[str]) -> Iterator[Any]:
        rows = self.batch_rows if set(names) & set(self.layout.widths) else LABEL_ROWS
        with _opened(self.file) as reader:
            for group in self.places[:-1].tolist():  # one call for them all would hold on to those that it has read
                for batch in reader.iter_batches(rows, [group], names, use_threads=False):
                    yield batch.select(names)


def open_table(file: File, scan: Scan) -> Table:
    return ParquetTable(file, scan)


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    buffer_size = REQUEST_BYTES if isinstance(file, Url) else 2**16
    with arrow_file(file) as stream:
        yield pq.ParquetFile(stream, buffer_size=buffer_size, pre_buffer=False, page_checksum_verification=True)
