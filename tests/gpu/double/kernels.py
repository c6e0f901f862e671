"""NumPy models of the CUDA kernels. They check how each is launched, not the CUDA source itself."""

import ctypes
import re

import numpy as np

from tests.gpu.double.arrays import ndarray
from tests.gpu.double.streams import get_current_stream

FLOATS = {"half_bits": "f2", "float": "f4", "double": "f8"}
INTEGERS = {"char": 1, "short": 2, "int": 4, "long long": 8}
PARAMETER_TYPES = {"Block": np.ndarray, "long long": int, "double": float}


class RawModule:
    def __init__(self, code, options=()):
        self.code = code
        value = re.search(r"#define VALUE (.*)", code)[1]
        sign, _, integer = value.partition(" ")
        self.dtype = np.dtype(FLOATS.get(value) or f"{'i' if sign == 'signed' else 'u'}{INTEGERS[integer]}")

    def get_function(self, name):
        declared = re.search(rf"^{name}\((.*?)\)", self.code, re.MULTILINE | re.DOTALL)[1].split(",")
        return RawKernel(globals()[name], [text.strip().rsplit(" ", 1) for text in declared], self.dtype)


class RawKernel:
    max_dynamic_shared_size_bytes = 48 * 1024

    def __init__(self, model, parameters, dtype):
        self.model, self.parameters, self.dtype = model, parameters, dtype

    def __call__(self, grid, block, args, shared_mem=0):
        assert min(grid) >= 1 and max(grid[1:], default=1) < 2**16 and shared_mem <= self.max_dynamic_shared_size_bytes
        get_current_stream().synchronize()
        named = {}
        for (kind, name), value in zip(self.parameters, args, strict=True):
            assert type(value) is (ndarray if "*" in kind else PARAMETER_TYPES[kind]), f"{name} is a {type(value)}"
            named[name] = value.memory if "*" in kind else Block(value, self.dtype) if kind == "Block" else value
        with np.errstate(all="ignore"):
            self.model(grid, **named)


class Block:
    def __init__(self, struct, dtype):
        (values, roots), shape, strides = struct[0].tolist()
        self.values = at_address(values, dtype, shape, strides)
        self.roots = at_address(roots, np.dtype(float), (shape[0], 1), (1, 0)) if roots else 1.0

    def minus(self, origin):
        if self.values.dtype.kind == "f" or self.values.itemsize < 8:
            return self.values - origin
        low = self.values % 2048
        return (self.values - low - origin) + low


def at_address(address, dtype, shape, strides):
    first = np.frombuffer((ctypes.c_char * dtype.itemsize).from_address(int(address)), dtype)
    return np.lib.stride_tricks.as_strided(first, shape, np.multiply(strides, dtype.itemsize), writeable=False)


def survey(grid, block, anchor, across, parts):
    assert 256 % across == 0 and grid[0] * across >= block.values.shape[1] and parts.shape[1] == grid[1]
    distances = block.roots * block.minus(block.values[anchor].astype(float))
    parts[:] = 0
    parts[:, 0] = np.transpose([(block.roots * distances).sum(0), distances.min(0), distances.max(0)])


def settle(grid, block, anchor, parts, n_parts, weight, least_root, most_root, exact, table):
    assert parts.shape[:2] == (grid[0], n_parts)
    offset = parts[..., 0].sum(1) / weight
    shifts = np.outer([least_root, most_root], offset)
    reach = np.maximum(parts[..., 2].max(1) - shifts.min(0), shifts.max(0) - parts[..., 1].min(1))
    table[0], table[1] = block.values[anchor], offset
    table[2], table[3] = (1, offset - np.rint(offset)) if exact else (reach / 32600, 0)


def centre(grid, block, table, across, centred):
    assert grid[0] * across >= block.values.shape[1]
    centred[:] = block.roots * (block.minus(table[0]) - table[1])


def project(grid, block, origin, matrix, bias, n_outputs, wide_out, out, finite):
    assert grid[0] == -(-len(out) // 256) * -(-n_outputs // 32) and out.itemsize == (8 if wide_out else 4)
    assert all(array.flags.c_contiguous for array in (origin, matrix, bias, out))
    out[:] = block.minus(origin.astype(float)).astype(origin.dtype) @ matrix + bias
    finite &= np.isfinite(out).all()


def pack(grid, block, table, exact, seed, panels, fragments, packed):
    rows, d = block.values.shape
    assert 8 * grid[0] >= fragments and packed.nbytes == 1024 * fragments
    levels = block.roots * (block.minus(table[0]) - (table[1] - table[3])) * np.where(table[2] > 0, 1 / table[2], 0)
    noise = 0 if exact else np.random.default_rng(seed).random((rows, d)) - 0.5
    assert not (np.abs(levels) > 32601).any()
    packed[:] = 0
    packed.view(np.int16).reshape(-1, 16 * panels)[:rows, :d] = np.rint(levels + noise)


def multiply(grid, packed, panels, stages, run, d, products):
    side = -(-d // 128)
    assert grid[0] == side * (side + 1) // 2 and (grid[1] - 1) * run < stages <= grid[1] * run and 64 * run < 2**16
    levels = packed.view(np.int16).reshape(64 * stages, 16 * panels)[:, :d].astype(float)
    products += np.triu(levels.T @ levels).astype(np.int64)


def flush(grid, products, table, rows, d, scatter):
    assert 256 * grid[0] >= d * d
    scatter += np.triu((products - rows * np.outer(table[3], table[3])) * np.outer(table[2], table[2]))
