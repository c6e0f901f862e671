"""The script that writes the benchmarks page."""

import pytest

pytest.importorskip("matplotlib")

from benchmarks import page


def results(ratio, target, size="full", failed=False, kernel="avx512-vnni"):
    side = {"side": "bigpca", "seconds": 0.5, "rounds": 5, "error": 1e-7, "peak_MB": 3.0, "ratio": None, "target": None}
    rival = side | {"side": "peer", "seconds": 0.5 * ratio, "rounds": 2, "ratio": ratio, "target": target}
    info = {"sides": [side, rival], "failed": failed, "work": {"bytes": 1e9, "multiply_adds": 1e9, "lanes": "float32"}}
    limits = {"bytes": 1e10, "float32": 1e11, "float64": 5e10}
    return {
        "benchmarks": [{"name": "test_fit[a]", "fullname": "benchmarks/test_one.py::test_fit[a]", "extra_info": info}],
        "machine_info": {"cpu": {"brand_raw": "Abacus"}, "machine": "x86_64", "python_version": "3.11"},
        "run": {"size": size, "limits": limits, "cores": 2, "kernel": kernel, "blas": [], "versions": []},
    }


def test_only_the_section_that_ran_is_rewritten(tmp_path):
    before, after = "Prose.\n<!-- one -->", "<!-- /one -->\nMore.\n<!-- two -->\nKept.\n<!-- /two -->\n"
    (path := tmp_path / "page.md").write_text(f"{before}\nStale.\n{after}")
    page.update(path, results(3, 2))
    text = path.read_text()
    assert text.startswith(before) and text.endswith(after) and "Stale" not in text
    assert "| 20% read |" in text and "| 1.5 s (2) | 3.00x | 2x |" in text and "Abacus" in text


def test_a_lost_marker_loses_no_prose(tmp_path):
    (path := tmp_path / "page.md").write_text("<!-- one -->\nProse.\n")
    with pytest.raises(ValueError, match="/one"):
        page.update(path, results(3, 2))
    assert path.read_text() == "<!-- one -->\nProse.\n"


@pytest.mark.parametrize(
    ("arguments", "listed"),
    [
        ((3, 2), []),
        ((1.5, 2), ["Missed"]),
        ((1.5, 2, "quick"), []),
        ((0.9, None, "quick"), ["Slower"]),
        ((0.9, 0.85), []),
        ((0.8, 0.85), ["Missed"]),
        ((3, 2, "full", True), ["failed"]),
        ((1.5, 2, "full", False, "avx2"), []),
        ((0.9, 2, "full", False, "avx2"), ["Slower"]),
        ((0.8, 0.85, "full", False, "avx2"), ["Missed"]),
    ],
)
def test_shortfalls_are_listed(tmp_path, arguments, listed):
    page.update(path := tmp_path / "page.md", results(*arguments))
    assert [word for word in ("Missed", "Slower", "failed") if word in path.read_text()] == listed
