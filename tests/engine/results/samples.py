"""A small table and a small field."""

import numpy as np
import pytest

from tests.reference import gaussian

X = gaussian(300) * [1, 5, 0.2, 3, 1, 2] + 7
NAMES = ["=a", "b", "c", "d", "e", "f"]


def frame():
    return pytest.importorskip("pandas").DataFrame(X, columns=NAMES)


def field():
    """40 months on a 5 x 7 grid, with one cell that is always missing."""
    xarray = pytest.importorskip("xarray")
    values = gaussian(40, 35).reshape(40, 5, 7) + 280
    values[:, 1, 2] = np.nan
    months = np.arange("2000-01", "2003-05", dtype="M8[M]").astype("M8[ns]")
    coords = {"time": months, "lat": np.linspace(-60, 60, 5), "lon": np.arange(7) * 10.0}
    return xarray.DataArray(values, coords, ("time", "lat", "lon"), "sst", {"units": "K"})
