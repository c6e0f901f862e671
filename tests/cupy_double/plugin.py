"""The `--gpu` option, and the fixtures that give a test CuPy or its double."""

import sys

import pytest

from bigpca._util.devices import require_cupy
from tests import cupy_double


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="Run the GPU tests alone, on a real GPU.")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: runs on a real GPU with --gpu, and on a double of CuPy without")
    if config.getoption("--gpu"):
        config.option.markexpr = "gpu"
        try:
            require_cupy()
        except (ImportError, RuntimeError) as error:
            raise pytest.UsageError(str(error)) from None


@pytest.fixture
def double(monkeypatch):
    """Installs the double, and gives its ledger."""
    return cupy_double.install(monkeypatch)


@pytest.fixture
def cupy(request):
    if request.config.getoption("--gpu"):
        return require_cupy()
    request.getfixturevalue("double")
    return sys.modules["cupy"]


@pytest.fixture
def real_cupy(request):
    if not request.config.getoption("--gpu"):
        pytest.skip("needs --gpu")
    return require_cupy()
