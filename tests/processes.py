"""Fresh Python processes, for what cannot be seen from inside the test's own."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from textwrap import dedent

import pytest

PEAK_MB = "int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) * 1024 / 1e6"
"""An expression for the largest resident set so far, mapped pages included. `ru_maxrss` would inherit the parent's."""

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc or sends POSIX signals")


@contextmanager
def started(code: str, *arguments: object) -> Iterator[subprocess.Popen]:
    command = [sys.executable, "-u", "-c", dedent(code), *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stdin=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def output_of(code: str, *arguments: object, timeout: float = 300) -> str:
    with started(code, *arguments) as process:
        output = process.communicate(timeout=timeout)[0]
    assert process.returncode == 0
    return output.strip()
