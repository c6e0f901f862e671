"""The short page, whose tables have a bounded number of rows, and the full tables."""

import re
from pathlib import Path

from benchmarks import results, tables
from benchmarks.harness import Result
from benchmarks.headlines import HEADLINES
from benchmarks.results import Case

START, END = "<!-- results -->", "<!-- /results -->"
SHORTFALLS = "Losses, missed targets and failures"


def update(page: Path, runs: list[dict]) -> None:
    """Replace what is between the page's markers, and leave its prose alone."""
    text = page.read_text("utf-8") if page.exists() else f"# Benchmarks\n\n{START}\n{END}\n"
    before, _, rest = text.partition(START)
    _, found, after = rest.partition(END)
    if not found:
        raise ValueError(f"{page} needs the line {START} and, after it, {END}.")
    page.write_text(f"{before}{START}\n{summary(runs)}\n{END}{after}", "utf-8")


def summary(runs: list[dict]) -> str:
    sections = tables.sections(*runs)
    headlines = _headlines(sections)
    shown = [side for _, _, side in headlines]
    parts = [
        results.setting(runs),
        tables.markdown(
            ("Work", "Rival", "Time", "Ratio", "Target", "Error", "Own error", "MB"),
            [_headline_row(*headline) for headline in headlines],
        ),
        tables.markdown(("Case", "Measure", "Figure", "Limit"), _budget_rows(sections)),
        tables.markdown(
            ("File", "Cases", "Other ratios", SHORTFALLS),
            [_section_row(name, cases, shown) for name, cases in sections.items()],
        ),
        _not_run(runs),
    ]
    return "\n\n".join(filter(None, parts))


def full_tables(runs: list[dict]) -> str:
    parts = ["# Every benchmark", results.setting(runs)]
    for name, cases in tables.sections(*runs).items():
        parts += [f"## test_{name}.py", tables.table(cases), tables.verdict(cases)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _headlines(sections: dict[str, list[Case]]) -> list[tuple[str, Case, Result]]:
    cases, found = {(name, case.name): case for name in sections for case in sections[name]}, []
    for work, section, name, rival in HEADLINES:
        case = cases.get((section, name))
        if case and (sides := [side for side in case.sides[1:] if rival in (None, side.side)]):
            found.append((work, case, min(sides, key=lambda side: side.ratio)))
    return found


def _headline_row(work: str, case: Case, rival: Result) -> dict[str, str]:
    ours, theirs = tables.side_cells(case, case.sides[0]), tables.side_cells(case, rival)
    both = {name: f"{ours[name]} / {theirs[name]}" for name in ("Time", "Error", "Own error", "MB") if ours[name]}
    return theirs | both | {"Work": work + (" (**failed**)" if case.info["failed"] else ""), "Rival": rival.side}


def _budget_rows(sections: dict[str, list[Case]]) -> list[dict[str, str]]:
    """The cases of one function share a row."""
    groups: dict[tuple[str, str, float], list[str]] = {}
    for case in (case for cases in sections.values() for case in cases):
        function, _, parameters = case.record["name"].removeprefix("test_").removesuffix("]").partition("[")
        for name, (value, most) in case.budgets.items():
            text = f"**{tables.figure(value)} missed**" if name in case.overruns() else tables.figure(value)
            key = f"{function.replace('_', ' ')}, in `test_{case.section}.py`", name, most
            groups.setdefault(key, []).append(f"{text} ({parameters})" if parameters else text)
    return [
        {"Case": function, "Measure": name, "Figure": ", ".join(figures), "Limit": f"{most:,g}"}
        for (function, name, most), figures in groups.items()
    ]


def _section_row(name: str, cases: list[Case], shown: list[Result]) -> dict[str, str]:
    lines, ratios = [], []
    for case in cases:
        sides = [side for side in case.sides[1:] if not any(side is other for other in shown)]
        lines += tables.shortfalls(case, sides)
        ratios += [side.ratio for side in sides if not case.shortfall(side) and not case.info["failed"]]
    ends = sorted({min(ratios), max(ratios)}) if ratios else []
    return {
        "File": f"`test_{name}.py`",
        "Cases": str(len(cases)),
        "Other ratios": " to ".join(f"{ratio:.2f}x" for ratio in ends),
        SHORTFALLS: "<br>".join(lines),
    }


def _not_run(runs: list[dict]) -> str:
    ran = {record["fullname"].partition("[")[0] for run in runs for record in run["benchmarks"]}
    absent = []
    for file in sorted(Path(__file__).parent.glob("test_*.py")):
        functions = re.findall(r"(?m)^def (test_\w+)", file.read_text("utf-8"))
        left = [name for name in functions if f"benchmarks/{file.name}::{name}" not in ran]
        absent += [file.name] if left == functions else [f"{file.name}::{name}" for name in left]
    return f"This run has no results for {', '.join(f'`{name}`' for name in absent)}." if absent else ""
