"""The page's pictures."""

from matplotlib.figure import Figure
from matplotlib.ticker import AutoLocator, LogLocator, NullLocator

from benchmarks.tables import Case


def ratios(cases: list[Case]) -> Figure:
    """A bar for each case, against its fastest rival, with a mark at the target."""
    best = {case.name: min(case.sides[1:], key=lambda side: side.ratio) for case in cases if case.sides[1:]}
    figure = Figure((8, 1.2 + 0.24 * len(best)), layout="constrained")
    axes, sides = figure.add_subplot(), best.values()
    colours = ["C3" if side.ratio < 1 else "C0" for side in sides]
    axes.barh(list(best), [side.ratio for side in sides], color=colours)
    figures = axes.secondary_yaxis("right")  # in a column of their own, where no mark or edge can cross them
    figures.set_ticks(range(len(best)), [f"{side.ratio:.1f}x" for side in sides])
    figures.tick_params(length=0)
    axes.scatter([side.target or float("nan") for side in sides], list(best), c="black", marker="|", label="target")
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.set(xlabel="The fastest rival's time over bigpca's", ylim=(len(best) - 0.4, -0.6))
    figure.legend(loc="outside upper right", frameon=False)
    return figure


def curves(cases: list[Case]) -> Figure:
    """Time above memory, with a column for each quantity that was varied."""
    lines: dict[str, dict[str, list]] = {}
    for case in cases:
        for quantity, value in case.info.get("notes", {}).items():
            for side in case.sides:
                lines.setdefault(quantity, {}).setdefault(side.side, []).append((value, side.seconds, side.peak_MB))
    figure = Figure((0.5 + 3.2 * len(lines), 5.9), layout="constrained")
    panels = figure.subplots(2, len(lines), sharex="col", squeeze=False).T
    for (quantity, sides), (time, memory) in zip(lines.items(), panels, strict=True):
        for name, points in sides.items():
            values, seconds, peaks = zip(*points, strict=True)
            time.loglog(values, seconds, "o-", label=name)
            memory.plot(values, peaks, "o-")
        time.set(ylabel="Seconds")
        low, high = time.get_ylim()
        ticks = LogLocator(subs=(1, 2, 5)) if high > 5 * low else AutoLocator()
        time.yaxis.set(major_locator=ticks, major_formatter="{x:g}", minor_locator=NullLocator())
        time.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False, borderaxespad=0)
        memory.set(xlabel=quantity.capitalize(), ylabel="Peak MB", xticks=values, ylim=(0, None))
        memory.xaxis.set(major_formatter=_count, minor_locator=NullLocator())
    return figure


def _count(value: float, _: object) -> str:
    return f"{value / 1e6:g}M" if value >= 1e6 else f"{value / 1e3:g}k" if value >= 1e4 else f"{value:,.0f}"


BY_SECTION = {"dense": ratios, "curves": curves}
