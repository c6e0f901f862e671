"""Run the benchmarks, or take saved results, and write docs/benchmarks.md. Other arguments go to pytest."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import page, results
from benchmarks.harness import SIZES

ROOT = Path(__file__).parent.parent
BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
"""They would keep the rivals from their best BLAS kernel."""


def run(size: str, selection: list[str], path: Path) -> int:
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "pytest", "-o", "testpaths=benchmarks", f"--size={size}", "--benchmark-quiet"]
    environment = {name: value for name, value in os.environ.items() if name not in BLAS_OVERRIDES}
    return subprocess.call([*command, f"--benchmark-json={path.resolve()}", *selection], cwd=ROOT, env=environment)


def read(paths: list[Path]) -> list[dict]:
    """Oldest first. A file is empty if no case was timed."""
    runs = [json.loads(text) for path in paths if (text := path.read_text("utf-8"))]
    if not runs:
        raise ValueError("No case was timed.")
    return sorted(runs, key=lambda run: run["datetime"])


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, allow_abbrev=False)
    parser.add_argument("--size", choices=list(SIZES), default="quick")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no case after this time")
    parser.add_argument("--json", type=Path, help="keep the results here instead of in .benchmarks/")
    parser.add_argument("--from", type=Path, nargs="+", dest="saved", metavar="JSON", help="run nothing, and use these")
    parser.add_argument("--any-commit", action="store_true", help="join results although bigpca changed between them")
    parser.add_argument("--page", type=Path, help="write this page, whatever ran")
    parser.add_argument("--tables", type=Path, help="write every figure of every case to this Markdown file")
    options, selection = parser.parse_known_args()
    status, paths = 0, options.saved
    if not paths:
        paths = [options.json or ROOT / ".benchmarks" / f"{time.strftime('%Y%m%d-%H%M%S')}-{options.size}.json"]
        if (status := run(options.size, [f"--seconds={options.seconds}", *selection], paths[0])) not in (0, 1):
            return status
        print(f"Results: {paths[0]}")
    try:
        results.check_alike(runs := read(paths), options.any_commit)
        if not options.saved:
            print(f"\n{page.full_tables(runs)}")
        if options.tables:
            options.tables.write_text(page.full_tables(runs), "utf-8")
        if options.page or (runs[0]["run"]["size"] == "full" and (options.saved or not selection)):
            page.update(written := options.page or ROOT / "docs/benchmarks.md", runs)
            print(f"Page: {written}")
        elif options.saved:
            print(page.summary(runs))
    except (OSError, ValueError) as error:
        parser.exit(status or 2, f"{error}\n")
    return status


if __name__ == "__main__":
    sys.exit(main())
