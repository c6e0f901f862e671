"""A report's figures, as SVG whose text the browser draws in its own fonts."""

import warnings
from collections.abc import Callable
from io import StringIO
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from bigpca.core.variance_cut import USUAL_SHARE
from bigpca.plot import maps, neighbours, points, spectrum
from bigpca.plot.view import View

STYLE = {"svg.fonttype": "none", "svg.hashsalt": "bigpca", "axes.spines.top": False, "axes.spines.right": False}
NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
WIDE, HALF = 9.6, 4.8
"""In inches."""
AXES_SHOWN, TOP = 4, 10


def drawn(view: View, embedding: neighbours.Embedding | None) -> dict[str, Any]:
    """Those that do not apply are None or empty."""
    model, grid = view.model, view.model.grid
    leading, flat = range(min(AXES_SHOWN, len(model.components))), len(view.components) >= 2
    height = 1.1 + 0.24 * min(TOP, model.n_features)
    return {
        "scree": _svg(5.4, 3.8, spectrum.scree, model, USUAL_SHARE),
        "plane": _svg(WIDE, 5.6, points.plane, view) if flat else None,
        "tsne": _svg(WIDE, 6, neighbours.draw, view, embedding) if embedding else None,
        "biplot": _svg(WIDE, 5.6, points.biplot, view, 8) if flat and not grid else None,
        "loadings": [_svg(HALF, height, spectrum.loadings, model, index, TOP) for index in leading if not grid],
        "maps": [_svg(HALF, 3, maps.image, model, grid, index) for index in leading if grid],
    }


def _svg(width: float, height: float, draw: Callable[..., None], *arguments: Any) -> str:
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure, text = Figure((width, height), layout="constrained"), StringIO()
        draw(figure.add_subplot(), *arguments)
        figure.savefig(text, format="svg", dpi=150, metadata=NO_METADATA)
    return "<svg" + text.getvalue().partition("<svg")[2]
