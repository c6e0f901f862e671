"""The fit behind a picture, when the caller brings none."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bigpca.engine import fitting
from bigpca.engine.result import Fit
from bigpca.io.scan import as_scan
from bigpca.options import Options
from bigpca.plot.neighbours import AXES
from bigpca.plot.view import Opened

ALL_AXES_UP_TO = 2048
"""Columns. Every axis is then cheap, and the cut can be found wherever it is."""


def open_and_fit(
    data: Any, color: Any, options: Options, fit: Fit | None, labels: Sequence[str] = (), *, find_cut: bool
) -> tuple[Opened, Fit]:
    """Without a `fit`, make one. The column that colours the rows is then no feature, unless it was chosen as one."""
    opened = Opened.of(data, color, fit.model.columns if fit else None, labels)
    if fit:
        return opened, fit
    if not opened.source.repeatable:
        raise TypeError("An iterator cannot be read twice. Fit a PCA first, and pass it as pca with the rows again.")
    scan = as_scan(data)
    if isinstance(color, str) and color in (opened.source.schema.columns or ()) and scan.columns is None:
        opened = Opened.of(replace(scan, exclude=(*scan.exclude, color)), color)
    n_rows, n_features = opened.source.n_rows, opened.source.schema.n_features
    few = min(n_features, n_rows or n_features) <= 2 * AXES or (find_cut and n_features <= ALL_AXES_UP_TO)
    if options.n_components is None and not few:
        options = replace(options, n_components=AXES)
    return opened, fitting.fit(opened.source, None, options)
