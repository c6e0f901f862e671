"""Sides that run in other processes."""

import time
from collections.abc import Callable
from textwrap import dedent
from typing import Any

from benchmarks import machine
from benchmarks.harness import Measured
from tests.clusters import active
from tests.processes import PEAK_MB, output_of

COMMAND_LINE = """
    from bigpca.cli import main
    main(sys.argv[1:], standalone_mode=False)
"""


def script(code: str, *arguments: object) -> Callable[[], Measured]:
    """Timed from start to exit, unless the code sets `seconds`. Its peak is that of the whole process."""
    program = f"import sys\nseconds = 0\n{dedent(code)}\nprint(seconds, {PEAK_MB})"

    def call() -> Measured:
        started = time.perf_counter()
        seconds, peak = map(float, output_of(program, *arguments, timeout=3600).split()[-2:])
        return Measured(seconds or time.perf_counter() - started, peak)

    return call


def on_cluster(client: Any, work: Callable[[], Any]) -> Callable[[], Measured]:
    """Its peak is the sum of those of the worker processes, whole."""

    def call() -> Measured:
        with active(client):
            started = time.perf_counter()
            answer = work()
            seconds = time.perf_counter() - started
        return Measured(seconds, sum(client.run(machine.peak_MB).values()), answer)

    return call


def command(*arguments: object) -> Callable[[], Measured]:
    """`bigpca ARGUMENTS`."""
    return script(COMMAND_LINE, *arguments)
