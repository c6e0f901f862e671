"""New axes, and text on them. Names and labels are the user's text, and never markup."""

from functools import cache
from typing import Any

from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes

CJK_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "PingFang SC",
    "Hiragino Sans GB",
    "Microsoft YaHei",
    "WenQuanYi Zen Hei",
    "Arial Unicode MS",
)
"""Matplotlib's own font has no Chinese, Japanese or Korean."""


def new_axes(projection: str | None = None) -> Axes:
    from matplotlib import pyplot

    layout = None if projection else "constrained"  # which misjudges a 3-D box, and clips its legend
    return pyplot.figure(figsize=(8, 5), layout=layout).add_subplot(projection=projection)


def literal() -> dict[str, Any]:
    """Properties under which Matplotlib draws a text as it is."""
    return {"parse_math": False, "usetex": False, "fontfamily": [*rcParams["font.family"], *_cjk_font()]}


@cache
def _cjk_font() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [name for name in CJK_FONTS if name in installed][:1]


def caption(ax: Axes, text: str) -> None:
    ax.set_title(text, loc="left", fontsize="medium")
