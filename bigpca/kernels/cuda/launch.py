"""Compiling the CUDA sources in this folder, and calling them."""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from bigpca.arrays import Array
from bigpca.cuda import require_cupy

THREADS = 256
BLOCK_STRUCT = np.dtype([("pointers", np.uint64, 2), ("shape", np.int64, 2), ("strides", np.int64, 2)])
C_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}
C_FLOATS = {2: "half_bits", 4: "float", 8: "double"}


def c_type(dtype: np.dtype) -> str:
    sign = "signed" if dtype.kind == "i" else "unsigned"
    return C_FLOATS[dtype.itemsize] if dtype.kind == "f" else f"{sign} {C_INTEGERS[dtype.itemsize]}"


def source_code(file: str, dtype: np.dtype, **macros: object) -> str:
    """One of the .cu files, for blocks of type `dtype`."""
    lines = [f"#define {name} {value}" for name, value in {"VALUE": c_type(dtype), **macros}.items()]
    texts = [(files(__package__) / name).read_text() for name in ("columns.cuh", file)]
    return "\n".join(lines + texts)


class Program:
    """The kernels of one file, compiled for one type and GPU."""

    def __init__(self, code: str) -> None:
        module = require_cupy().RawModule(code=code, options=("-std=c++17",))
        self.function = cache(module.get_function)

    def launch(self, name: str, grid: tuple[int, ...], *args: Any, shared_bytes: int = 0) -> None:
        """Queue a kernel on the current stream. Python integers arrive as `long long`, floats as `double`."""
        kernel = self.function(name)
        if shared_bytes:
            kernel.max_dynamic_shared_size_bytes = shared_bytes
        kernel(grid, (THREADS,), args, shared_mem=shared_bytes)


@cache
def program(file: str, dtype: np.dtype, device: int, **macros: object) -> Program:
    return Program(source_code(file, dtype, **macros))


@cache
def attributes(device: int) -> dict[str, int]:
    return require_cupy().cuda.Device(device).attributes


def block_struct(values: Array, roots: Array | None) -> np.ndarray:
    """The `Block` of columns.cuh. It holds bare pointers, so the arrays must outlive the launch."""
    pointers = values.data.ptr, 0 if roots is None else roots.data.ptr
    strides = [stride // values.itemsize for stride in values.strides]
    return np.array([(pointers, values.shape, strides)], BLOCK_STRUCT)


def is_column_major(values: Array) -> bool:
    return abs(values.strides[0]) < abs(values.strides[1])


def ceil_div(size: int, unit: int) -> int:
    return -(-size // unit)
