"""The `container` fixture, which runs a test on every kind of input and backend."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.clusters import client, shared_client  # noqa: F401

pytest.register_assert_rewrite("tests.reference")
pytest_plugins = ["tests.gpu.plugin"]
collect_ignore = [] if find_spec("click") else ["test_checkpoint.py", "test_cli.py", "test_shards.py"]

REGISTRY = [
    entry
    for path in sorted(Path(__file__).parent.glob("containers*.py"))
    for entry in import_module(f"tests.{path.stem}").CONTAINERS
]


@pytest.fixture
def jit_for_any_job(monkeypatch):
    """Small test data would otherwise only ever meet the portable kernel."""
    pytest.importorskip("llvmlite")
    monkeypatch.setattr("bigpca.kernels.choice.TINY_JOB", 0)


@pytest.fixture
def sparse_at_any_density(monkeypatch):
    monkeypatch.setattr("bigpca.kernels.choice.DENSE_FROM", 2)


@pytest.fixture
def sparse_jit(sparse_at_any_density, jit_for_any_job):
    """The generated sparse kernel, whatever the data."""


@pytest.fixture(params=[pytest.param(entry, id=entry.name, marks=entry.marks) for entry in REGISTRY])
def container(request, tmp_path):
    from tests.containers import Harness

    if request.param.options.get("backend", "").startswith("dask"):
        pytest.importorskip("dask")
    if request.param.fixture:
        request.getfixturevalue(request.param.fixture)
    return Harness(request.param, tmp_path)
