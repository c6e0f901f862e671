"""pytest-benchmark's results as Markdown."""

from benchmarks.harness import SIZES, Result
from benchmarks.results import Case

COLUMNS = ("Case", "Side", "Time", "Ratio", "Target", "Error", "Own error", "MB", "Of limit", "Notes")


def sections(*runs: dict) -> dict[str, list[Case]]:
    """The cases of each file. A case that ran again has its last result."""
    cases = {record["fullname"]: Case(record, run["run"]) for run in runs for record in run["benchmarks"]}
    found: dict[str, list[Case]] = {}
    for case in cases.values():
        found.setdefault(case.section, []).append(case)
    return dict(sorted(found.items()))


def side_cells(case: Case, side: Result) -> dict[str, str]:
    time = f"{figure(side.seconds)} s" if side.seconds >= 1 else f"{figure(1000 * side.seconds)} ms"
    ratio, shortfall = _cell(side.ratio, "{:.2f}x"), case.shortfall(side)
    return {
        "Side": side.side,
        "Time": time + (f" ({side.rounds})" if side.rounds < SIZES[case.run["size"]].rounds else ""),
        "Ratio": f"**{ratio} {shortfall}**" if shortfall else ratio,
        "Target": _cell(side.target, "{:.3g}x"),
        "Error": _cell(side.error, "{:.0e}"),
        "Own error": _cell(side.own_error, "{:.0e}"),
        "MB": _cell(side.peak_MB, "{:,.0f}"),
    }


def markdown(columns: tuple[str, ...], rows: list[dict[str, str]]) -> str:
    """Columns that would be empty are left out, and a table with no rows is nothing."""
    used = [name for name in columns if any(row.get(name) for row in rows)]
    lines = [used, ["---"] * len(used), *([row.get(name, "") for name in used] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def table(cases: list[Case]) -> str:
    """Every figure of every side."""
    return markdown(COLUMNS, [row for case in cases for row in _rows(case)])


def verdict(cases: list[Case]) -> str:
    """Every failure, loss and missed target."""
    lines = [line for case in cases for line in shortfalls(case, case.sides[1:])]
    lines += [f"{case.name}: **missed** its limit on {name}" for case in cases for name in case.overruns()]
    return "\n".join(f"- {line}." for line in lines)


def shortfalls(case: Case, sides: list[Result]) -> list[str]:
    lines = [f"{case.name}: **failed** its checks"] if case.info["failed"] else []
    for side in filter(case.shortfall, sides):
        target = _cell(side.target, ", for a target of {:.3g}x")
        lines.append(f"{case.name}: {side_cells(case, side)['Ratio']} against {side.side}{target}")
    return lines


def _rows(case: Case) -> list[dict[str, str]]:
    notes = [f"{name} {figure(value)} (limit {most:g})" for name, (value, most) in case.budgets.items()]
    notes += [f"{name.replace('_', ' ')} {figure(value)}" for name, value in case.notes.items() if name != "gpu"]
    name = case.name + (" **failed**" if case.info["failed"] else "")
    first, *others = [side_cells(case, side) for side in case.sides] or [{}]
    return [first | {"Case": name, "Of limit": case.share_of_limit(), "Notes": ", ".join(notes)}, *others]


def _cell(value: float | None, form: str) -> str:
    return "" if value is None else form.format(value)


def figure(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
