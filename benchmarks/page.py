"""Rewrite the sections of a page that a run has results for, and leave the rest alone."""

from pathlib import Path

from benchmarks import charts, tables

LONGEST_OPEN_TABLE = 16
"""Longer tables are folded. Their losses are listed above the fold."""

TITLES = {
    "files": ".npy files and batches",
    "formats": "File formats",
    "gpu": "GPU",
    "processes": "Start-up and resident set",
    "shapes": "Sparse and wide data",
    "shapes_memory": "Memory for sparse and wide data",
    "solvers": "The choice of solver",
    "statistics": "Missing values and row statistics",
}
"""For sections that the page does not have yet, where the file's name would not do."""


def update(page: Path, results: dict) -> None:
    text = page.read_text("utf-8") if page.exists() else "# Benchmarks\n"
    for name, cases in tables.sections(results).items():
        parts = [_chart(page, name, cases), tables.verdict(cases), _folded(tables.table(cases))]
        parts.append(f"<sub>{tables.setting(results, cases)}</sub>")
        text = with_section(text, name, "\n\n".join(filter(None, parts)))
    page.write_text(text, "utf-8")


def with_section(text: str, name: str, body: str) -> str:
    """`text` with `body` between the section's markers. A new section goes at the end."""
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    if start not in text:
        text += f"\n## {TITLES.get(name, name.replace('_', ' ').capitalize())}\n\n{start}\n{end}\n"
    before, _, rest = text.partition(start)
    _, found, after = rest.partition(end)
    if not found:
        raise ValueError(f"The page has {start} with no {end} after it.")
    return f"{before}{start}\n\n{body}\n\n{end}{after}"


def _chart(page: Path, name: str, cases: list[tables.Case]) -> str:
    if name not in charts.BY_SECTION:
        return ""
    path = page.with_name(f"{page.stem}-{name}.png")
    charts.BY_SECTION[name](cases).savefig(path, dpi=100)
    return f"![A chart of the table below]({path.name})"


def _folded(table: str) -> str:
    if table.count("\n") <= LONGEST_OPEN_TABLE:
        return table
    return f"<details><summary>Every row</summary>\n\n{table}\n\n</details>"
