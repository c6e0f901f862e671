"""What a report says, and the variance table of `bigpca fit`."""

import re
from html import unescape
from pathlib import Path

import numpy as np
import pytest

import bigpca
from bigpca.core import variance_cut
from tests.figures import clusters, pyplot, svd  # noqa: F401

pytest.importorskip("click")
pd = pytest.importorskip("pandas")
from tests.commands import fails, in_new_process, succeeds  # noqa: E402

pytestmark = pytest.mark.usefixtures("pyplot")
X, CLASSES = clusters(n_features=4)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    pytest.importorskip("duckdb")
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(X, columns=[*"abcd"]).assign(name=[f"n{row}" for row in range(300)], grade=CLASSES)
    frame.assign(secret="hush").to_csv("rows.csv", index=False)
    frame.assign(b=frame.b.where(frame.index % 100 > 0)).to_csv("gaps.csv", index=False)
    np.save("rows.npy", X)


@pytest.fixture
def no_figures(monkeypatch):
    """They take most of the time."""
    monkeypatch.setattr("bigpca.plot.page.figures._svg", lambda *arguments: "<svg></svg>")


def report(*arguments):
    succeeds("report", *arguments)
    return Path("report.html").read_text("utf-8")


def table(page, name):
    rows = re.search(f'<table id="{name}">(.*?)</table>', page, re.DOTALL)[1].split("<tr")[2:]
    return [re.findall("<td.*?>(.*?)</td>", row) for row in rows]


def facts(page):
    return {name: unescape(text) for name, text in re.findall("<dt>(.*?)</dt><dd>(.*?)</dd>", page)}


def test_account_variances_and_outliers():
    page = report("gaps.csv", "--missing", "drop", "--color", "grade")
    assert facts(page) == {
        "Rows": "297 used, of 300",
        "Columns used": "4 (a, b, c, d)",
        "Columns set aside": "2 (name, grade)",
        "Gaps": "3 rows dropped",
        "Preparation": "centred, not scaled",
    }
    kept = np.flatnonzero(np.arange(300) % 100)
    scores, _, variances = svd(X[kept])
    cut = int((variances.cumsum() <= 0.8 * variances.sum()).sum()) + 1
    np.testing.assert_allclose([float(row[1]) for row in table(page, "variances")], variances, rtol=1e-4)
    assert [row[0] for row in table(page, "variances") if row[-1] == "cut"] == [f"pca{cut - 1}"]
    distances = {"t2": (scores**2 / variances)[:, :cut].sum(axis=1), "error": (scores[:, cut:] ** 2).sum(axis=1)}
    for column, (name, distance) in enumerate(distances.items(), 1):
        rows, worst = table(page, name), np.argsort(-distance)[:10]
        assert [[row[0], *row[3:]] for row in rows] == [[f"{row}", f"{row % 3}", f"n{row}"] for row in kept[worst]]
        np.testing.assert_allclose([float(row[column]) for row in rows], distance[worst], rtol=1e-3)
    assert page == report("gaps.csv", "--missing", "drop", "--color", "grade", "-j", 1)


@pytest.mark.usefixtures("no_figures")
def test_only_wanted_labels_reach_the_page(tmp_path):
    assert "hush" in report("rows.csv")
    for options in (["--exclude", "sec*"], ["--exclude", "grade:secret"], ["--labels", "name"], ["--labels", ""]):
        page = report(tmp_path / "rows.csv", *options)
        assert "hush" not in page
        assert str(tmp_path) not in page


@pytest.mark.usefixtures("no_figures")
def test_warnings():
    np.save("units.npy", X * [1, 1, 1000, 1])
    np.save("flat.npy", np.random.default_rng(0).random((60, 20)))
    assert 'class="warning"' not in report("rows.npy") + report("units.npy", "--scale")
    assert re.search(r"One column, column 2, holds 100.0% .* --scale", report("units.npy"))
    assert re.search(r"too little for the 2-D and 3-D pictures .* --tsne", succeeds("report", "flat.npy"))
    page = report("flat.npy", "--tsne")
    assert "See the t-SNE picture" in page
    assert 'id="tsne"' in page


@pytest.mark.usefixtures("no_figures")
def test_saved_model_and_gaps_filled():
    assert facts(report("gaps.csv", "--missing", "mean"))["Gaps"] == "3 values filled with their column's mean"
    succeeds("fit", "gaps.csv", "--columns", "d,a,b", "--missing", "drop", "--scale", "--whiten", "-o", "model.npz")
    found = facts(report("rows.csv", "--model", "model.npz"))
    assert (found["Rows"], found["Columns used"], found["Preparation"]) == ("300", "3 (d, a, b)", "centred, scaled")
    assert "297 rows" in found["Model"]
    assert "brings its own scale" in fails("report", "rows.csv", "--model", "model.npz", "--scale")


@pytest.mark.usefixtures("no_figures")
def test_two_passes_or_one_with_a_fit():
    da, reads = pytest.importorskip("dask.array"), []
    lazy = da.from_array(X, (100, 4)).map_blocks(lambda block: reads.append(len(block)) or block, meta=X[:0])
    bigpca.plot.report(lazy, "report.html", CLASSES)
    assert sum(reads) == 2 * len(X)
    bigpca.plot.report(lazy, "report.html", CLASSES, pca=bigpca.PCA().fit(X))
    assert sum(reads) == 3 * len(X)


@pytest.mark.parametrize(
    "rows",
    [X[:, :1], X[:2, :2], np.ones((5, 3)), np.outer(X[:, 0], [1, 2, 0]), X.reshape(-1, 3, 4), X.reshape(6, 200)],
    ids=["one column", "two rows", "constant", "rank one", "grid", "wide"],
)
def test_odd_shapes(rows):
    np.save("odd.npy", rows)
    page, variances = report("odd.npy"), svd(rows.reshape(len(rows), -1))[2]
    assert float(table(page, "variances")[0][1]) == pytest.approx(variances[0], rel=1e-4)
    assert not re.search(r"\b(nan|NaN|inf)\b", re.sub('base64,[^"]*', "", page))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("rows.csv --color grad", "Did you mean 'grade'"),
        ("rows.csv --labels nmae", "Did you mean 'name'"),
        ("rows.npy --color grade", "no column 'grade'"),
        ("gaps.csv", "missing value"),
        ("rows.npy -o rows.npy", "also an input"),
        ("rows.npy -o rows.csv", "an .html file"),
        ("rows.npy -o nowhere/report.html", "no folder"),
    ],
)
def test_mistakes_write_nothing(arguments, message, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in fails("report", *arguments.split())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_no_scikit_learn_without_tsne():
    result = in_new_process("report", "rows.npy", python=("-X", "importtime"))
    assert result.returncode == 0
    assert not re.search(r"\| +(sklearn|matplotlib.pyplot)$", result.stderr, re.MULTILINE)


def test_variance_table_of_fit_shows_a_late_cut():
    np.save("flat.npy", rows := np.random.default_rng(0).random((200, 60)))
    variances = svd(rows)[2]
    cut = int((variances.cumsum() <= 0.8 * variances.sum()).sum()) + 1
    text = succeeds("fit", "flat.npy")
    lines = [line for line in text.splitlines() if line.startswith("pca")]
    shown = [*range(10), cut - 1, 59]
    assert [line.split()[0] for line in lines] == [f"pca{index}" for index in shown]
    assert [line.count("#") for line in lines] == np.rint(24 * variances[shown] / variances[0]).tolist()
    assert [line for line in lines if line.endswith("<- cut")] == [lines[-2]]
    assert f"80% cut: {cut} axes hold" in text
    assert succeeds("fit", "flat.npy", "-k", 3).endswith("short of 80%\n")


def test_cut_is_strict():
    assert [variance_cut.cut([0.5, 0.25, 0.125], share) for share in (0.4, 0.5, 0.75, 0.875)] == [1, 2, 3, None]
