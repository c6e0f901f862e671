"""The fields of a text table, and their values in a chunk of rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bigpca._util.text import shortened
from bigpca.core.block import Labels
from bigpca.core.schema import Schema
from bigpca.io.formats.encoded import NoRowsError
from bigpca.io.formats.text.cells import Cells, pa, pc
from bigpca.io.formats.text.checks import check_no_header, checked_cells
from bigpca.io.formats.text.chunks import Chunk, chunks
from bigpca.io.formats.text.dialect import first_rows
from bigpca.io.formats.text.header import Head, find_layout
from bigpca.io.formats.text.numbers import MISSING, NUMBER, WHOLE, WORD, Spelling, are_numeric, decimal_mark, is_number
from bigpca.io.formats.text.stream import Text
from bigpca.io.rules.columns import (
    MEASURED,
    ROW_NAMES,
    Field,
    Kind,
    check_names,
    choose,
    holds_vectors,
    label_names,
    positions,
)
from bigpca.io.rules.labels import UNTYPED
from bigpca.io.scan import Scan

SAMPLED_CELLS = 1000
WATCHED_CELLS, FIRST_WORDS = 256, 16
"""In each chunk, a label column is judged again by this many cells, beside this many of the words it began with."""


class Parser:
    """Picklable. It is made from the first lines, as a rule, and does not know how many rows there are."""

    def __init__(self, text: Text, scan: Scan) -> None:
        self.text, self.file, self.footer = text, text.file, scan.skip_footer
        self.trusts_quotes, self.trusts_header = scan.quote is not None, scan.header is not None
        sample, self.spelling = first_rows(text, scan), Spelling(scan.na_values)
        self.dialect = sample.rows.dialect
        self.layout, body = find_layout(Head(sample, self.spelling, self.file), scan)
        headings, has_header = self.layout.names, self.layout.has_header
        self.names = [name or str(index) for index, name in enumerate(headings)]
        if has_header and not headings[0] and "index" not in headings:
            self.names[0] = "index"
        scan = scan if has_header else replace(scan, expected=None)
        if scan.columns is None and scan.expected is None and not (len(body) or any(self.chunks())):
            raise NoRowsError(f"{self.file} has no rows.")

        is_open = scan.columns is None and (scan.expected is None or scan.like is not None)
        kinds, words, filled = self._described(body, search=is_open)
        n_levels = next((index for index, name in enumerate(headings) if name), 0)  # of row names, with no heading
        kinds[:n_levels] = ["index"] * n_levels
        features = choose(list(map(Field, self.names, kinds)), scan, self.file)
        self.stored, self.order = np.unique(features, return_inverse=True)
        """The positions of the features, ascending, and the order in which to give them."""
        self.has_numeric_header = any(is_number(headings[index]) for index in features[-2:])
        settled = {*features, *positions(scan.exclude, self.names, self.file, required=False), *range(n_levels)}
        self.watched = {
            index: first_words
            for index, first_words in sorted(words.items())
            if is_open and index not in settled and not ROW_NAMES.fullmatch(self.names[index])
        }
        decimal = scan.decimal or decimal_mark(body[:, self.stored], self.file)
        self.spelling = Spelling(scan.na_values, decimal, doubts_points=decimal is None and self.dialect.sep == ";")
        columns = tuple(self.names[index] for index in features) if has_header else None
        unused = [index for index in np.flatnonzero(~filled).tolist() if not headings[index]]
        labels = label_names(self.names, features + unused)
        self.schema = Schema(len(features), np.dtype(np.float64), columns, labels=labels)

    def chunks(self) -> Iterator[Chunk]:
        return chunks(self.text, self.dialect, self.layout, self.footer)

    def values(self, chunk: Chunk) -> np.ndarray:
        cells, stored = self._cells(chunk), self.stored
        if self.has_numeric_header:
            check_no_header(chunk, cells, self.layout, self.file)
        self._check_labels(cells, chunk.first_row)
        cells = cells[:, stored[0] : stored[-1] + 1] if stored[-1] - stored[0] < len(stored) else cells[:, stored]
        values, strays = self.spelling.values(cells)
        if len(strays):
            if self.layout.has_header:
                check_no_header(chunk, self._cells(chunk), self.layout, self.file)
            row, column = divmod(int(strays[0]), len(stored))
            cell, name = shortened(cells[row, [column]].tolist()[0]), shortened(self.names[stored[column]])
            mark = f"to be {self.spelling.decimal!r}" if self.spelling.decimal else "is not shown by the first rows"
            raise ValueError(
                f"Found {cell!r} in {self.file}, row {chunk.first_row + row}, column {name!r}, which is not a number "
                "as it stands (rows count from 0, below any header). If it means missing, add it to na_values "
                "(--na-values). If the column is a label, name it in exclude (--exclude). The separator was taken to "
                f"be {self.dialect.sep!r} (--sep), and the decimal mark {mark} (--decimal)."
            )
        return values if (self.order[1:] > self.order[:-1]).all() else values[:, self.order]

    def labels(self, chunk: Chunk, names: Sequence[str]) -> Labels:
        """As text, so that 007 stays 007."""
        cells, quote, columns = self._cells(chunk), self.dialect.quote, []
        check_names(names, self.names, self.file)
        for name in names:
            strings = cells[:, self.names.index(name)].strings()
            try:
                strings.validate(full=True)
            except pa.ArrowInvalid:
                message = f"{self.file} has text that is not UTF-8. Give its encoding (--encoding), such as cp1252."
                raise ValueError(message) from None
            strings = pc.replace_substring(strings, 2 * quote, quote) if quote else strings
            columns.append(pc.if_else(pc.equal(strings, ""), None, strings))
        return pa.table(columns, pa.schema([pa.field(name, pa.string(), metadata=UNTYPED) for name in names]))

    def _cells(self, chunk: Chunk) -> Cells:
        return checked_cells(chunk, self.layout, self.file, trusts_quotes=self.trusts_quotes)

    def _check_labels(self, cells: Cells, first_row: int) -> None:
        """Raise if a column that is a label because of its first values goes on to hold numbers."""
        if not self.watched:
            return
        watched = cells[:, list(self.watched)]
        has_text = watched.stops > watched.starts
        for column, (index, words) in enumerate(self.watched.items()):
            rows = np.flatnonzero(has_text[:, column])
            spaced = watched[rows[:: 1 + len(rows) // WATCHED_CELLS], column]
            kinds = self.spelling.kinds(spaced)
            if (kinds >= WHOLE).any() and are_numeric([*words, *spaced[kinds != MISSING].tolist()]):
                row = int((self.spelling.kinds(cells[:, index]) >= WHOLE).argmax())
                name, word, cell = map(shortened, [self.names[index], words[0], *cells[[row], index].tolist()])
                raise ValueError(
                    f"Column {name!r} of {self.file} starts with words such as {word!r}, but has numbers such as "
                    f"{cell!r} in row {first_row + row}. If the words mean missing, add them to na_values "
                    "(--na-values). If the column is a label, name it in exclude (--exclude)."
                )

    def _described(self, body: Cells, search: bool) -> tuple[list[Kind], dict[int, list[str]], np.ndarray]:
        """Each field's kind, the first words of those that are text, and whether each has any value.

        Text is an "index", so that if it is asked for, the error can point to a word. With `search`, the whole file
        is looked through for the fields that have no value in `body`.
        """
        kinds, words = np.full(len(self.names), "index", object), {}
        empty, cells, rest = np.arange(len(self.names)), body, self.chunks()
        while True:
            found = self.spelling.kinds(cells)
            is_filled = (found != MISSING).any(0)
            kinds[empty[is_filled]] = np.where((found == NUMBER).any(0), "number", "integer")[is_filled]
            for column in np.flatnonzero((found == WORD).any(0)).tolist():
                texts = cells[found[:, column] != MISSING, column][:SAMPLED_CELLS].tolist()
                index, first, is_numeric = int(empty[column]), texts[:FIRST_WORDS], are_numeric(texts)
                if holds_vectors(first) or (not is_numeric and all(map(MEASURED.fullmatch, first))):
                    kinds[index] = "unread"
                elif not is_numeric:
                    distinct = [text for text in dict.fromkeys(texts) if not is_number(text)]
                    kinds[index], words[index] = "index", distinct[:FIRST_WORDS]
            empty = np.delete(empty, np.flatnonzero(is_filled))
            if not (search and len(empty) and (chunk := next(rest, None))):
                return kinds.tolist(), words, ~np.isin(np.arange(len(kinds)), empty)
            cells = self._cells(chunk)[:, empty]
