"""Names and labels, which are the user's text and never markup."""

from functools import cache
from typing import Any
from unicodedata import category, east_asian_width

import numpy as np
from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes

from bigpca.core.model import Model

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


def literal() -> dict[str, Any]:
    """Properties under which Matplotlib draws a text as it is."""
    return {"parse_math": False, "usetex": False, "fontfamily": [*rcParams["font.family"], *_cjk_font()]}


@cache
def _cjk_font() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [name for name in CJK_FONTS if name in installed][:1]


def width(text: str) -> int:
    """In Latin letters."""
    return sum(1 + (east_asian_width(letter) in "WF") for letter in text)


def short(value: object, most: int = 30) -> str:
    """One line, at most that wide. The middle is what goes, since names that start alike tend to end differently."""
    text = "".join(" " if category(letter) in ("Cc", "Cs") else letter for letter in str(value))
    line, half = text, most // 2
    while width(line) > most:
        line, half = f"{text[:half]}…{text[-half:]}", half - 1
    return line


def caption(ax: Axes, text: str) -> None:
    ax.set_title(text, loc="left", fontsize="medium")


def axis_name(model: Model, component: int, *, brief: bool = False) -> str:
    return f"pca{component} ({model.ratios[component]:.1%}{'' if brief else ' of the variance'})"


def column_name(model: Model, column: int | np.integer) -> str:
    return model.columns[column] if model.columns else f"column {column}"


def rows_shown(shown: int, n_rows: int) -> str:
    return f"All {n_rows:,} rows" if shown == n_rows else f"An even sample of {shown:,} of {n_rows:,} rows"
