"""Grid: the shape that each row had before it was flattened, such as that of an image or a climate field."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bigpca._util.extras import require


class Coordinate(NamedTuple):
    dims: tuple[str, ...]
    """Some of the grid's dimensions."""
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Grid:
    """A row is its cells in C order. A cell that is missing in every row is left out of a fit."""

    shape: tuple[int, ...]
    """The stored array's shape without its first axis."""
    dims: tuple[str, ...] | None = None
    """A name for each axis of `shape`, if the container has names."""
    coords: Mapping[str, Coordinate] = field(default_factory=dict)

    @classmethod
    def of(cls, array: Any, row_axes: int = 1) -> "Grid":
        """The grid of an array or a DataArray."""
        if not is_data_array(array):
            return cls(tuple(array.shape[row_axes:]))
        dims = array.dims[row_axes:]
        stacked = {name for name in dims if name in array.indexes and array.indexes[name].nlevels > 1}  # levels remain
        coords = {
            str(name): Coordinate(tuple(map(str, coordinate.dims)), coordinate.to_numpy())
            for name, coordinate in array.coords.items()
            if coordinate.dims and set(coordinate.dims) <= set(dims) and name not in stacked
        }
        return cls(tuple(array.shape[row_axes:]), tuple(map(str, dims)), coords)

    def unflatten(self, values: Any) -> Any:
        """One row or a matrix of them, with each row in the grid's shape. A DataArray if dimensions have names."""
        shaped = values.reshape(*values.shape[:-1], *self.shape)
        if self.dims is None:
            return shaped
        coords = {name: tuple(coordinate) for name, coordinate in self.coords.items()}
        xarray = require("xarray", "A grid with named dimensions")
        leading = "row_" if "row" in (*self.dims, *coords) else "row"
        return xarray.DataArray(shaped, dims=(leading,) * (values.ndim - 1) + self.dims, coords=coords)

    def aligned(self, array: Any, name: str) -> np.ndarray:
        """A DataArray over some of the grid's dimensions, with an axis for each of them, in their order."""
        assert self.dims is not None
        if not set(array.dims) <= set(self.dims):
            raise ValueError(f"{name} has the dimensions {array.dims}, but the grid has {self.dims}.")
        _check_coordinates(Grid.of(array, row_axes=0), self, name, "the data")
        others = [dim for dim in self.dims if dim not in array.dims]
        return array.expand_dims(others).transpose(*self.dims).to_numpy()


def is_data_array(data: Any) -> bool:
    return isinstance(data, getattr(sys.modules.get("xarray"), "DataArray", ()))


def check_same_grid(found: Grid | None, expected: Grid | None, name: str, expected_name: str) -> None:
    """Refuse cells that are known to be other ones, or in another order. Flat rows are matched by position."""
    if found is None or expected is None:
        return
    if found.dims and expected.dims and found.dims != expected.dims and set(found.dims) & set(expected.dims):
        raise ValueError(f"Rows have the dimensions {found.dims} in {name}, but {expected.dims} in {expected_name}.")
    if found.shape != expected.shape and 1 not in (len(found.shape), len(expected.shape)):
        raise ValueError(f"Rows have the shape {found.shape} in {name}, but {expected.shape} in {expected_name}.")
    _check_coordinates(found, expected, name, expected_name)


def _check_coordinates(found: Grid, expected: Grid, name: str, expected_name: str) -> None:
    for label, ours in found.coords.items():
        theirs = expected.coords.get(label)
        if theirs and len(ours.dims) == 1 and ours.dims == theirs.dims and not _same_places(ours.values, theirs.values):
            raise ValueError(f"The coordinate {label!r} is not the same in {name} as in {expected_name}.")


def _same_places(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """One file may store as float32 the latitudes that another stores as float64, but no cell may move far."""
    if ours.shape == theirs.shape and ours.dtype.kind in "iuf" and theirs.dtype.kind in "iuf":
        places = np.unique(theirs[np.isfinite(theirs)]).astype(np.float64)
        slack = min(2e-7 * np.abs(places).max(initial=0), np.diff(places).min(initial=np.inf) / 4)
        return np.allclose(ours, theirs, rtol=0, atol=slack, equal_nan=True)
    return np.array_equal(ours, theirs) or np.array_equal(ours.astype(str), theirs.astype(str))
