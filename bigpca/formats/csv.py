"""CSV and its kin. A quick first reading finds the rows, and then polars parses a chunk of them at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from bigpca.extras import require
from bigpca.formats.csv_dialect import sniff
from bigpca.formats.csv_lines import Lines, index_rows
from bigpca.formats.csv_numbers import decimal_mark, grouped, grouping, is_number, stand_ins
from bigpca.formats.csv_text import Text
from bigpca.scanning import Scan
from bigpca.sources.base import Labels, Schema, Table
from bigpca.sources.columns import Field, choose, no_such_column, set_aside
from bigpca.sources.encoded import EncodedTable, NoRowsError
from bigpca.sources.labels import UNTYPED
from bigpca.sources.urls import File

pl = require("polars", "Reading CSV")

SAMPLED_CELLS = 1000
COMMON_MISSING = ["NA", "N/A", "#N/A", "null", "NULL", "None", "?", "\\N"]


class CsvTable(EncodedTable):
    """Its places are byte offsets."""

    column_major = True

    def __init__(self, file: File, scan: Scan) -> None:
        self.text = Text(file, scan.encoding)
        self.dialect, sample = sniff(self.text, scan)
        rows, offsets, self.is_tidy = index_rows(self.text, self.dialect, scan.skip_footer)
        super().__init__(file, rows, offsets)
        self.words = scan.na_values
        self.names = [name or self._made_up(index) for index, name in enumerate(self.dialect.names)]
        if not self.dialect.has_header:
            scan = replace(scan, expected=None)

        is_open = scan.columns is None and (scan.expected is None or scan.like is not None)
        if not self.n_rows and scan.columns is None and scan.expected is None:
            raise NoRowsError(f"{file} has no rows.")
        cells = self._sampled(sample, search=is_open)
        fields = [Field(name, self._kind(index, cells[index])) for index, name in enumerate(self.names)]
        self.features = choose(fields, scan, file)
        numbers = [cell for index in self.features for cell in cells[index]]
        self.decimal = scan.decimal or decimal_mark(numbers, self.dialect.sep, file)
        columns = tuple(self.names[index] for index in self.features) if self.dialect.has_header else None
        unused = [index for index, name in enumerate(self.dialect.names) if not name and not cells[index]]
        labels = set_aside(self.names, self.features + unused)
        self.schema = Schema(len(self.features), np.dtype(np.float64), columns, labels=labels)
        most_bytes, most_rows = (int(np.diff(edges).max(initial=0)) for edges in (self.places, self.rows))
        self.decode_bytes = 3 * most_bytes + 5 * most_rows * self.schema.row_bytes

    def decode(self) -> Iterator[np.ndarray]:
        for row, chunk in self._chunks():
            frame = self._plain_numbers(chunk)
            values = (self._any_numbers(chunk, row) if frame is None else frame).to_numpy(order="fortran")
            yield np.where(np.isin(values, gaps), np.nan, values) if (gaps := stand_ins(self.words)) else values

    def decode_labels(self, names: Sequence[str]) -> Iterator[Labels]:
        """As text, so that 007 stays 007."""
        pa = require("pyarrow", "Reading CSV")
        for name in names:
            if name not in self.names:
                raise no_such_column(name, self.names, self.file)
        for _, chunk in self._chunks():
            frame = self._parse(chunk, [self.names.index(name) for name in names], pl.String)
            if any(column.str.contains("\ufffd").any() for column in frame) and "\ufffd".encode() not in chunk:
                raise ValueError(
                    f"{self.file} has text that is not UTF-8. Give its encoding (--encoding), such as cp1252."
                )
            columns = frame.select(pl.all().str.strip_chars()).to_arrow().rename_columns(list(names))
            yield columns.cast(pa.schema([pa.field(name, pa.string(), metadata=UNTYPED) for name in names]))

    def _chunks(self) -> Iterator[tuple[int, bytes]]:
        chunks = self.text.read(pairwise(self.places.tolist()))
        for (start, stop), chunk in zip(pairwise(self.rows.tolist()), chunks, strict=True):
            if stop > start:
                yield start, chunk if self.is_tidy else Lines(chunk, self.dialect).tidied()

    def _parse(self, chunk: bytes, indices: Sequence[int], dtype: Any, **options: Any) -> Any:
        """A heading is put first, so that a row's trailing separators do not set the width."""
        keys, wanted = [str(index) for index in range(len(self.names))], [str(index) for index in indices]
        frame = pl.scan_csv(
            self.dialect.sep.join(keys).encode() + b"\n" + chunk,
            schema=dict.fromkeys(keys, pl.String) | dict.fromkeys(wanted, dtype),
            separator=self.dialect.sep,
            quote_char=self.dialect.quote,
            truncate_ragged_lines=True,
            encoding="utf8-lossy",
            **options,
        )
        return frame.select(wanted).collect()

    def _plain_numbers(self, chunk: bytes) -> Any:
        """None unless the parser can take every cell as it is."""
        with_commas = self.decimal == ","
        if with_commas and b"." in chunk:  # it would read a point between thousands as a decimal point
            return None
        attempts = [[*COMMON_MISSING, *self.words]] if self.words else [None, COMMON_MISSING]  # words cost a fifth
        for words in attempts:
            try:
                return self._parse(chunk, self.features, pl.Float64, decimal_comma=with_commas, null_values=words)
            except pl.exceptions.ComputeError:
                continue
        return None

    def _any_numbers(self, chunk: bytes, first_row: int) -> Any:
        texts = self._parse(chunk, self.features, pl.String)
        cells = pl.concat(texts.get_columns()).str.strip_chars()
        is_missing = cells.str.to_lowercase().is_in(list(self.dialect.missing)).fill_null(True)
        digits = cells.str.replace("\u2212", "-", literal=True)
        if self.decimal and (is_grouped := digits.str.contains(grouped(self.decimal)).fill_null(False)).any():
            digits = digits.str.replace_all(grouping(self.decimal), "").zip_with(is_grouped, digits)
        if self.decimal == ",":
            digits = digits.str.replace_many([".", ","], [",", "."])
        numbers = digits.cast(pl.Float64, strict=False)
        stray = (numbers.is_null() & ~is_missing).to_numpy().reshape(texts.width, -1).T
        if stray.any():
            row, column = divmod(int(stray.argmax()), texts.width)
            raise ValueError(
                f"Found {texts[row, column]!r} in {self.file}, row {first_row + row}, column "
                f"{self.names[self.features[column]]!r}, which is not a number (rows count from 0, below any header). "
                "If it means missing, add it to na_values (--na-values). If the column is a label, name it in "
                f"exclude (--exclude). The decimal mark was taken to be {self.decimal or '.'!r} (--decimal)."
            )
        return pl.from_numpy(numbers.set(is_missing, None).to_numpy().reshape(texts.width, -1).T)

    def _sampled(self, sample: list[list[str]], search: bool) -> list[list[str]]:
        """Each column's first values. With `search`, the whole file is looked through for those that have none yet."""
        missing = self.dialect.missing
        cells = [
            [row[index] for row in sample if index < len(row) and row[index].lower() not in missing]
            for index in range(len(self.names))
        ]
        chunks = self._chunks()
        while search and (empty := [index for index, found in enumerate(cells) if not found]):
            if (chunk := next(chunks, None)) is None:
                break
            for index, column in zip(empty, self._parse(chunk[1], empty, pl.String), strict=True):
                column = column.drop_nulls().str.strip_chars()
                cells[index] = column.filter(~column.str.to_lowercase().is_in(list(missing)))[:SAMPLED_CELLS].to_list()
        return cells

    def _kind(self, index: int, cells: list[str]) -> Any:
        """Numbers with a few words among them are numbers, so that the words get an error."""
        words = [cell for cell in cells if not is_number(cell)]
        if self.dialect.has_header and not any(self.dialect.names[: index + 1]):  # row names, in one level or more
            return "index"
        is_numeric = len(words) < len(cells) and (2 * len(words) <= len(cells) or len(set(words)) <= 2)
        return "number" if is_numeric else "index"  # if words are asked for, the error can then point to one

    def _made_up(self, index: int) -> str:
        is_index = index == 0 and self.dialect.has_header and "index" not in self.dialect.names
        return "index" if is_index else str(index)


def open_table(file: File, scan: Scan) -> Table:
    return CsvTable(file, scan)
