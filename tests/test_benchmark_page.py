"""The script that writes the benchmarks page."""

import json
import shutil
from pathlib import Path

import pytest

from benchmarks import page
from benchmarks.__main__ import read
from benchmarks.headlines import HEADLINES
from benchmarks.results import check_alike

ROOT = Path(__file__).parents[1]


def record(ratio, target, failed=False, section="one", name="fit[a]", rival="peer", **more):
    side = {"side": "bigpca", "seconds": 0.5, "rounds": 5, "error": 1e-7, "peak_MB": 3.0, "ratio": None, "target": None}
    other = side | {"side": rival, "seconds": 0.5 * ratio, "rounds": 2, "ratio": ratio, "target": target}
    work = {"bytes": 1e9, "multiply_adds": 1e9, "lanes": "float32"}
    info = {"sides": [side, other], "failed": failed, "work": work, **more}
    return {"name": f"test_{name}", "fullname": f"benchmarks/test_{section}.py::test_{name}", "extra_info": info}


def run(*records, time="1", **changes):
    limits = {"bytes": 1e10, "float32": 1e11, "float64": 5e10}
    facts = {"size": "full", "code": "a", "cores": 2, "kernel": "avx512-vnni", "blas": [], "versions": []}
    return {
        "benchmarks": records,
        "datetime": time,
        "commit_info": {"id": "0123456789"},
        "machine_info": {"cpu": {"brand_raw": "Abacus"}, "machine": "x86_64", "python_version": "3.11"},
        "run": facts | {"limits": limits} | changes,
    }


def test_only_the_results_are_rewritten(tmp_path):
    before, after = "Prose.\n<!-- results -->", "<!-- /results -->\nMore.\n"
    (path := tmp_path / "page.md").write_text(f"{before}\nStale.\n{after}")
    page.update(path, [run(record(3, 2))])
    text = path.read_text()
    assert text.startswith(before) and text.endswith(after) and "Stale" not in text
    assert "| `test_one.py` | 1 | 3.00x |" in text and "Abacus" in text
    assert "no results for `test_backends.py`" in text


def test_full_tables_have_every_side():
    text = page.full_tables([run(record(3, 2))])
    assert "| 20% read |" in text and "| peer | 1.5 s (2) | 3.00x | 2x |" in text


def test_a_lost_marker_loses_no_prose(tmp_path):
    (path := tmp_path / "page.md").write_text("<!-- results -->\nProse.\n")
    with pytest.raises(ValueError, match="/results"):
        page.update(path, [run(record(3, 2))])
    assert path.read_text() == "<!-- results -->\nProse.\n"


@pytest.mark.parametrize("where", [{}, {"section": "kernels", "name": "sparse_text"}], ids=["other", "headline"])
@pytest.mark.parametrize(
    ("arguments", "setting", "listed"),
    [
        ((3, 2), {}, []),
        ((1.5, 2), {}, ["missed"]),
        ((1.5, 2), {"size": "quick"}, []),
        ((0.9, None), {"size": "quick"}, ["slower"]),
        ((0.9, 0.85), {}, ["slower"]),
        ((0.8, 0.85), {}, ["missed"]),
        ((3, 2, True), {}, ["failed"]),
        ((1.5, 2), {"kernel": "avx2"}, []),
        ((0.9, 2), {"kernel": "avx2"}, ["slower"]),
        ((0.8, 0.85), {"kernel": "avx2"}, ["missed"]),
    ],
)
def test_shortfalls_are_shown_and_no_ratio_twice(arguments, setting, listed, where):
    text = page.summary([run(record(*arguments, **where), **setting)])
    assert [word for word in ("missed", "slower", "failed") if f"{word}**" in text] == listed
    assert text.count(f"{arguments[0]:.2f}x") == (0 if listed == ["failed"] and not where else 1)


@pytest.mark.parametrize(("value", "cell"), [(40.0, "| 40 (a) | 50 |"), (60.0, "| **60 missed** (a) | 50 |")])
def test_budgets(value, cell):
    assert cell in page.summary([run(record(3, 2, budgets={"ms": [value, 50]}))])


def test_the_newest_result_of_a_case_counts(tmp_path):
    runs = {"new": run(record(4, 2), time="2"), "old": run(record(0.5, 2), record(3, 2, name="fit[b]"))}
    for name, results in runs.items():
        (tmp_path / name).write_text(json.dumps(results))
    assert "| `test_one.py` | 2 | 3.00x to 4.00x |" in page.summary(read([tmp_path / name for name in runs]))


@pytest.mark.parametrize(
    ("change", "named"), [({"size": "quick"}, "size"), ({"cores": 4}, "machine"), ({"code": "b"}, "code")]
)
def test_unlike_runs_are_refused(change, named):
    check_alike([run(), run()])
    with pytest.raises(ValueError, match=named):
        check_alike([run(), run(**change)])


def test_the_page_stays_short_when_every_case_loses(tmp_path):
    names = [file.stem.removeprefix("test_") for file in ROOT.glob("benchmarks/test_*.py")]
    records = [record(0.5, 2, section=section, name=f"fit[{number}]") for section in names for number in range(20)]
    records += [record(0.5, 2, name=f"limit{number}", budgets={"ms": [2.0, 1]}) for number in range(8)]
    records += [
        record(0.5, 2, section=row.section, name=row.case, rival=row.rival or "peer") | {"fullname": f"{file}::{row}"}
        for row in HEADLINES
        for file in [f"benchmarks/test_{row.section}.py"]
    ]
    page.update(path := Path(shutil.copy(ROOT / "docs/benchmarks.md", tmp_path)), [run(*records)])
    text = path.read_text("utf-8")
    assert text.count("0.50x slower") >= len(records)
    assert text.count("\n") < 150
