"""The `--size` option, the `race` fixture and the closing table."""

import pytest

from benchmarks.harness import SIZES, Race, blas

RECORDS = pytest.StashKey[dict]()


def pytest_addoption(parser):
    parser.addoption("--size", choices=list(SIZES), default="quick", help="Targets are for full; tiny only runs.")


@pytest.fixture(scope="session")
def size(request):
    return SIZES[request.config.getoption("--size")]


@pytest.fixture
def race(request, benchmark, size):
    yield Race(benchmark, size)
    request.config.stash.setdefault(RECORDS, {})[request.node.name.removeprefix("test_")] = benchmark.extra_info


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    if not (records := config.stash.get(RECORDS, {})):
        return
    write = terminalreporter.write_line
    terminalreporter.section(f"size {config.getoption('--size')}; a ratio is that side's time over bigpca's")
    write(f"BLAS: {blas()}")
    write(f"  {'side':<32}{'seconds':>10}{'error':>10}{'ratio':>9}{'target':>9}")
    for case, info in records.items():
        if info:
            write(case + "".join(f"  {name}={_figure(value)}" for name, value in info.get("notes", {}).items()))
        for side in info.get("sides", []):
            missed = info["size"] == "full" and side["target"] and side["ratio"] < side["target"]
            write(_row(**side) + ("  missed" if missed else ""))


def _row(side, seconds, error, ratio, target):
    cells = [f"{seconds:10.4f}", _cell(error, "{:.1e}", 10), _cell(ratio, "{:.2f}x", 9), _cell(target, "{:g}x", 9)]
    return f"  {side:<32}{''.join(cells)}".rstrip()


def _cell(value, form, width):
    return ("" if value is None else form.format(value)).rjust(width)


def _figure(value):
    return f"{value:.4g}" if isinstance(value, float) else value
