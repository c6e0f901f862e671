"""CSV as people save it gives the rows of a clean file, or an error that names the cause and the option."""

import csv
import gzip
import io
from contextlib import nullcontext

import numpy as np
import pytest

import bigpca
from bigpca.io.opening import open_source
from tests import writers
from tests.reference import assert_promises, assert_scores, gaussian

CLEAN = "site,température,depth,count\nZoë,1.5,-0.25,1200\nb,2.25,0.5,7\nc,-3,4.125,30\nd,4.5,10,41\n"
ROWS = [[1.5, -0.25, 1200], [2.25, 0.5, 7], [-3, 4.125, 30], [4.5, 10, 41]]
NAMES = ("température", "depth", "count")
SEMICOLONS = CLEAN.replace(",", ";")
HEADER, BODY = CLEAN.split("\n", 1)


def quoted(text, sep=","):
    return "".join(sep.join(f'"{cell}"' for cell in line.split(sep)) + "\n" for line in text.splitlines())


SAVED = {
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": "  " + CLEAN.replace(",", "    ").replace("\n", " \n "),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": quoted(CLEAN).replace(".", ","),
    "pipes and decimal commas": CLEAN.replace(",", "|").replace(".", ","),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "thousands": CLEAN.replace("1200", '"1,200"'),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1200", "1.200"),
    "title": "Survey, spring 2024\n\n" + CLEAN,
    "padded title": "Survey,,,\nby us,,,\n,,,\n" + CLEAN,
    "comments": "# made by a, b, c and d, today\n# again\n" + CLEAN,
    "many comments": "".join(f"# note {line}; see a | b\n#\n" for line in range(70)) + CLEAN,
    "title with another separator": "Survey; spring 2024\n" + CLEAN,
    "excel's hint": "sep=;\n" + SEMICOLONS,
    "blank rows": CLEAN.replace("\nb", "\n\n \n,,,\nb") + "\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "one trailing separator": CLEAN.replace("1200", "1200,,"),
    "padded": CLEAN.replace(",", " , "),
    "padded quotes": quoted(CLEAN).replace(",", ", "),
    "quoted": quoted(CLEAN),
    "inches": CLEAN.replace("\nb,", '\n5" b,'),
    "line break in a label": CLEAN.replace("\nb,", '\n"b,\n\n""x""",'),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN[:-1],
    "minus signs": CLEAN.replace("-", "\u2212"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "cp1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
}


@pytest.mark.parametrize("way", SAVED)
def test_saved_another_way(way, read):
    table = read(SAVED[way])
    np.testing.assert_array_equal(table.read(), ROWS)
    assert (table.schema.columns, table.schema.labels) == (NAMES, ("site",))
    assert next(table.labels(["site"]))["site"][0].as_py() == "Zoë"


@pytest.mark.parametrize("text", [BODY, BODY.replace(",", ";").replace(".", ","), "\ufeff" + BODY, "Title\n" + BODY])
def test_no_header(text, read):
    table = read(text)
    np.testing.assert_array_equal(table.read(), ROWS)
    assert table.schema.columns is None
    np.testing.assert_array_equal(read(text, columns=[3, "1"]).read(), np.array(ROWS)[:, [2, 0]])


@pytest.mark.parametrize(
    "options", [{}, {"delimiter": ","}, {"delimiter": ",", "header": "a,b,c"}, {"header": "a b c"}]
)
def test_numpy_savetxt(options, read):
    np.savetxt(text := io.StringIO(), ROWS, **options)
    table = read(text.getvalue(), "a.txt")
    np.testing.assert_array_equal(table.read(), ROWS)
    assert table.schema.columns == (tuple("abc") if "header" in options else None)


@pytest.mark.parametrize("header", [",a,b", '"","a","b"', "Unnamed: 0,a,b", "a,b", ",0,1"])
def test_row_names_are_labels(header, read):
    table = read(header + "\n1,0.5,7\n2,1.5,-3\n3,9,2\n")
    np.testing.assert_array_equal(table.read(), [[0.5, 7], [1.5, -3], [9, 2]])
    assert len(table.schema.labels) == 1


def test_dates_and_text_are_labels(read):
    table = read(
        "day,stamp,eu,code,x\n" + "".join(f"2024-01-0{i},1/{i}/24 10:00,0{i}.02.2024,A{i},{i}\n" for i in range(1, 6))
    )
    assert table.schema.labels == ("day", "stamp", "eu", "code")


@pytest.mark.parametrize(("sep", "mark"), [",.", ";,", "\t.", "\t,", " ."])
def test_long_lines(sep, mark, read):
    X = np.random.default_rng(0).standard_normal((3, 600))
    rows = [writers.column_names(X), *X.tolist()]
    text = "".join(sep.join(str(cell).replace(".", mark) for cell in row) + "\n" for row in rows)
    np.testing.assert_array_equal(read(text).read(), X)


def test_a_space_as_sep_stands_for_tabs_too(read):
    text = CLEAN.replace(",", "\t").replace("\t0.5", "\t\t0.5").replace("\t30", "  \t30\t").replace("\nd", '\n\t"d e"')
    np.testing.assert_array_equal(read(text, sep=" ").read(), ROWS)


@pytest.mark.parametrize("label", ["#1", "#ff0000", "# 1"])
def test_rows_that_start_like_comments(label, read):
    np.testing.assert_array_equal(read(CLEAN.replace("\n", "\n" + label, 4)).read(), ROWS)


def test_one_column(read):
    np.testing.assert_array_equal(read("x\n1.5\n\n2\n").read(), [[1.5], [2]])
    np.testing.assert_array_equal(read("1.5\n2\n").read(), [[1.5], [2]])


@pytest.mark.parametrize("word", ["", "NA", "n/a", "NaN", "null", "#N/A", " None ", "?", "-", "***", "-999"])
def test_missing_words(word, read):
    table = read(CLEAN.replace("4.125", word), na_values=["***", -999] if word in ("***", "-999") else None)
    np.testing.assert_array_equal(table.read()[:, 1], [-0.25, 0.5, np.nan, 10])


REFUSED = {
    "stray word": (CLEAN.replace("4.125", "oops"), r"'oops' in .*a\.csv, row 2, column 'depth'.*--na-values", None),
    "mostly one word": ("x,y\n1,nd\n2,nd\n3,nd\n4,0.5\n", "'nd' in .* row 0, column 'y'", {"na_values": "nd"}),
    "percentages": ("x,y\n1,5%\n2,6%\n3,7%\n", "'5%' in .* column 'y'.*--exclude", {"exclude": "y"}),
    "comma or thousands": ("x;y\n1,234;5\n2,500;6\n", "'1,234'.*--decimal", {"decimal": ","}),
    "point or thousands": ("x;y\n1.234;5\n2.500;6\n", r"'1\.234'.*--decimal", {"decimal": "."}),
    "mixed marks": ("x;y\n1,5;5\n2,5;6\n3.5;7\n", r"'3\.5' in .* row 2", None),
    "spaces and tabs": ('x y\tz\n1.5  2\t"a b"\n\t3 4 \t"c"\n5\t\t6 d\t\n', "--sep", {"sep": " "}),
    "a label and a decimal comma": ("a 2,5\nb 4,25\n", "decimal marks or separators", {"decimal": ","}),
    "units after decimal commas": ("x;y\n1,5 kg;2,5 kg\n3,5 kg;4,5 kg\n", "',' as its separator.*--sep", None),
    "years as names": (
        "id,2019,2020,2021\na,1.5,0.5,2.5\nb,3.5,4.5,0.5\n",
        "names or data.*--header",
        {"header": True},
    ),
    "totals": (CLEAN + "Total,5.25,14.375,1278\n", "'Total'.*--skip-footer", {"skip_footer": 1}),
    "footnote": (CLEAN + "\nSource: us\n\n", "Line 7 .* 1 field.*skip_footer", {"skip_footer": 1}),
    "short row": (CLEAN.replace(",7\n", "\n"), "Line 3 .* has 3 field", None),
    "long row": (CLEAN.replace(",7\n", ",7,8\n"), "Line 3 .* has 5 field", None),
    "open quote": (CLEAN.replace("\nd,", '\n"d,'), "Line 5 .* quote", None),
    "title or gaps": ("x,,,\n" + BODY, "Line 1 .* title or a row.*skip_rows=0 .* or 1", {"skip_rows": 1}),
    "codes for missing": (
        "x,y\n" + "".join(f"1,{cell}\n" for cell in ["nd", "<LOD", "trace", "nd", "nd", 0.5, 1.5, 2.5]),
        "'nd' in .* row 0, column 'y'.*--na-values",
        None,
    ),
    "twins": ("x,x\n1,2\n3,4\n", "2 columns named 'x'", None),
    "only a header": (HEADER, "no rows", None),
    "empty": ("", "no rows", None),
}


@pytest.mark.parametrize("way", REFUSED)
def test_refusal_names_a_remedy_that_works(way, read):
    text, message, remedy = REFUSED[way]
    with pytest.raises(ValueError, match=message):
        read(text).read()
    if remedy:
        assert len(read(text, **remedy).read()) in (2, 3, 4)


def test_late_surprises(read, monkeypatch):
    """None of these is in the lines that detection sees."""
    monkeypatch.setattr("bigpca.io.formats.text.chunks.CHUNK_BYTES", 2**16)
    start = "name,n,late,never\n" + "".join(f"s{row},{row},,\n" for row in range(20_000))
    table = read((start + '"é,\nx",1.5,2,\n').encode("cp1252"))
    assert (table.schema.columns, table.schema.labels) == (("n", "late"), ("name", "never"))
    np.testing.assert_array_equal(table.read()[-2:], [[19_999, np.nan], [1.5, 2]])
    with pytest.raises(ValueError, match=r"not UTF-8.*--encoding"):
        list(table.labels(["name"]))
    with pytest.raises(ValueError, match=r"'x1' in .* row 20000, column 'n'"):
        read(start + "s,x1,,\n").read()


def test_a_late_comma_is_not_guessed_at(read):
    text = "x;y\n" + "1;2\n" * 50_000 + "1,234;2\n"
    with pytest.raises(ValueError, match=r"'1,234' in .*--decimal"):
        read(text).read()
    assert read(text, decimal=",").read()[-1, 0] == 1.234


@pytest.mark.parametrize(("cell", "as_point", "as_comma"), [("1.234", 1.234, 1234), ("-12.000", -12, -12_000)])
def test_a_late_point_is_not_guessed_at(cell, as_point, as_comma, read):
    text = "x;y\n" + "1;2\n" * 50_000 + f"3;{cell}\n"
    with pytest.raises(ValueError, match=rf"'{cell}' in .* row 50000, column 'y'.*--decimal"):
        read(text).read()
    assert read(text, decimal=".").read()[-1, 1] == read(text + "0.5;1\n").read()[-2, 1] == as_point
    assert read(text, decimal=",").read()[-1, 1] == as_comma
    assert read(text.replace(";", ",")).read()[-1, 1] == as_point


@pytest.mark.parametrize("first", ["x,,,", "x,NA,,", "x,NA,,5"])
def test_a_first_row_of_gaps_is_not_lost(first, read):
    text = first + "\n" + BODY
    with pytest.raises(ValueError, match="title or a row") if first[-1] == "," else nullcontext():
        assert len(read(text).read()) == 5
    np.testing.assert_array_equal(read(text, skip_rows=0).read()[:, :2], [[np.nan] * 2, *np.array(ROWS)[:, :2]])


@pytest.mark.parametrize("word", ["pending", "w{}"])
@pytest.mark.parametrize("other", ["1", " 1 ", "-"], ids=["plain", "padded", "with a dash"])
def test_numbers_below_many_words_are_not_set_aside(word, other, read):
    rows = [f"{row},{word.format(row) if row < 12_000 else row / 8},1\n" for row in range(40_000)]
    text = "x,y,z\n" + "".join(rows) + f"0,0,{other}\n"
    with pytest.raises(ValueError, match=rf"'y' .* '{word.format(0)}'.* '1500.0' in row 12000.*--na-values.*--exclude"):
        read(text).read()
    assert read(text, exclude="y").read().shape == (40_001, 2)
    if word == "pending":
        np.testing.assert_array_equal(read(text, na_values=word).read()[11_999:12_001, 1], [np.nan, 1500])


def test_text_with_some_numbers_is_a_label(read, monkeypatch):
    monkeypatch.setattr("bigpca.io.formats.text.chunks.CHUNK_BYTES", 2**14)
    notes = {row: f"note {row}" for row in range(30)} | {15_000: 2019}
    rows = (f"x^{row},{row if row % 7 == 0 else f'film {row}'},{notes.get(row, '')},{row}\n" for row in range(20_000))
    table = read("term,title,note,x\n" + "".join(rows))
    assert table.schema.labels == ("term", "title", "note")
    np.testing.assert_array_equal(table.read()[:, 0], range(20_000))


@pytest.fixture
def stream(tmp_path, monkeypatch):
    writers.need_io()
    monkeypatch.setattr("bigpca.io.formats.text.chunks.CHUNK_BYTES", 2**12)
    monkeypatch.setattr("bigpca.io.formats.opening.STREAMED_FROM", 0)

    def source_of(*texts):
        paths = [tmp_path / f"{number}.csv.gz" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else gzip.compress(text.encode()))
        return open_source(paths, counted=False)

    return source_of


def as_text(X):
    rows = [writers.column_names(X), *X.tolist()]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def test_a_stream_is_not_counted(stream):
    X = gaussian(1000)
    source = stream(as_text(X).replace("\n", "\n" * 10_000, 30))
    assert source.n_rows is None
    fits = [bigpca.PCA(n_jobs=n_jobs).fit(source) for n_jobs in (1, 3)]
    assert_scores(fits[0].transform(source), fits[0], assert_promises(fits[0], X))
    np.testing.assert_array_equal(fits[0].components_, fits[1].components_)


@pytest.mark.parametrize(
    "options", [{}, {"memory_limit": "80MB"}, {"svd_solver": "full"}, {"svd_solver": "krylov"}, {"sample_weight": 1}]
)
def test_a_fit_counts_rows_only_if_it_must(options, stream, monkeypatch):
    (path,) = stream(as_text(X := gaussian(1000))).paths
    if not options:
        monkeypatch.delattr("bigpca.io.formats.csv.TextTable")
        assert_promises(bigpca.PCA(2).fit(bigpca.summarize(path)), X)
    settings = dict(options)
    weights = settings.pop("sample_weight", None)
    assert_promises(bigpca.PCA(2, **settings).fit(path, sample_weight=weights), X)


def test_a_stream_gives_labels(stream):
    source = stream("name,x\n" + "".join(f"s{row},{row}\n" for row in range(5000)))
    apart = [name for batch in source.labels(["name"]) for name in batch["name"].to_pylist()]
    beside = [batch["name"].to_pylist() for part in source.partitions(9999) for batch in part.table.labels(["name"])]
    assert apart == [name for names in beside for name in names] == [f"s{row}" for row in range(5000)]


def test_a_wide_file_and_several_files_are_counted(stream):
    X = np.random.default_rng(0).standard_normal((5, 300))
    np.testing.assert_array_equal(stream(as_text(X)).table.read(), X)
    np.testing.assert_array_equal(stream(as_text(X[:2, :3]), as_text(X[2:, :3])).table.read(), X[:, :3])


def test_chunks_of_blank_rows(read, monkeypatch):
    monkeypatch.setattr("bigpca.io.formats.text.chunks.CHUNK_BYTES", 8)
    np.testing.assert_array_equal(read("x,y\n1,2\n3,4\n" + "\n" * 16 + "5,6\n7,8\n").read().ravel(), range(1, 9))


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("1,2,3,4,5,oops\n", r"'oops' in .*0\.csv\.gz, row 1000,"),
        ("1,2,3,4,5,\n", r"missing value .*0\.csv\.gz, row 1000,"),
        ("1,2,3\n", r"Line 1002 of .*0\.csv\.gz has 3 field"),
        (None, r"0\.csv\.gz, which may be truncated"),
    ],
)
def test_a_stream_finds_late_faults(last, message, stream):
    text = as_text(gaussian(1000))
    source = stream(text + last if last else gzip.compress((text + text.partition("\n")[2] * 3).encode())[:-99])
    with pytest.raises(ValueError, match=message):
        bigpca.PCA().fit(source)


def test_a_number_for_missing_in_any_spelling(read):
    np.testing.assert_array_equal(read("x,y\n-999.00,1\n2, -999\n", na_values=-999).read(), [[np.nan, 1], [2, np.nan]])


def test_zstandard(read):
    import pyarrow as pa

    packed = pa.compress(CLEAN.encode(), "zstd", asbytes=True)
    np.testing.assert_array_equal(read(packed, "a.csv.zst").read(), ROWS)
    with pytest.raises(ValueError, match="truncated"):
        read(packed[:-5], "a.csv.zst")


@pytest.mark.parametrize("seed", range(40))
def test_random_dialects_round_trip(seed, read, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr("bigpca.io.formats.text.chunks.CHUNK_BYTES", int(rng.integers(20, 2000)))
    X = rng.standard_normal((rng.integers(3, 60), rng.integers(1, 6))) * 10.0 ** rng.integers(-8, 8)
    labels = ["x" + "".join(rng.choice(list('ab ,;"\né'), 4)) + "y" for _ in X]
    sep, place = str(rng.choice(list(",;\t|"))), rng.integers(X.shape[1] + 1)
    mark, quoting = "," if rng.random() < 0.4 else ".", rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text := io.StringIO(), delimiter=sep, quoting=int(quoting), lineterminator="\r\n"[seed % 2 :])
    for label, cells in [("label", writers.column_names(X)), *zip(labels, X.tolist(), strict=True)]:
        cells = [str(cell).replace(".", mark) for cell in cells]
        writer.writerows([[*cells[:place], label, *cells[place:]]] + [[]] * (rng.random() < 0.1))
    table = read(text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
    np.testing.assert_array_equal(table.read(), X)
    assert [label for batch in table.labels(["label"]) for label in batch["label"].to_pylist()] == labels


def test_row_names_in_two_levels(tmp_path):
    writers.need_io()
    (path := tmp_path / "rows.csv").write_text(",,a,b\n0,0,1.5,2\n0,1,2.5,7\n1,0,4.5,3\n")
    assert open_source(path).schema.columns == ("a", "b")


def test_fortran_exponents_are_not_taken_for_text(tmp_path):
    writers.need_io()
    (path := tmp_path / "rows.csv").write_text("a,b\n1.5D+00,2\n2.5D-01,7\n4.5D+00,3\n")
    with pytest.raises(ValueError, match=r"Found '1\.5D\+00'"):
        bigpca.PCA().fit(path)


def test_one_column_with_decimal_commas_is_ambiguous(tmp_path):
    (path := tmp_path / "one.csv").write_text("x\n1,5\n2,25\n4,75\n")
    with pytest.raises(ValueError, match="could be decimal marks or separators"):
        bigpca.summarize(path)
    np.testing.assert_allclose(bigpca.summarize(bigpca.scan(path, sep=";")).mean, [8.5 / 3])
    np.testing.assert_allclose(bigpca.summarize(bigpca.scan(path, sep=",")).mean, [7 / 3, 35])


@pytest.mark.parametrize("name", ["b", "é"])
@pytest.mark.parametrize("sep", ["\x01", "\x1e", "\x1f"])
def test_control_characters_are_text(sep, name, read):
    table = read(f"a{sep}{name}\n" + "".join(f"{row}.5{sep}{row % 7}\n" for row in range(99)), sep=sep)
    assert table.schema.columns == ("a", name)
    assert table.read().tolist() == [[row + 0.5, row % 7] for row in range(99)]
