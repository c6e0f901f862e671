"""Tables hold rows, a source cuts them into partitions, and a partition reads them in blocks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from bigpca.arrays import Array, dense, row_range
from bigpca.grid import Grid
from bigpca.kernels.base import Block

Columns: TypeAlias = tuple[str, ...] | None
Labels: TypeAlias = Any
"""A `pyarrow.Table`."""


@dataclass(frozen=True)
class Schema:
    """What is known of some rows without reading them."""

    n_features: int
    dtype: np.dtype
    """A real type of at most 8 bytes, in native byte order."""
    columns: Columns = None
    device: int | None = None
    """The GPU that holds the rows, if one does."""
    grid: Grid | None = field(default=None, compare=False)
    """Given if rows were flattened from more dimensions. A table still reads them as (rows, n_features)."""
    sparse: bool = False
    """Whether `Table.read` gives a SciPy CSR array. Its entries may be unsorted or repeated, and are never changed."""
    density: float = field(default=1.0, compare=False)
    """The share of values that are stored, or an estimate of it. It guides the plan."""
    labels: tuple[str, ...] = field(default=(), compare=False)
    """The columns that are set aside."""

    @property
    def row_bytes(self) -> int:
        """The size of a dense row."""
        return self.n_features * self.dtype.itemsize

    @property
    def stored_bytes(self) -> int:
        """The size of an average row as `Table.read` gives it."""
        return int(self.density * self.n_features * (self.dtype.itemsize + 4)) + 8 if self.sparse else self.row_bytes


class Table(ABC):
    """A run of rows in one container. Slices are cheap, and any thread may read them."""

    schema: Schema
    n_rows: int
    read_bytes = 0
    """The size below which a read costs more in overhead than in copying."""
    column_major = False
    """Whether it is quicker to read into an array in Fortran order."""

    @abstractmethod
    def slice(self, start: int, stop: int) -> "Table":
        """Rows `start` to `stop`, where `0 <= start <= stop <= n_rows`."""

    @abstractmethod
    def read(self) -> Array:
        """All the rows, in the schema's type, with NaN for missing values. It may be a view of the input."""

    def read_into(self, out: Array) -> None:
        """Fill a dense array, even if the rows are sparse."""
        out[...] = dense(self.read())
        self.release()

    def release(self) -> None:  # noqa: B027
        """Give back the memory that reading took."""

    def locate(self, row: int) -> str | None:
        """Where a row is stored, if that says more than its number in the whole input."""
        return None

    def labels(self, names: Sequence[str]) -> Iterator[Labels]:
        """Any columns as they are stored, features or not, for all the rows in order, in one or more batches."""
        raise ValueError(f"There is no column {names[0]!r}: only tables, data frames and AnnData have label columns.")


@dataclass(frozen=True, eq=False)
class Partition:
    """The rows that one task works on."""

    table: Table
    first_row: int = 0
    """The number of its first row in the whole input."""
    weights: np.ndarray | None = None

    def split(self, rows: int) -> Iterator["Partition"]:
        for start in range(0, self.table.n_rows, rows):
            stop = min(start + rows, self.table.n_rows)
            weights = None if self.weights is None else self.weights[start:stop]
            yield Partition(self.table.slice(start, stop), self.first_row + start, weights)

    def blocks(self, rows: int) -> Iterator[Block]:
        """Dense blocks of `rows` rows, and then what is left."""
        return (Block(dense(values), weights) for values, weights in self.stored_blocks(rows))

    def stored_blocks(self, rows: int) -> Iterator[Block]:
        """As `blocks`, but sparse if the table is."""
        blocks_per_read = max(1, self.table.read_bytes // (rows * self.table.schema.stored_bytes))
        for piece in self.split(rows * blocks_per_read):
            values = piece.table.read()
            weights = None if piece.weights is None else np.ascontiguousarray(piece.weights, np.float64)
            for start in range(0, values.shape[0], rows):
                stop = min(start + rows, values.shape[0])
                yield Block(row_range(values, start, stop), None if weights is None else weights[start:stop])
            piece.table.release()

    def locate(self, row: int) -> str:
        return self.table.locate(row) or f"row {self.first_row + row}"


class Source(ABC):
    """A whole input."""

    schema: Schema
    n_rows: int | None
    weights: np.ndarray | None = None
    repeatable = True
    """Whether it can be read twice."""
    lazy = False
    """Whether its rows exist only inside Dask's tasks."""
    task_bytes = 0
    """The memory that a task holds to read it."""
    paths: tuple[Path, ...] = ()
    """The files that hold it, if its partitions only name them and so can be read by another process."""

    @abstractmethod
    def partitions(self, rows: int) -> Iterator[Partition]:
        """The rows in order, in partitions of at most `rows`."""


class TableSource(Source):
    def __init__(self, table: Table) -> None:
        self.table = table
        self.schema = table.schema
        self.n_rows = table.n_rows
        self.task_bytes = 3 * min(table.read_bytes, table.n_rows * table.schema.stored_bytes)

    def partitions(self, rows: int) -> Iterator[Partition]:
        return Partition(self.table, 0, self.weights).split(rows)
