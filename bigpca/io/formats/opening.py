"""Files of any formats as one table, with their columns matched by name."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module

import numpy as np

from bigpca.core.grid import check_same_grid
from bigpca.core.schema import check_same_columns
from bigpca.io.base import Source, Table, TableSource
from bigpca.io.files.urls import File, stamp
from bigpca.io.formats import SUFFIXES, format_by_name, format_of
from bigpca.io.formats.encoded import NoRowsError, reading
from bigpca.io.scan import Scan
from bigpca.io.views.stack import StackedTable

OPENED_AT_ONCE = 8
"""Opening is mostly waiting, for a disk or a server."""
ONE_ARRAY = ("npy", "parquet", "arrow", "csv")
STREAMED_FROM = 2**24
"""In bytes. Rows that are not counted get a compiled kernel, which a smaller job would not repay."""


def files_source(files: Sequence[File], scan: Scan, *, counted: bool) -> Source:
    """Counting the rows of CSV takes a reading of its own. Unless they must be `counted`, a large file is spared it.

    Several files are always counted: they can then be decompressed side by side, which a stream cannot do.
    """
    file, *others = files
    is_csv = (scan.format or format_by_name(file.name)) == "csv" and scan.dataset is None and not file.is_dir()
    if counted or others or not is_csv or stamp(file).size < STREAMED_FROM:
        return TableSource(files_table(files, scan))
    with reading(file):
        return import_module("bigpca.io.formats.csv").open_uncounted(file, scan)


def files_table(files: Sequence[File], scan: Scan) -> Table:
    _check_distinct(files)
    try:
        first = _open(files[0], scan)
    except NoRowsError:
        if len(files) == 1:
            raise
        return files_table(files[1:], scan)
    if len(files) == 1:
        return first
    later = replace(scan, expected=first.schema.columns, like=files[0]) if scan.expected is None else scan
    pool = ThreadPoolExecutor(OPENED_AT_ONCE, "bigpca")
    try:
        tables = [first, *pool.map(lambda file: _open(file, later), files[1:])]
    finally:
        pool.shutdown(cancel_futures=True)
    schemas = [table.schema for table in tables]
    for file, schema in zip(files, schemas, strict=True):
        found, expected = ((each.n_features, each.columns) for each in (schema, first.schema))
        check_same_columns(found, expected, str(file), str(files[0]))
        check_same_grid(schema.grid, first.schema.grid, str(file), str(files[0]))
    dtype = np.result_type(*{schema.dtype for schema in schemas})
    labels = tuple(dict.fromkeys(name for schema in schemas for name in schema.labels))
    return StackedTable(tables, replace(first.schema, dtype=dtype, labels=labels))


def _check_distinct(files: Sequence[File]) -> None:
    seen = set()
    for file in files:
        if (resolved := file.resolve()) in seen:
            raise ValueError(f"{file} is listed twice, so its rows would count twice. Do two globs overlap?")
        seen.add(resolved)


def _open(file: File, scan: Scan) -> Table:
    name = scan.format or format_of(file)
    if name not in SUFFIXES:
        raise ValueError(f"format must be one of {', '.join(SUFFIXES)}, but is {name!r}.")
    if scan.dataset is not None and name in ONE_ARRAY:
        raise ValueError(f"{file} holds one table, so dataset does not apply. To choose columns, use columns.")
    with reading(file):
        return import_module(f"bigpca.io.formats.{name}").open_table(file, scan)
