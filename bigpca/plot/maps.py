"""An axis on the grid that rows were flattened from: as a curve, a map or an image."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from bigpca.core.grid import Grid
from bigpca.core.model import Model
from bigpca.plot.colors import BLUE
from bigpca.plot.spectrum import loadings_of
from bigpca.plot.text import axis_name, caption, literal, short

LEFT_OUT = "#808080"
"""A grey that no loading has, for cells such as land."""


def image(ax: Axes, model: Model, grid: Grid, component: int) -> None:
    values = np.where(model.absent, np.nan, loadings_of(model, [component])[0]).reshape(grid.shape).squeeze()
    dims = [dim for dim, size in zip(grid.dims or (), grid.shape, strict=False) if size > 1]
    places: list[Any] = [_places(grid, dim) for dim in dims]
    most = np.nanmax(np.abs(values)) or 1.0
    shading: dict[str, Any] = {"cmap": colormaps["RdBu_r"].with_extremes(bad=LEFT_OUT), "vmin": -most, "vmax": most}
    caption(ax, axis_name(model, component))
    if values.ndim < 2:
        ax.plot(np.arange(values.size) if not dims or places[0] is None else places[0], values, color=BLUE)
        _name_axes(ax, dims[0] if dims else "column", "loading")
        return
    if values.ndim == 3 and values.shape[-1] == 3 and not (dims and places[-1] is not None):
        ax.imshow(0.5 + np.nan_to_num(values) / (2 * most), interpolation="nearest")  # red, green and blue
        ax.set(xticks=[], yticks=[])
        return
    if dims and dims[-2].lower() in ("x", "lon", "longitude"):
        values, dims, places = values.swapaxes(-2, -1), dims[:-3:-1], places[:-3:-1]
    if values.ndim == 2 and dims and all(place is not None for place in places):
        shown: Any = ax.pcolormesh(places[1], places[0], values, shading="nearest", rasterized=True, **shading)
        _name_axes(ax, dims[1], dims[0])
    else:
        rising = dims and places[-2] is not None and places[-2][0] < places[-2][-1]  # north goes at the top
        shown = ax.imshow(_side_by_side(np.flip(values, -2) if rising else values), interpolation="nearest", **shading)
        ax.set(xticks=[], yticks=[])
    ax.figure.colorbar(shown, cax=ax.inset_axes((1.02, 0, 0.025, 1)), label="loading")


def _places(grid: Grid, dim: str) -> np.ndarray | None:
    """A dimension's coordinate, if it is numbers that only rise or only fall."""
    coordinate = grid.coords.get(dim)
    if coordinate is None or coordinate.dims != (dim,) or coordinate.values.dtype.kind not in "iuf":
        return None
    steps = np.diff(coordinate.values.astype(float))
    return coordinate.values if (steps > 0).all() or (steps < 0).all() else None


def _name_axes(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(short(x), **literal())
    ax.set_ylabel(short(y), **literal())


def _side_by_side(values: np.ndarray) -> np.ndarray:
    """The slices along the last two dimensions, in reading order and a cell apart."""
    slices = values.reshape(-1, *values.shape[-2:])
    across = math.ceil(math.sqrt(len(slices)))
    slices = np.pad(slices, ((0, -len(slices) % across), (0, 1), (0, 1)), constant_values=np.nan)
    return np.block([list(slices[start : start + across]) for start in range(0, len(slices), across)])[:-1, :-1]
