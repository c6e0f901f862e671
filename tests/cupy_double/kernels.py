"""CUDA source compiled for the CPU by g++, with each argument checked against the kernel's parameters."""

import ctypes
import hashlib
import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tests.cupy_double.arrays import current_device, ndarray
from tests.cupy_double.streams import get_current_stream

PRELUDE = Path(__file__).with_name("cuda.h").read_text()
LIBRARIES = Path(__file__).parents[2] / ".pytest_cache" / "kernels"
ENTRY = """
extern "C" bool run_{0}(unsigned blocks, unsigned threads, const long long* words) {{
    return run({0}, blocks, threads, words);
}}
extern "C" const char* parameters_{0}() {{ return parameters({0}); }}
"""
KERNEL = re.compile(r"__global__ void\s+(?:__launch_bounds__\(.*\)\s+)?(\w+)\((?s:.*?)\n}")
STORED_AS = {
    "bool": "?",
    "Bool": "?",
    "Half": "f2",
    "float": "f4",
    "double": "f8",
    "Bytes": "i1",
    "signed char": "i1",
    "short int": "i2",
    "int": "i4",
    "long long int": "i8",
    "unsigned char": "u1",
    "short unsigned int": "u2",
    "unsigned int": "u4",
    "long long unsigned int": "u8",
}


@cache
def library(code):
    def for_cpu(kernel):
        text = kernel[0].replace("void", "Cooperating", 1) if "__syncthreads" in kernel[0] else kernel[0]
        return text + ENTRY.format(kernel[1])

    text = PRELUDE + KERNEL.sub(for_cpu, code.replace('extern "C" ', ""))
    flags = ["-std=c++20", "-O1", "-w", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-fno-gnu-unique"]
    flags += os.environ.get("CXXFLAGS", "").split()
    path = LIBRARIES / f"{hashlib.sha256(repr((text, flags, os.uname().machine)).encode()).hexdigest()[:24]}.so"
    if not path.exists():
        if not shutil.which("g++"):
            pytest.skip("needs g++ to run CUDA kernels on the CPU")
        LIBRARIES.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        subprocess.run(["g++", *flags, "-xc++", "-", "-o", draft], input=text, text=True, check=True)
        draft.replace(path)
    return ctypes.CDLL(str(path))


class RawKernel:
    def __init__(self, code, name):
        self.code, self.name = code, name

    def __call__(self, grid, block, args):
        compiled = library(self.code)
        describe, run = getattr(compiled, f"parameters_{self.name}"), getattr(compiled, f"run_{self.name}")
        describe.restype, run.restype = ctypes.c_char_p, ctypes.c_bool
        kinds = re.search(r"A = \{(.*)\}", describe().decode())[1].split(", ")
        words = np.array([word(kind, arg) for kind, arg in zip(kinds, args, strict=True)], np.int64)
        [blocks], [threads], held = grid, block, [getattr(arg, "memory", None) for arg in args]
        assert 0 < blocks < 2**31 and 0 < threads <= 1024

        def launch():
            assert run(blocks, threads, ctypes.c_void_p(words.ctypes.data)), "a barrier that only some threads reach"
            held.clear()

        get_current_stream().defer(launch)


def word(kind, arg):
    """The argument's eight bytes. CuPy itself checks nothing, and passes a view as its first value's address."""
    dtype = np.dtype(STORED_AS[kind.removeprefix("const ").removesuffix("*")])
    if not kind.endswith("*"):
        assert type(arg) is dtype.type, f"{arg!r} was given for {kind}"
        return arg.view(np.int64)
    if type(arg) is np.int64 and arg == 0:
        return arg
    assert isinstance(arg, ndarray) and arg.dtype == dtype, f"{arg!r} was given for {kind}"
    assert arg.device.id == current_device()
    assert kind.startswith("const") or arg.flags.c_contiguous
    return arg.data.ptr
