"""Every way to hand a matrix to bigpca, for the `container` fixture.

A module named `containers*.py` in this folder adds entries by listing them in its own `CONTAINERS`.
"""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import bigpca


@dataclass(frozen=True)
class Container:
    name: str
    wrap: Callable[[np.ndarray, Path], Any]
    """Makes the input from a NumPy matrix. It may write in the empty folder that it is given."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Extra options for `PCA` and `summarize`."""
    to_numpy: Callable[[Any], np.ndarray] = np.asarray
    """Brings what `transform` returns back to the host."""
    fixture: str | None = None
    """A fixture that must be active, such as a cluster."""
    marks: tuple[pytest.MarkDecorator, ...] = ()
    holds: Callable[[np.dtype], bool] = lambda dtype: True
    """Tests on other types are skipped."""
    repeatable: bool = True
    """Whether one wrapped input can be read twice."""


@dataclass(frozen=True)
class Harness:
    """What a test gets: `container(X)` is the wrapped matrix, and the methods add the container's options."""

    entry: Container
    folder: Path

    def __call__(self, X: np.ndarray) -> Any:
        if not self.entry.holds(X.dtype):
            pytest.skip(f"{self.entry.name} cannot hold {X.dtype}")
        return self.entry.wrap(X, Path(tempfile.mkdtemp(dir=self.folder)))

    def pca(self, *args: Any, **options: Any) -> "bigpca.PCA":
        return bigpca.PCA(*args, **{**self.entry.options, **options})

    def summarize(self, X: np.ndarray, **options: Any) -> "bigpca.Summary":
        return bigpca.summarize(self(X), **{**self.entry.options, **options})

    def transform(self, pca: "bigpca.PCA", X: np.ndarray) -> np.ndarray:
        return self.entry.to_numpy(pca.transform(self(X)))


def is_native(dtype: np.dtype) -> bool:
    return dtype.isnative and dtype.kind in "biuf" and dtype.itemsize <= 8


def uneven_blocks(X: np.ndarray) -> list[np.ndarray]:
    """Five blocks, of which one has a single row and one has none."""
    return np.split(X, sorted([min(1, len(X)), len(X) // 3, len(X) // 3, len(X) * 4 // 5]))


def strided(X: np.ndarray, folder: Path) -> np.ndarray:
    view = np.zeros((2 * X.shape[0], 3 * X.shape[1]), X.dtype)[::-2, 1::3]
    view[...] = X
    return view


def npy_file(X: np.ndarray, folder: Path) -> Path:
    np.save(folder / "rows.npy", X)
    return folder / "rows.npy"


def npy_folder(X: np.ndarray, folder: Path) -> Path:
    for number, block in enumerate(uneven_blocks(X), start=8):  # part10 must come after part9
        np.save(folder / f"part{number}.npy", block)
    return folder


def reused_buffer(X: np.ndarray, folder: Path) -> Iterator[np.ndarray]:
    buffer = np.empty_like(X)
    for block in uneven_blocks(X):
        buffer[: len(block)] = block
        yield buffer[: len(block)]


def column_names(X: np.ndarray) -> list[str]:
    return [f"c{index}" for index in range(X.shape[1])]


def pandas_frame(X: np.ndarray, folder: Path) -> Any:
    return pytest.importorskip("pandas").DataFrame(X, columns=column_names(X))


def pandas_columns(X: np.ndarray, folder: Path) -> Any:
    """Each column is an array of its own, as after `read_csv`."""
    columns = {name: column.copy() for name, column in zip(column_names(X), X.T, strict=True)}
    return pytest.importorskip("pandas").DataFrame(columns, copy=False)


def polars_frame(X: np.ndarray, folder: Path) -> Any:
    columns = {name: column.copy() for name, column in zip(column_names(X), X.T, strict=True)}
    return pytest.importorskip("polars").DataFrame(columns)


CONTAINERS = [
    Container("array", lambda X, folder: X),
    Container("jit", lambda X, folder: X, fixture="jit_for_any_job"),
    Container("jit-fortran", lambda X, folder: np.asfortranarray(X), fixture="jit_for_any_job"),
    Container("fortran", lambda X, folder: np.asfortranarray(X)),
    Container("strided", strided),
    Container("big-endian", lambda X, folder: X.astype(X.dtype.newbyteorder(">"))),
    Container("memmap", lambda X, folder: np.load(npy_file(X, folder), mmap_mode="r")),
    Container("npy", npy_file),
    Container("npy-fortran", lambda X, folder: str(npy_file(np.asfortranarray(X), folder))),
    Container("npy-folder", npy_folder),
    Container("iterator", reused_buffer, repeatable=False),
    Container("pandas", pandas_frame, holds=is_native),
    Container("pandas-columns", pandas_columns, holds=is_native),
    Container("polars", polars_frame, holds=is_native),
]
