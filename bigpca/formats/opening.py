"""Files of any formats as one table, with their columns matched by name."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from bigpca.formats import SUFFIXES, format_by_name, format_of
from bigpca.grid import check_same_grid
from bigpca.scanning import Scan
from bigpca.sources.base import Schema, Source, Table, TableSource
from bigpca.sources.checks import check_same_columns
from bigpca.sources.encoded import NoRowsError, reading
from bigpca.sources.stack import StackedTable
from bigpca.sources.urls import File, stamp

OPENED_AT_ONCE = 8
"""Opening is mostly waiting, for a disk or a server."""
ONE_ARRAY = ("npy", "parquet", "arrow", "csv")
STREAMED_FROM = 2**24
"""In bytes. Rows that are not counted get a compiled kernel, which a smaller job would not repay."""
WIDEST_STREAMED = 256
"""Up to this width the solver does not depend on the number of rows, and a chunk is worth a task."""


def files_table(files: Sequence[File], scan: Scan) -> Table:
    return _stacked(*_opened_alike(files, scan, _open))


def files_source(files: Sequence[File], scan: Scan, *, counted: bool) -> Source:
    """Counting the rows of CSV takes a reading of its own. Unless they must be `counted`, large files are spared it."""
    may_stream = not counted and all(not f.is_dir() and (scan.format or format_by_name(f.name)) == "csv" for f in files)
    if not may_stream or sum(stamp(file).size for file in files) < STREAMED_FROM:
        return TableSource(files_table(files, scan))
    from bigpca.formats.csv import CsvStream, CsvTable, Sheet

    def count(sheet: Sheet) -> Table:
        with reading(sheet.file):
            return CsvTable(sheet)

    sheets, schema = _opened_alike(files, scan, partial(_open, opener=Sheet))
    if schema.n_features <= WIDEST_STREAMED:
        return CsvStream(sheets, schema)
    return TableSource(_stacked(_in_threads(count, sheets), schema))


def _stacked(tables: list[Table], schema: Schema) -> Table:
    return tables[0] if len(tables) == 1 else StackedTable(tables, schema)


def _opened_alike(files: Sequence[File], scan: Scan, opener: Callable[[File, Scan], Any]) -> tuple[list[Any], Schema]:
    """What `opener` makes of each file, with the first one's columns, and the schema of them all."""
    _check_distinct(files)
    try:
        first = opener(files[0], scan)
    except NoRowsError:
        if len(files) == 1:
            raise
        return _opened_alike(files[1:], scan, opener)
    if len(files) == 1:
        return [first], first.schema
    later = replace(scan, expected=first.schema.columns, like=files[0]) if scan.expected is None else scan
    opened = [first, *_in_threads(lambda file: opener(file, later), files[1:])]
    schemas = [each.schema for each in opened]
    for file, schema in zip(files, schemas, strict=True):
        found, expected = ((each.n_features, each.columns) for each in (schema, first.schema))
        check_same_columns(found, expected, str(file), str(files[0]))
        check_same_grid(schema.grid, first.schema.grid, str(file), str(files[0]))
    dtype = np.result_type(*{schema.dtype for schema in schemas})
    labels = tuple(dict.fromkeys(name for schema in schemas for name in schema.labels))
    return opened, replace(first.schema, dtype=dtype, labels=labels)


def _in_threads(work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    pool = ThreadPoolExecutor(OPENED_AT_ONCE, "bigpca")
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


def _check_distinct(files: Sequence[File]) -> None:
    seen = set()
    for file in files:
        if (resolved := file.resolve()) in seen:
            raise ValueError(f"{file} is listed twice, so its rows would count twice. Do two globs overlap?")
        seen.add(resolved)


def _open(file: File, scan: Scan, opener: Callable[[File, Scan], Any] | None = None) -> Any:
    name = scan.format or format_of(file)
    if name not in SUFFIXES:
        raise ValueError(f"format must be one of {', '.join(SUFFIXES)}, but is {name!r}.")
    if scan.dataset is not None and name in ONE_ARRAY:
        raise ValueError(f"{file} holds one table, so dataset does not apply. To choose columns, use columns.")
    with reading(file):
        return (opener or import_module(f"bigpca.formats.{name}").open_table)(file, scan)
