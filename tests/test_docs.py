"""The manual's examples run, its links lead somewhere, and its reference is complete."""

import doctest
import re
from pathlib import Path

import pytest

import bigpca
from bigpca.attributes import FittedAttributes
from tests.writers import need_io

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SELF_CONTAINED = ["README", "getting-started", "inputs", "accuracy", "scikit-learn", "file-format"]
SELF_CONTAINED += ["solvers", "missing-values", "statistics", "files", "grids", "theory"]
"""The other pages' examples need a cluster or a GPU."""


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("name", SELF_CONTAINED)
def test_examples_run(name, tmp_path, monkeypatch):
    (page,) = (page for page in PAGES if page.stem == name)
    assert examples(page)
    if name == "grids":
        pytest.importorskip("xarray")
    if name == "files":
        need_io()
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(examples(page)), page.name, "exec"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_reference_names_every_option_method_and_attribute():
    own = [name for name in vars(bigpca.PCA) | vars(FittedAttributes) if not name.startswith(("_", "set_"))]
    documented = re.findall(r"`(\w+)", (ROOT / "docs/api.md").read_text("utf-8"))
    assert not {*bigpca.__all__, *bigpca.PCA().get_params(), *own} - set(documented)


def test_docstring_example():
    from bigpca import estimator

    failed, attempted = doctest.testmod(estimator)
    assert attempted
    assert not failed
