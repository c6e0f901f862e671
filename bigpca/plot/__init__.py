"""Pictures of a PCA, at any data size.

Each function draws on `ax`, or else on a new figure, and returns the axes. `X` is anything that `PCA.transform` takes,
and is read once, in fixed memory. `color` is the name of one of its columns, or has a class or a value for each row.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from bigpca._util.extras import require

# ruff: noqa: E402
require("matplotlib", "Plotting", "plot")

from matplotlib.axes import Axes

from bigpca._util.atomic import PathLike
from bigpca.core.grid import Grid
from bigpca.core.variance_cut import USUAL_SHARE
from bigpca.engine.attributes import FittedAttributes
from bigpca.engine.result import Fit
from bigpca.io.scan import several
from bigpca.options import Options
from bigpca.plot import maps, neighbours, points, spectrum
from bigpca.plot.fitting import open_and_fit
from bigpca.plot.neighbours import Embedding
from bigpca.plot.view import Opened, View, check_components, look

if TYPE_CHECKING:
    from bigpca.estimator import PCA

__all__ = ["biplot", "embed", "image", "loadings", "report", "scores", "scree", "tsne"]


def scree(pca: "PCA", *, share: float = USUAL_SHARE, ax: Axes | None = None) -> Axes:
    """Each axis's share of the variance, the cumulative share, and the fewest axes that hold more than `share`."""
    if not 0 < share < 1:
        raise ValueError(f"share must be between 0 and 1, but is {share}.")
    model = _fitted(pca).model
    spectrum.scree(ax := ax or _new_axes(), model, share)
    return ax


def scores(
    pca: "PCA", X: Any, color: Any = None, *, components: Sequence[int] = (0, 1), ax: Axes | None = None
) -> Axes:
    """The rows on two or three `components`.

    In 2-D, more than 30,000 rows are drawn as the density of them all. In 3-D, an even sample of 10,000 is drawn.
    """
    if len(components) not in (2, 3):
        raise ValueError(f"components must be two or three numbers, but is {components!r}.")
    solid = len(components) == 3
    if ax is not None and solid != (ax.name == "3d"):
        raise ValueError("Three components need axes made with projection='3d', and two need plain ones.")
    view = _view(pca, X, color, components)
    (points.space if solid else points.plane)(ax := ax or _new_axes("3d" if solid else None), view)
    return ax


def biplot(
    pca: "PCA", X: Any, color: Any = None, *, components: Sequence[int] = (0, 1), top: int = 8, ax: Axes | None = None
) -> Axes:
    """The 2-D scores, with an arrow for each of the `top` columns: its loadings, all stretched alike."""
    if len(components) != 2:
        raise ValueError(f"components must be two numbers, but is {components!r}.")
    view = _view(pca, X, color, components)
    points.biplot(ax := ax or _new_axes(), view, top)
    return ax


def loadings(pca: "PCA", component: int = 0, *, top: int = 12, ax: Axes | None = None) -> Axes:
    """The `top` largest of one axis's `loadings_`, as bars."""
    check_components(model := _fitted(pca).model, [component])
    spectrum.loadings(ax := ax or _new_axes(), model, component, top)
    return ax


def image(pca: "PCA", component: int = 0, *, shape: Sequence[int] | None = None, ax: Axes | None = None) -> Axes:
    """One axis's `loadings_` as a map or an image. Give the `shape` of a row if the data was a flat matrix."""
    check_components(model := _fitted(pca).model, [component])
    grid = model.grid if shape is None else Grid(several(shape))
    if grid is None or math.prod(grid.shape) != model.n_features:
        raise ValueError(f"shape must be that of a row, with {model.n_features:,} cells, but is {shape}.")
    maps.image(ax := ax or _new_axes(), model, grid, component)
    return ax


def tsne(
    X: Any,
    color: Any = None,
    *,
    pca: "PCA | None" = None,
    sample_size: int = neighbours.SAMPLE_SIZE,
    perplexity: float = neighbours.PERPLEXITY,
    ax: Axes | None = None,
) -> Axes:
    """Draw what `embed` gives."""
    view, embedding = _embedded(X, color, pca, sample_size, perplexity)
    neighbours.draw(ax := ax or _new_axes(), view, embedding)
    return ax


def embed(
    X: Any,
    *,
    pca: "PCA | None" = None,
    sample_size: int = neighbours.SAMPLE_SIZE,
    perplexity: float = neighbours.PERPLEXITY,
) -> Embedding:
    """PCA of all the rows to 50 axes, then scikit-learn's t-SNE of an even sample of at most `sample_size` rows.

    With a fitted `pca`, its first 50 axes are used. The result holds the 2-D `points`, their `rows` and `n_rows`.
    """
    return _embedded(X, None, pca, sample_size, perplexity)[1]


def report(
    X: Any, path: PathLike, color: Any = None, *, pca: "PCA | None" = None, labels: Any = None, tsne: bool = False
) -> None:
    """Write one HTML page about `X` that works offline. Without a fitted `pca`, one is fitted with the defaults.

    `labels` names the columns that say which row is which: by default, the first three that are set aside.
    """
    from bigpca.plot.page import write_report

    fit, options = _fit_and_options(pca)
    write_report(X, path, options, fit, color=color, labels=None if labels is None else several(labels), tsne=tsne)


def _fitted(pca: "PCA") -> Fit:
    if not isinstance(pca, FittedAttributes):
        raise TypeError(f"pca must be a bigpca.PCA, but is a {type(pca).__module__}.{type(pca).__name__}.")
    return pca._fitted


def _fit_and_options(pca: "PCA | None") -> tuple[Fit | None, Options]:
    """Whitening would make the last axes as loud as the first."""
    return (None, Options()) if pca is None else (_fitted(pca), replace(pca._options(), whiten=False))


def _view(pca: "PCA", X: Any, color: Any, components: Sequence[int]) -> View:
    model = _fitted(pca).model
    return look(Opened.of(X, color, model.columns), model, pca._options(), components)


def _embedded(X: Any, color: Any, pca: "PCA | None", sample_size: int, perplexity: float) -> tuple[View, Embedding]:
    if sample_size < 4 or perplexity <= 0:
        raise ValueError(
            f"sample_size must be at least 4 and perplexity positive: they are {sample_size}, {perplexity}."
        )
    given, options = _fit_and_options(pca)
    opened, fit = open_and_fit(X, color, options, given, find_cut=False)
    view = look(opened, fit.model, options, range(min(neighbours.AXES, len(fit.model.components))), sample_size)
    return view, neighbours.embed(view, options, sample_size, perplexity)


def _new_axes(projection: str | None = None) -> Axes:
    from matplotlib import pyplot

    layout = None if projection else "constrained"  # which misjudges a 3-D box, and clips its legend
    return pyplot.figure(figsize=(8, 5), layout=layout).add_subplot(projection=projection)
