"""What a report says in words and tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bigpca._util.text import listed
from bigpca.core import variance_cut
from bigpca.core.model import Model
from bigpca.engine.result import Fit
from bigpca.io.base import Source
from bigpca.io.rules.columns import positions
from bigpca.io.scan import Names
from bigpca.plot.text import column_name, short
from bigpca.plot.view import View

TRUSTED_SHARE = 0.5
"""A picture that holds less of the variance hides more than it shows."""
UNITS_RATIO = 5
"""A column whose standard deviation is this many times the usual one is likely to be in other units."""
LABEL_COLUMNS = 3


def title(source: Source) -> str:
    """Of a file, only the name: its folders may be private, and reports get passed on."""
    if not source.paths:
        return "PCA report"
    name, others = source.paths[0].name, len(source.paths) - 1
    return f"PCA of {name}" + (f" and {_counted(others, 'more file')}" if others else "")


def label_columns(source: Source, exclude: Names) -> list[str]:
    """The first few that are set aside, to say which row is which. What the user excluded stays out of the page."""
    names = source.schema.labels
    if not all(isinstance(item, str) for item in exclude):  # positions in the file, which are not known here
        return []
    excluded = positions(exclude, names, "X", required=False)
    return [name for index, name in enumerate(names) if index not in excluded][:LABEL_COLUMNS]


def facts(source: Source, fit: Fit, view: View, missing: str, fitted_here: bool) -> dict[str, str]:
    model, info, seen = fit.model, fit.info, view.survey
    dropped, used = seen.n_read - seen.n_rows, np.flatnonzero(~model.absent)
    found = {"Rows": f"{seen.n_rows:,}" + (f" used, of {seen.n_read:,}" if dropped else "")}
    found["Columns used"] = _listed([model.columns[index] for index in used]) if model.columns else f"{len(used):,}"
    if grid := model.grid:
        dims = f" ({', '.join(grid.dims)})" if grid.dims else ""
        found["Columns used"] += f" cells, on a grid of {' by '.join(map(str, grid.shape))}{dims}"
    if source.schema.labels:
        found["Columns set aside"] = _listed(source.schema.labels)
    gaps = [f"{_counted(dropped, 'row')} dropped"] * bool(dropped)
    if model.absent.any():
        empty = _counted(int(model.absent.sum()), "cell" if grid else "column")
        names = f" ({listed(map(str, info.columns_left_out))})" if model.columns else ""
        gaps.append(f"{empty} left out for having no values{names}")
    if fitted_here and info.values_filled:
        gaps.append(f"{_counted(info.values_filled, 'value')} filled with their column's mean")
    if not fitted_here and missing == "mean":
        gaps.append("any missing value counts as its column's mean")
    found["Gaps"] = "; ".join(gaps) or ("none" if fitted_here else "no row dropped")
    steps = ["centred" if fit.options.center else "not centred", "scaled" if fit.options.scale else "not scaled"]
    found["Preparation"] = ", ".join(steps + ["weighted by column"] * bool((model.feature_weights != 1).any()))
    if not fitted_here:
        found["Model"] = f"fitted earlier on {model.count:,} rows, to which the variances and loadings belong"
    return found


def warnings(fit: Fit, has_tsne: bool) -> list[str]:
    if not fit.model.variances.any():
        return ["Every row is the same, so there is no variance to show."]
    return [text for text in (_about_units(fit), _about_trust(fit.model, has_tsne)) if text]


def _about_units(fit: Fit) -> str | None:
    variances = fit.model.column_variances
    column = int(variances.argmax())
    others, share = np.delete(variances, column), variances[column] / variances.sum()
    if fit.options.scale or fit.model.grid or share <= 0.5 or not others.any():
        return None
    ratio = np.sqrt(variances[column] / np.median(others[others > 0]))
    if ratio < UNITS_RATIO:
        return None
    return (
        f"One column, {short(column_name(fit.model, column), 60)}, holds {share:.1%} of the variance, because its "
        f"numbers spread {ratio:,.0f} times as widely as a typical column's. If that comes from its units, the first "
        "axis only repeats it. Run again with --scale (scale=True in Python) to give each column the same say."
    )


def _about_trust(model: Model, has_tsne: bool) -> str | None:
    two, three = model.ratios[:2].sum(), model.ratios[:3].sum()
    if two >= TRUSTED_SHARE or len(model.ratios) < 2:
        return None
    held = f"The first two axes hold only {two:.1%} of the variance"
    held += f", and the first three {three:.1%}" if len(model.ratios) > 2 else ""
    pictures = "the 2-D and 3-D pictures" if three < TRUSTED_SHARE else "the 2-D picture"
    remedy = "See the t-SNE picture" if has_tsne else "Try t-SNE, with --tsne (tsne=True in Python)"
    return (
        f"{held}. That is too little for {pictures} to be trusted: rows that look close may be far apart. "
        f"{remedy}, which keeps neighbours together."
    )


def variance_table(model: Model) -> list[dict[str, Any] | None]:
    ratios, cut = model.ratios, variance_cut.cut(model.ratios)

    def row(index: int) -> dict[str, Any]:
        cells = [f"{model.variances[index]:.6g}", f"{ratios[index]:.1%}", f"{ratios[: index + 1].sum():.1%}"]
        return {"name": f"pca{index}", "cells": cells, "at_cut": index + 1 == cut}

    return [None if index is None else row(index) for index in variance_cut.abridged(ratios)]


def outlier_tables(view: View, n_axes: int) -> dict[str, list[list[str]]]:
    """Axes that span the columns leave only rounding as an error, which is then not shown."""
    spanned = n_axes >= np.count_nonzero(view.model.column_variances)
    return {
        name: [
            [f"{row:,}", f"{t2:.4g}", f"{0 if spanned else error:.4g}", *labels_of(view, row)]
            for row, (t2, error) in zip(kept.rows.tolist(), kept.values, strict=True)
        ]
        for name, kept in zip(("t2", "error")[: 2 - spanned], view.survey.outliers, strict=False)
    }


def labels_of(view: View, row: int) -> list[str]:
    return ["" if column[row] is None else short(column[row], 40) for column in view.labels.values()]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _listed(names: Sequence[str]) -> str:
    return f"{len(names):,} ({listed(names)})"
