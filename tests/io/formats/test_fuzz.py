"""The fuzzer has a process of its own, so that its caps bind nothing else and a crash is only a failure."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("count", [300, pytest.param(10_000, marks=pytest.mark.slow)])
def test_npy_headers_and_sparse_indices(count, tmp_path):
    command = [sys.executable, "-m", "tests.io.formats.fuzz", str(count), tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
