"""The page's pictures."""

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from benchmarks.tables import Case


def ratios(cases: list[Case]) -> Figure:
    """A bar for each case, against its fastest rival, with a mark at the target."""
    best = {case.name: min(case.sides[1:], key=lambda side: side.ratio) for case in cases if case.sides[1:]}
    figure = Figure((8, 1 + 0.22 * len(best)), layout="constrained")
    axes, sides = figure.add_subplot(), best.values()
    colours = ["C3" if side.ratio < 1 else "C0" for side in sides]
    axes.bar_label(axes.barh(list(best), [side.ratio for side in sides], color=colours), fmt="%.1fx", padding=3)
    axes.scatter([side.target or float("nan") for side in sides], list(best), c="black", marker="|", label="target")
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.set(xlabel="The fastest rival's time over bigpca's", ylim=(len(best) - 0.4, -0.6))
    axes.legend()
    return figure


def curves(cases: list[Case]) -> Figure:
    """Time above memory, with a column for each quantity that was varied."""
    lines: dict[str, dict[str, list]] = {}
    for case in cases:
        for quantity, value in case.info.get("notes", {}).items():
            for side in case.sides:
                lines.setdefault(quantity, {}).setdefault(side.side, []).append((value, side.seconds, side.peak_MB))
    figure = Figure((0.5 + 3.2 * len(lines), 5.5), layout="constrained")
    panels = figure.subplots(2, len(lines), sharex="col", squeeze=False).T
    for (quantity, sides), (time, memory) in zip(lines.items(), panels, strict=True):
        for name, points in sides.items():
            values, seconds, peaks = zip(*points, strict=True)
            time.loglog(values, seconds, "o-", label=name)
            memory.plot(values, peaks, "o-")
        time.set(ylabel="Seconds")
        time.legend()
        memory.set(xlabel=quantity.capitalize(), ylabel="Peak MB", xticks=values, ylim=(0, None))
        memory.xaxis.set(major_formatter="{x:,.0f}", minor_locator=NullLocator())
    return figure


BY_SECTION = {"dense": ratios, "curves": curves}
