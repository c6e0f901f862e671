"""Turn generated IR into functions that Python can call."""

import ctypes
import gc
import math
import os
import threading
from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

from bigpca.kernels.simd import stored_code
from bigpca.kernels.simd.recipe import CACHE_LINE, Recipe
from bigpca.kernels.simd.targets import Target

Writer: TypeAlias = Callable[[ir.Module, Recipe], None]
"""Adds a program's functions to a module."""

COMPILING = threading.Lock()
if hasattr(os, "register_at_fork"):  # a child forked in mid-compilation would wait for ever, for this lock or LLVM's
    os.register_at_fork(before=COMPILING.acquire, after_in_parent=COMPILING.release, after_in_child=COMPILING.release)


class Program:
    """Native functions of integers. ctypes releases the GIL while one runs."""

    def __init__(self, write: Writer, recipe: Recipe) -> None:
        path = stored_code.path_for(f"{write.__module__}.{write.__qualname__} {recipe}")
        code, source = path and stored_code.load(path), ir.Module()
        if not code:
            write(source, recipe)
        machine = target_machine(recipe.target, llvm.get_process_triple())
        self.engine = llvm.create_mcjit_compiler(lower(source, machine), machine)  # it owns the code
        made: list[bytes] = []
        self.engine.set_object_cache(lambda _, new: made.append(new), lambda _: code)
        self.engine.finalize_object()
        if path and made:
            stored_code.save(path, made[0])
        self.functions: dict[str, Callable[..., None]] = {}

    def run(self, name: str, *arguments: int) -> None:
        if name not in self.functions:
            with COMPILING:
                address = self.engine.get_function_address(name)
            self.functions[name] = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(arguments))(address)
        self.functions[name](*arguments)


@cache
def cached_program(write: Writer, recipe: Recipe) -> Program:
    """The IR's many objects would set off a full garbage collection, which takes as long as compiling them."""
    collecting = gc.isenabled()
    try:
        gc.disable()
        return Program(write, recipe)
    finally:
        if collecting:
            gc.enable()


def compiled(write: Writer, recipe: Recipe) -> Program:
    """The program, compiled or loaded by the first thread to ask for it."""
    with COMPILING:
        return cached_program(write, recipe)


def target_machine(target: Target, triple: str) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    features = ",".join(f"+{name}" for name in target.features + target.tuning)
    return llvm.Target.from_triple(triple).create_target_machine(cpu="generic", features=features, jit=True)


def lower(source: ir.Module, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    """Parse a module and move its variables to registers. The IR is already vector code, so no more."""
    module = llvm.parse_assembly(str(source), llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module


class Buffer:
    """Zeros, if `cleared`, for native code. They start on a cache line, so that no vector straddles two."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, *, cleared: bool = True) -> None:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        raw = (np.zeros if cleared else np.empty)(size + CACHE_LINE, np.uint8)
        start = ctypes.addressof(ctypes.c_char.from_buffer(raw.data))  # `raw.ctypes` is slow to make
        self.address = start + -start % CACHE_LINE
        self.array = np.ndarray(shape, dtype, raw, self.address - start)

    def row_address(self, row: int) -> int:
        return self.address + row * self.array.strides[0]
