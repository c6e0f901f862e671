"""Which columns of a CSV file are features, and their values in a chunk of rows, as polars parses them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bigpca._util.extras import require
from bigpca.core.block import Labels
from bigpca.core.schema import Schema
from bigpca.io.files.urls import File
from bigpca.io.formats.csv_dialect import sniff
from bigpca.io.formats.csv_lines import Chunk, chunks
from bigpca.io.formats.csv_numbers import are_numeric, decimal_mark, grouped, grouping, is_number, stand_ins
from bigpca.io.formats.csv_text import Text
from bigpca.io.formats.encoded import NoRowsError
from bigpca.io.rules.columns import ROW_NAMES, Field, choose, no_such_column, positions, set_aside
from bigpca.io.rules.labels import UNTYPED
from bigpca.io.scan import Scan

pl = require("polars", "Reading CSV")

SAMPLED_CELLS = 1000
WATCHED_CELLS, FIRST_WORDS = 256, 16
"""In each chunk, a label column is judged again by this many cells, beside this many of the words it began with."""
COMMON_MISSING = ["NA", "N/A", "#N/A", "null", "NULL", "None", "?", "\\N"]


class Sheet:
    """Picklable. It is made from the first lines, as a rule, and does not know how many rows there are."""

    def __init__(self, file: File, scan: Scan) -> None:
        self.file, self.words, self.footer = file, scan.na_values, scan.skip_footer
        self.text = Text(file, scan.encoding)
        self.dialect, sample = sniff(self.text, scan)
        self.names = [name or self._made_up(index) for index, name in enumerate(self.dialect.names)]
        if not self.dialect.has_header:
            scan = replace(scan, expected=None)
        if scan.columns is None and scan.expected is None and not (sample or any(self.chunks())):
            raise NoRowsError(f"{file} has no rows.")

        is_open = scan.columns is None and (scan.expected is None or scan.like is not None)
        cells = self._sampled(sample, search=is_open)
        kinds = [not self._names_rows(index) and are_numeric(column) for index, column in enumerate(cells)]
        # Words are an "index", so that if they are asked for, the error can point to one.
        fields = [Field(name, "number" if kind else "index") for name, kind in zip(self.names, kinds, strict=True)]
        self.features = choose(fields, scan, file)
        settled = {*self.features, *positions(scan.exclude, self.names, file, required=False)}
        self.watched = {
            index: [cell for cell in dict.fromkeys(column) if not is_number(cell)][:FIRST_WORDS]
            for index, column in enumerate(cells)
            if is_open and column and index not in settled and not self._names_rows(index)
        }
        numbers = [cell for index in self.features for cell in cells[index]]
        self.decimal = scan.decimal or decimal_mark(numbers, self.dialect.sep, file)
        self.doubts_points = self.decimal is None and self.dialect.sep == ";"
        columns = tuple(self.names[index] for index in self.features) if self.dialect.has_header else None
        unused = [index for index, name in enumerate(self.dialect.names) if not name and not cells[index]]
        labels = set_aside(self.names, self.features + unused)
        self.schema = Schema(len(self.features), np.dtype(np.float64), columns, labels=labels)

    def chunks(self, scale: int = 1) -> Iterator[Chunk]:
        return chunks(self.text, self.dialect, self.footer, scale)

    def values(self, chunk: bytes, first_row: int) -> np.ndarray:
        plain = self._plain_numbers(chunk)
        frame = self._parse(chunk, self.features, pl.String, list(self.watched)) if plain is None else plain
        for index in self.watched:
            self._check_label(index, frame.drop_in_place(str(index)), first_row)
        values = self._any_numbers(frame, first_row) if plain is None else frame.to_numpy(order="fortran")
        values = values.astype(np.float64, copy=False)
        return np.where(np.isin(values, gaps), np.nan, values) if (gaps := stand_ins(self.words)) else values

    def labels(self, chunk: bytes, names: Sequence[str]) -> Labels:
        """As text, so that 007 stays 007."""
        pa = require("pyarrow", "Reading CSV")
        for name in names:
            if name not in self.names:
                raise no_such_column(name, self.names, self.file)
        frame = self._parse(chunk, [self.names.index(name) for name in names], pl.String)
        if any(column.str.contains("\ufffd").any() for column in frame) and "\ufffd".encode() not in chunk:
            raise ValueError(f"{self.file} has text that is not UTF-8. Give its encoding (--encoding), such as cp1252.")
        columns = frame.select(pl.all().str.strip_chars()).to_arrow().rename_columns(list(names))
        return columns.cast(pa.schema([pa.field(name, pa.string(), metadata=UNTYPED) for name in names]))

    def _parse(
        self, chunk: bytes, indices: Sequence[int], dtype: Any, texts: Sequence[int] = (), **options: Any
    ) -> Any:
        """A heading is put before all but the plainest first row, from which polars takes the width and a format."""
        keys, wanted = [str(index) for index in range(len(self.names))], [str(index) for index in indices]
        sep, first = self.dialect.sep.encode(), chunk[: chunk.find(b"\n")]
        is_plain = first.lstrip(b"-")[:1].isdigit() and b'"' not in first and first.count(sep) == len(keys) - 1
        frame = pl.scan_csv(
            chunk if is_plain else sep.join(map(str.encode, keys)) + b"\n" + chunk,
            has_header=not is_plain,
            schema=dict.fromkeys(keys, pl.String) | dict.fromkeys(wanted, dtype),
            separator=self.dialect.sep,
            quote_char=self.dialect.quote,
            truncate_ragged_lines=True,
            encoding="utf8-lossy",
            **options,
        )
        return frame.select([*wanted, *map(str, texts)]).collect()

    def _plain_numbers(self, chunk: bytes) -> Any:
        """None unless the parser can take every cell as it is."""
        with_commas = self.decimal == ","
        if with_commas and b"." in chunk:  # it would read a point between thousands as a decimal point
            return None
        dtype, texts = pl.Int64 if self.doubts_points else pl.Float64, list(self.watched)
        attempts = [[*COMMON_MISSING, *self.words]] if self.words else [None, COMMON_MISSING]  # words cost a fifth
        for words in attempts:
            try:
                return self._parse(chunk, self.features, dtype, texts, decimal_comma=with_commas, null_values=words)
            except pl.exceptions.ComputeError:
                continue
        return None

    def _any_numbers(self, texts: Any, first_row: int) -> np.ndarray:
        cells = pl.concat(texts.get_columns()).str.strip_chars()
        is_missing = cells.str.to_lowercase().is_in(list(self.dialect.missing)).fill_null(True)
        digits = cells.str.replace("\u2212", "-", literal=True)
        if self.decimal and (is_grouped := digits.str.contains(grouped(self.decimal)).fill_null(False)).any():
            digits = digits.str.replace_all(grouping(self.decimal), "").zip_with(is_grouped, digits)
        if self.decimal == ",":
            digits = digits.str.replace_many([".", ","], [",", "."])
        numbers = digits.cast(pl.Float64, strict=False)
        stray = numbers.is_null() & ~is_missing
        if self.doubts_points:  # 1.234 may be over a thousand, unless a number such as 1.5 shows otherwise
            has_point = digits.str.contains(".", literal=True) & ~is_missing
            stray |= has_point & digits.filter(has_point).str.contains(grouped(",")).all()
        if stray.any():
            row, column = divmod(int(stray.to_numpy().reshape(texts.width, -1).T.argmax()), texts.width)
            mark = f"was taken to be {self.decimal!r}" if self.decimal else "is not shown by the first rows"
            raise ValueError(
                f"Found {texts[row, column]!r} in {self.file}, row {first_row + row}, column "
                f"{self.names[self.features[column]]!r}, which is not a number as it stands (rows count from 0, below "
                "any header). If it means missing, add it to na_values (--na-values). If the column is a label, name "
                f"it in exclude (--exclude). The separator was taken to be {self.dialect.sep!r} (--sep), and the "
                f"decimal mark {mark} (--decimal)."
            )
        return numbers.set(is_missing, None).to_numpy().reshape(texts.width, -1).T

    def _check_label(self, index: int, column: Any, first_row: int) -> None:
        """Raise if a column that was set aside for its first values goes on to hold numbers."""
        filled, words = column.drop_nulls(), self.watched[index]
        spaced = (cell.strip() for cell in filled.gather_every(1 + len(filled) // WATCHED_CELLS).to_list())
        if are_numeric([*words, *(cell for cell in spaced if cell.lower() not in self.dialect.missing)]):
            row = next(row for row, cell in enumerate(column) if cell and is_number(cell.strip()))
            raise ValueError(
                f"Column {self.names[index]!r} of {self.file} starts with words such as {words[0]!r}, but has numbers "
                f"such as {column[row]!r} in row {first_row + row}. If the words mean missing, add them to na_values "
                "(--na-values). If the column is a label, name it in exclude (--exclude)."
            )

    def _sampled(self, sample: list[list[str]], search: bool) -> list[list[str]]:
        """Each column's first values. With `search`, the whole file is looked through for those that have none yet."""
        missing = self.dialect.missing
        cells = [
            [row[index] for row in sample if index < len(row) and row[index].lower() not in missing]
            for index in range(len(self.names))
        ]
        chunks = self.chunks()
        while search and (empty := [index for index, found in enumerate(cells) if not found]):
            if (chunk := next(chunks, None)) is None:
                break
            for index, column in zip(empty, self._parse(chunk.data, empty, pl.String), strict=True):
                column = column.drop_nulls().str.strip_chars()
                cells[index] = column.filter(~column.str.to_lowercase().is_in(list(missing)))[:SAMPLED_CELLS].to_list()
        return cells

    def _names_rows(self, index: int) -> bool:
        """Row names can have several levels."""
        is_unnamed = self.dialect.has_header and not any(self.dialect.names[: index + 1])
        return is_unnamed or bool(ROW_NAMES.fullmatch(self.names[index]))

    def _made_up(self, index: int) -> str:
        is_index = index == 0 and self.dialect.has_header and "index" not in self.dialect.names
        return "index" if is_index else str(index)
