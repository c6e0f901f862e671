"""Compiling the CUDA sources in this folder, and calling their kernels."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from bigpca._util.arrays import Array

THREADS = 256
"""In a thread block, as in rows.cuh."""
RESIDENT_THREADS = 2**18
"""About as many as the largest GPUs run at once."""
C_TYPES = {"b1": "Bool", "f2": "Half", "f4": "float", "f8": "double"} | {
    f"{kind}{size}": f"{sign} {name}"
    for kind, sign in (("i", "signed"), ("u", "unsigned"))
    for size, name in ((1, "char"), (2, "short"), (4, "int"), (8, "long long"))
}


@dataclass(frozen=True)
class Program:
    """One of the .cu files, for rows of one type. CuPy compiles it on its first launch on each device."""

    file: str
    dtype: np.dtype
    macros: tuple[tuple[str, object], ...] = ()

    @property
    def source(self) -> str:
        lines = [f"#define {name} {value}" for name, value in (("STORED", c_type(self.dtype)), *self.macros)]
        return "\n".join(lines + [(files(__package__) / name).read_text("utf-8") for name in ("rows.cuh", self.file)])

    def launch(self, name: str, threads: int, *args: Any) -> None:
        """Queue a kernel on the current stream. An int arrives as `I`, a float as `double`, and None as null."""
        _kernel(self, name)((ceil_div(threads, THREADS),), (THREADS,), tuple(map(_argument, args)))


@cache
def _kernel(program: Program, name: str) -> Any:
    import cupy

    return cupy.RawKernel(program.source, name)


def _argument(value: Any) -> Any:
    if value is None or isinstance(value, int | np.integer):
        return np.int64(value or 0)
    return np.float64(value) if isinstance(value, float) else value


def c_type(dtype: np.dtype) -> str:
    return C_TYPES[f"{dtype.kind}{dtype.itemsize}"]


def described(values: Array) -> tuple[Any, ...]:
    """The arguments that rows.cuh calls ROWS."""
    return values, *values.shape, *(stride // values.itemsize for stride in values.strides)


def by_column(values: Array) -> bool:
    """Whether a column's values are closer together than a row's."""
    return abs(values.strides[0]) < abs(values.strides[1])


def column_parts(values: Array) -> int:
    """The threads that share the sum of each column. CuPy's own `sum(axis=0)` leaves most of a GPU idle."""
    return min(ceil_div(values.shape[0], 16), ceil_div(RESIDENT_THREADS, values.shape[1]))


def ceil_div(size: int, unit: int) -> int:
    return -(-size // unit)


def round_up(size: int, unit: int) -> int:
    return unit * ceil_div(size, unit)
