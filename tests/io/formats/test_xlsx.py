"""A sheet gives what the same table gives as CSV."""

import csv
import datetime
import io
import zipfile

import numpy as np
import pytest

import bigpca
from bigpca.io.opening import open_source
from tests.reference import assert_promises, gaussian

openpyxl = pytest.importorskip("openpyxl")

HEADER = ["site", "day", "x", "y"]
ROWS = [[f'Zoë, "{row}"', datetime.date(2024, 1, row + 1), 1.234 * (row + 1), row**2] for row in range(4)]


@pytest.fixture
def save(tmp_path):
    def path_of(**sheets):
        book = openpyxl.Workbook()  # its first sheet stays empty
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(path := tmp_path / "a.xlsx")
        return path

    return path_of


def outcome(path, **options):
    try:
        table = open_source(bigpca.scan(path, **options)).table
        return table.read().round(12).astype(str).tolist(), table.schema.columns, table.schema.labels
    except ValueError as error:
        return str(error).replace(str(path), "FILE")


def test_a_fit(save):
    X = gaussian(50)
    assert_promises(bigpca.PCA().fit(save(data=X.tolist())), X)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([HEADER, *ROWS], {}, None),
        (ROWS, {}, None),
        ([["Survey, 2024"], [], HEADER, *ROWS[:2], [], *ROWS[2:]], {}, None),
        ([HEADER, *ROWS, ["e", None, None, "n/a"]], {}, None),
        ([HEADER, *ROWS, ["e", None, "#DIV/0!", 1]], {}, "'#DIV/0!' in FILE, row 4"),
        ([HEADER, *ROWS, ["Total", None, 12.34, 14]], {}, "skip_footer=1"),
        ([HEADER, *ROWS, ["Total", None, 12.34, 14]], {"skip_footer": 1}, None),
        ([HEADER, [None, None, "mm", "kg"], *ROWS], {}, "Line 2 of FILE has words"),
        ([["country", "day", 2019, 2020], *ROWS], {}, "names or data"),
        ([["country", "day", 2019, 2020], *ROWS], {"header": True}, None),
    ],
)
def test_the_rules_of_csv(rows, options, message, save, tmp_path):
    csv.writer(text := io.StringIO()).writerows(row + [None] * (4 - len(row)) for row in rows)
    (path := tmp_path / "a.csv").write_bytes(text.getvalue().encode())
    found = outcome(save(data=rows), **options)
    assert found == outcome(path, **options)
    assert message in found if message else found[0][1] == ["2.468", "1.0"]


def test_a_table_away_from_the_corner_keeps_its_labels(save):
    table = open_source(save(data=[[], [], *([None, None, *row] for row in [HEADER, *ROWS])])).table
    assert (table.schema.columns, table.schema.labels) == (("x", "y"), ("site", "day"))
    assert next(table.labels(["site", "day"])).to_pylist()[0] == {"site": 'Zoë, "0"', "day": "2024-01-01"}


def test_text_with_a_decimal_comma_leaves_numbers_as_they_are(save):
    path = save(data=[["x", "y"], [1.234, "1,5"], [2.345, "2,25"], [3.456, "3,5"]])
    assert "--decimal" in outcome(path)
    np.testing.assert_array_equal(open_source(bigpca.scan(path, decimal=",")).table.read()[0], [1.234, 1.5])


def test_dataset_chooses_the_sheet(save):
    path = save(first=[HEADER, *ROWS], second=[["a"], [0], [7]])
    assert "several sheets: first, second. Choose one with dataset" in outcome(path)
    assert "no sheet 'third'" in outcome(path, dataset="third")
    assert outcome(path, dataset="second")[:2] == ([["0.0"], ["7.0"]], ("a",))


def test_a_sheet_of_notes_is_passed_over(save):
    assert outcome(save(notes=[["Measured in spring"]], data=[HEADER, *ROWS]))[1] == ("x", "y")


def test_formulas_without_results(save):
    assert "Cell B2 of FILE has a formula" in outcome(save(data=[["x", "y"], [1, "=A2*2"], [2, "=A3*2"]]))


def test_options_for_text_are_refused(save):
    assert "sep" in outcome(save(data=[HEADER, *ROWS]), sep=";")


def test_a_wrong_size_and_a_cut_file(save, tmp_path):
    with zipfile.ZipFile(path := save(data=[HEADER, *ROWS])) as old, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new:
        assert b"A1:D5" in old.read("xl/worksheets/sheet2.xml")
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"A1:D5", b"A1:C2"))
    assert outcome(tmp_path / "b.xlsx") == outcome(path)
    path.write_bytes(path.read_bytes()[:-99])
    assert "truncated" in outcome(path)


def test_a_stray_cell_in_the_far_corner(save):
    book = openpyxl.load_workbook(path := save(data=[HEADER, *ROWS]))
    book["data"]["XFD20000"] = 1
    book.save(path)
    assert "takes over 256 MiB" in outcome(path)
