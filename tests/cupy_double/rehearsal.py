"""A pytest plugin that installs the double for a whole run, so that the GPU's benchmarks can be rehearsed."""

import pytest

from tests import cupy_double


def pytest_configure():
    cupy_double.install(pytest.MonkeyPatch())
