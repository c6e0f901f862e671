"""View: some data as a model sees it, from one pass, with the colours and labels of the rows that were kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bigpca.core.model import Model
from bigpca.core.schema import Columns
from bigpca.io.base import Source, TableSource
from bigpca.io.containers.labelled import is_frame
from bigpca.io.opening import is_dask, matched, open_source
from bigpca.io.rules.labels import stored_labels
from bigpca.io.scan import Scan, as_scan
from bigpca.options import Options
from bigpca.plot import colors
from bigpca.plot.sampling import Survey, survey
from bigpca.plot.sampling.labels import from_columns, from_vector

MOST_POINTS = 30_000
"""Past this, points hide each other, and a 2-D plot is a density picture."""
MOST_POINTS_3D = 10_000


@dataclass(frozen=True, eq=False)
class Opened:
    data: Any
    source: Source
    color: Any
    """The name of a column, a value for each row, or None."""

    @classmethod
    def of(cls, data: Any, color: Any, columns: Columns = None, labels: Sequence[str] = ()) -> "Opened":
        """`columns` are a model's. What is wrong with `color` or `labels` is found now, so that it costs no pass."""
        if is_frame(data) or (is_dask(data) and hasattr(data, "columns")):
            data = as_scan(data)
        source = open_source(matched(data, columns))
        if names := list(dict.fromkeys([color, *labels] if isinstance(color, str) else labels)):
            if not (isinstance(source, TableSource) or (isinstance(data, Scan) and hasattr(data.data, "columns"))):
                raise ValueError(f"There is no column {names[0]!r}: an iterator or a Dask array has no label columns.")
            next(stored_labels(data, source, names), None)
        if not isinstance(color, str | None) and source.n_rows is not None:
            from_vector(color, np.arange(0), source.n_rows)
        return cls(data, source, color)


@dataclass(frozen=True, eq=False)
class View:
    model: Model
    components: Sequence[int]
    survey: Survey
    coloring: colors.Coloring
    labels: dict[str, dict[int, Any]]
    """By column and row, for the outliers and the first `MOST_POINTS_3D` of the sample."""


def look(
    opened: Opened,
    model: Model,
    options: Options,
    components: Sequence[int],
    sample_size: int = MOST_POINTS,
    *,
    outlier_axes: int = 0,
    label_columns: Sequence[str] = (),
) -> View:
    check_components(model, components)
    seen, color = survey(opened.source, model, options, components, sample_size, outlier_axes), opened.color
    named = np.concatenate([seen.sample.rows[:MOST_POINTS_3D], *(kept.rows for kept in seen.outliers)])
    rows = np.unique(np.concatenate([seen.sample.rows, seen.cell_rows, named]))
    wanted = dict.fromkeys(label_columns, named) | ({color: rows} if isinstance(color, str) else {})
    found = from_columns(opened.data, opened.source, wanted)
    if color is None:
        coloring = colors.plain(rows)
    elif isinstance(color, str):
        coloring = colors.by_label(rows, found[color], color)
    else:
        title = "" if is_dask(color) and not hasattr(color, "index") else getattr(color, "name", None) or ""
        coloring = colors.by_label(rows, from_vector(color, rows, seen.n_read), str(title))
    labels = {name: dict(zip(wanted[name].tolist(), found[name], strict=True)) for name in label_columns}
    return View(model, components, seen, coloring, labels)


def check_components(model: Model, components: Sequence[int]) -> None:
    for component in components:
        if not (isinstance(component, int | np.integer) and 0 <= component < len(model.components)):
            raise ValueError(
                f"There is no component {component!r}: they count from 0, and this PCA has {len(model.components)}."
            )
