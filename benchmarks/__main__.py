"""Run the benchmarks, and write their sections of docs/benchmarks.md. Other arguments go to pytest."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import page, tables
from benchmarks.harness import SIZES

ROOT = Path(__file__).parent.parent
BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
"""They would keep the rivals from their best BLAS kernel."""


def run(size: str, selection: list[str], results: Path) -> int:
    results.parent.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "pytest", "-o", "testpaths=benchmarks", f"--size={size}", "--benchmark-quiet"]
    environment = {name: value for name, value in os.environ.items() if name not in BLAS_OVERRIDES}
    return subprocess.call([*command, f"--benchmark-json={results.resolve()}", *selection], cwd=ROOT, env=environment)


def publish(path: Path, chosen_page: Path | None) -> None:
    results = json.loads(path.read_text("utf-8"))
    for name, cases in tables.sections(results).items():
        print(f"\n## {name}", tables.table(cases), tables.verdict(cases), sep="\n\n")
    print(f"\nResults: {path}")
    if chosen_page or results["run"]["size"] != "tiny":
        page.update(written := chosen_page or ROOT / "docs/benchmarks.md", results)
        print(f"Page: {written}")


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, allow_abbrev=False)
    parser.add_argument("--size", choices=list(SIZES), default="quick", help="tiny writes no page without --page")
    parser.add_argument("--page", type=Path, help="write this page instead")
    parser.add_argument("--json", type=Path, help="keep the results here instead of in .benchmarks/")
    parser.add_argument("--from", type=Path, dest="saved", metavar="JSON", help="run nothing, and use saved results")
    options, selection = parser.parse_known_args()
    if options.saved:
        publish(options.saved, options.page)
        return 0
    results = options.json or ROOT / ".benchmarks" / f"{time.strftime('%Y%m%d-%H%M%S')}-{options.size}.json"
    status = run(options.size, selection, results)
    if status in (0, 1) and results.exists() and results.stat().st_size:  # it is empty if no case was timed
        publish(results, options.page)
    return status


if __name__ == "__main__":
    sys.exit(main())
