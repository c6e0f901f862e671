"""The data of the 3-D scatter, which page/cloud.js draws."""

from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.markers import MarkerStyle
from matplotlib.transforms import Affine2D

from bigpca.plot.colors import MARKERS, Coloring
from bigpca.plot.page.account import labels_of
from bigpca.plot.text import axis_name, rows_shown, short
from bigpca.plot.view import MOST_POINTS_3D, View


def cloud(view: View) -> dict[str, Any]:
    sample, coloring = view.survey.sample.first(MOST_POINTS_3D), view.coloring
    return {
        "caption": rows_shown(len(sample.rows), view.survey.n_rows),
        "axes": [axis_name(view.model, index, brief=True) for index in range(3)],
        "points": [[float(f"{score:.4g}") for score in scores] for scores in sample.values[:, :3].tolist()],
        "rows": sample.rows.tolist(),
        "columns": [short(name) for name in view.labels],
        "labels": [labels_of(view, row) for row in sample.rows.tolist()],
        "codes": coloring.codes_of(sample.rows).tolist(),
        "styles": [
            {"color": color, "outline": _outline(marker), "label": None if label is None else short(label)}
            for color, marker, label in coloring.styles
        ],
        "title": short(coloring.title),
        "ends": _ends(coloring),
    }


def _outline(marker: str) -> str:
    """As SVG path data, about one unit across."""
    style = MarkerStyle(marker)
    # Curves are cut into lines finely enough for pixels, hence the scale.
    (corners,) = style.get_path().transformed(style.get_transform() + Affine2D().scale(100, -100)).to_polygons()
    return "M" + "L".join(f"{x:.2f} {y:.2f}" for x, y in np.asarray(corners) * MARKERS.get(marker, 1) / 100) + "Z"


def _ends(coloring: Coloring) -> list[str] | None:
    if coloring.scale is None:
        return None
    return [f"{dates.num2date(end):%Y-%m-%d}" if coloring.dated else f"{end:.4g}" for end in coloring.scale.get_clim()]
