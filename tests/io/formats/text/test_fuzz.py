"""Seeded tables in random dialects, whole or damaged, give the right rows or a clear error, within fixed caps."""

import csv
import faulthandler
import io
import tracemalloc

import numpy as np
import pytest

SECONDS, BYTES = 120, 50e6
NOISE = [b'"', b'""', b",", b";", b"\t", b" ", b"\n", b"\r", b"\0", b"\xff", b"#", b".", b"-", b"e", b"9" * 400, b"NA"]


def random_table(rng):
    """Its text, the options that say all about it, and its values."""
    pick = lambda *items: items[rng.integers(len(items))]  # noqa: E731
    shape = pick(3, 5, 12, 40, 300), pick(1, 2, 3, 6, 25)
    X = (rng.standard_normal(shape) * 10.0 ** rng.integers(-3, 6)).round(pick(0, 1, 2, 3, 12))
    sep, decimal, header, gap = pick(*",;\t| "), pick(*"..,"), pick(True, True, False), pick("", "NA", "null", "?")
    if shape[1] > 2 and sep != " ":
        X[1:-1, 1:][rng.random(X[1:-1, 1:].shape) < pick(0, 0.1)] = np.nan
    spell = pick(repr, "{:.17g}".format, "{:.17e}".format)
    rows = [[gap if x != x else spell(x).replace(".", decimal) for x in row] for row in X.tolist()]
    rows = [[f"x{index}" for index in range(shape[1])]] * header + rows
    if letters := pick("", "abc", 'ab ,;|"é#' + "\n\t" * (sep != " ")):
        place = rng.integers(shape[1] + 1)
        for number, row in enumerate(rows):
            row.insert(place, "label" if header and not number else f"x{''.join(rng.choice(list(letters), 4))}y")
    end, quoting = pick("\n", "\r\n", "\r"), pick(csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    titles = pick([], [], ["Survey of the north"], ["# a note, 2024", "#", ""]) if header and shape[1] > 1 else []
    lines = list(titles)
    for row in rows:
        csv.writer(line := io.StringIO(), delimiter=sep, quoting=quoting).writerow(row)
        lines += [line.getvalue()[:-2]] + [""] * (rng.random() < 0.05)
    encoding = pick("utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252")
    options = {"sep": sep, "decimal": decimal, "header": header, "skip_rows": len(titles), "encoding": encoding}
    return (end.join(lines) + pick(end, "")).encode(encoding), options, X


def damaged(data, rng):
    for _ in range(rng.integers(1, 4)):
        place = rng.integers(len(data) + 1)
        data = data[:place] + NOISE[rng.integers(len(NOISE))] * rng.integers(3) + data[place + rng.integers(3) :]
    return data[: rng.integers(len(data) + 1)] if rng.random() < 0.2 else data


def outcome(read, data, **options):
    """The values, or None for an error that the reader raised on purpose."""
    try:
        return read(data, **options).read()
    except ValueError as error:
        assert error.__cause__ is None, data[:300]
        assert "a.csv" in str(error)
        assert len(str(error)) < 800
    return None


def fuzz(seeds, read, monkeypatch):
    n_refused = 0
    for seed in seeds:
        rng = np.random.default_rng(seed)
        data, options, X = random_table(rng)
        monkeypatch.setattr("bigpca.io.formats.text.chunks.CHUNK_BYTES", 9 + len(data) // int(rng.integers(1, 6)))
        np.testing.assert_array_equal(read(data, **options).read(), X, f"seed {seed}", strict=True)
        if (guessed := outcome(read, data)) is not None:
            np.testing.assert_array_equal(guessed, X, f"seed {seed}", strict=True)
        n_refused += guessed is None
        outcome(read, damaged(data, rng))
        if (found := outcome(read, damaged(data, rng), **options)) is not None and found.shape == X.shape:
            assert np.sum((found != X) & ~np.isnan(X)) <= 6 * X.shape[1], f"seed {seed}"  # damage stays in its rows
    assert n_refused < 0.15 * len(seeds)


@pytest.mark.parametrize(
    "seeds", [range(60), pytest.param(range(60, 500), marks=pytest.mark.slow)], ids=["quick", "long"]
)
def test_fuzz(seeds, read, monkeypatch):
    read("a,b\n1,2\n")  # imports
    faulthandler.dump_traceback_later(SECONDS * (1 + len(seeds) // 200), exit=True)
    tracemalloc.start()
    try:
        fuzz(seeds, read, monkeypatch)
        assert tracemalloc.get_traced_memory()[1] < BYTES
    finally:
        tracemalloc.stop()
        faulthandler.cancel_dump_traceback_later()
