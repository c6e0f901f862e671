"""pytest-benchmark's results as Markdown."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePosixPath

from benchmarks.harness import SIZES, Result

COLUMNS = ("Case", "Side", "Time", "Ratio", "Target", "Error", "MB", "Of limit", "Notes")
WITH_VNNI = ("avx512-vnni", "avx512-zen5")


@dataclass(frozen=True)
class Case:
    record: dict
    run: dict

    @property
    def section(self) -> str:
        return PurePosixPath(self.record["fullname"].partition("::")[0]).stem.removeprefix("test_")

    @property
    def name(self) -> str:
        function, _, parameters = self.record["name"].removeprefix("test_").partition("[")
        return f"{function.replace('_', ' ')} {parameters.removesuffix(']')}".strip()

    @property
    def info(self) -> dict:
        return self.record["extra_info"]

    @cached_property
    def sides(self) -> list[Result]:
        """bigpca is first. The CPU targets are set for AVX-512 VNNI: without it, the target is to beat the rival."""
        sides = [Result(**side) for side in self.info.get("sides", [])]
        if self.run["kernel"] in WITH_VNNI or self.section == "gpu":
            return sides
        return [replace(side, target=side.target and min(side.target, 1)) for side in sides]

    def shortfall(self, side: Result) -> str:
        """Targets are judged at full size alone. One under 1 allows bigpca to be the slower side."""
        if side.ratio is None:
            return ""
        if side.ratio < 1 <= (side.target or 1):
            return "slower"
        return "missed" if self.run["size"] == "full" and side.ratio < (side.target or 0) else ""

    def share_of_limit(self) -> str:
        if not (work := self.info.get("work")):
            return ""
        limits = self.run["limits"]
        read, multiply = work["bytes"] / limits["bytes"], work["multiply_adds"] / limits[work["lanes"]]
        return f"{max(read, multiply) / self.sides[0].seconds:.0%} {'read' if read > multiply else work['lanes']}"

    def rows(self) -> list[dict[str, str]]:
        notes = {name: value for name, value in self.info.get("notes", {}).items() if name != "gpu"}
        text = ", ".join(f"{name.replace('_', ' ')} {_figure(value)}" for name, value in notes.items())
        name = self.name + (" **failed**" if self.info["failed"] else "")
        first, *others = [self._cells(side) for side in self.sides] or [{}]
        return [first | {"Case": name, "Of limit": self.share_of_limit(), "Notes": text}, *others]

    def _cells(self, side: Result) -> dict[str, str]:
        time = f"{_figure(side.seconds)} s" if side.seconds >= 1 else f"{_figure(1000 * side.seconds)} ms"
        ratio, shortfall = _cell(side.ratio, "{:.2f}x"), self.shortfall(side)
        return {
            "Side": side.side,
            "Time": time + (f" ({side.rounds})" if side.rounds < SIZES[self.run["size"]].rounds else ""),
            "Ratio": f"**{ratio} {shortfall}**" if shortfall else ratio,
            "Target": _cell(side.target, "{:.3g}x"),
            "Error": _cell(side.error, "{:.0e}"),
            "MB": _cell(side.peak_MB, "{:,.0f}"),
        }


def sections(results: dict) -> dict[str, list[Case]]:
    found: dict[str, list[Case]] = {}
    for record in results["benchmarks"]:
        case = Case(record, results["run"])
        found.setdefault(case.section, []).append(case)
    return found


def table(cases: list[Case]) -> str:
    """Columns that would be empty are left out."""
    rows = [row for case in cases for row in case.rows()]
    columns = [name for name in COLUMNS if any(row.get(name) for row in rows)]
    lines = [columns, ["---"] * len(columns), *([row.get(name, "") for name in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def verdict(cases: list[Case]) -> str:
    """The range of the ratios, and every loss, missed target and failure."""
    pairs = [(case, side) for case in cases for side in case.sides[1:]]
    ratios = [side.ratio for _, side in pairs]
    lines = [f"- **{case.name}** failed its checks." for case in cases if case.info["failed"]]
    for case, side in pairs:
        if shortfall := case.shortfall(side):
            target = _cell(side.target, ", for a target of {:.3g}x")
            lines.append(f"- {shortfall.capitalize()}: {case.name}, {side.ratio:.2f}x against {side.side}{target}.")
    head = f"Ratios run from {min(ratios):.2f}x to {max(ratios):.2f}x." if ratios else ""
    return "\n\n".join(filter(None, [head, "\n".join(lines)]))


def setting(results: dict, cases: list[Case]) -> str:
    """The size, hardware and software of a run."""
    run, host = results["run"], results["machine_info"]
    rates = {name: f"{rate / 1e9:,.0f}" for name, rate in run["limits"].items()}
    gpus = {case.info.get("notes", {}).get("gpu") for case in cases} - {None}
    cpu = host["cpu"].get("brand_raw", host["machine"]) + _cell(host["cpu"].get("family"), ", family {}")
    hardware = [*sorted(gpus), f"{run['cores']} cores of {cpu}"]
    return (
        f"Size `{run['size']}`, on {' and '.join(hardware)} ({run['kernel']}), which read {rates['bytes']} GB/s and "
        f"do {rates['float32']} G float32 or {rates['float64']} G float64 multiply-adds a second. "
        f"BLAS: {'; '.join(run['blas'])}. Python {host['python_version']}, {', '.join(run['versions'])}."
    )


def _cell(value: float | None, form: str) -> str:
    return "" if value is None else form.format(value)


def _figure(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
