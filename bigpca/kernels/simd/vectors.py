"""Typed scalars, vectors and pointers over LLVM's IR builder, so that a generator reads like its loops.

Arithmetic on a `Value` emits an instruction. `for i in code.range(n)` emits a loop and runs its Python
body once; a loop over Python's own `range` is unrolled. Element types are NumPy's.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

Operand: TypeAlias = "Value | float"
Integer = TypeVar("Integer", int, "Value")
"""A size or an address, as Python passes it or as generated code sees it."""

INDEX = np.dtype(np.int64)
ADDRESS = ir.PointerType()
INT32 = ir.IntType(32)
FLOATS = {2: ir.HalfType(), 4: ir.FloatType(), 8: ir.DoubleType()}


@cache
def ir_type(dtype: np.dtype, width: int = 1) -> ir.Type:
    element = FLOATS[dtype.itemsize] if dtype.kind == "f" else ir.IntType(8 * dtype.itemsize)
    return element if width == 1 else ir.VectorType(element, width)


@cache
def ir_constant(numbers: tuple[float, ...], dtype: np.dtype) -> ir.Constant:
    """Cached, because spelling out vectors is much of the time that it takes to write a program."""
    elements = np.array(numbers, dtype).tolist()
    return ir_type(dtype, len(elements))(elements if len(elements) > 1 else elements[0])


def operator(floating: str | None, signed: str, unsigned: str | None = None) -> Callable[..., Value]:
    """A method that emits the named instruction for its kind of number."""

    def emit(self: Value, other: Operand) -> Value:
        name = {"f": floating, "i": signed, "u": unsigned or signed}[self.dtype.kind]
        return self.with_ir(getattr(self.code.builder, str(name))(self.ir, self.like(other).ir))

    return emit


class Value:
    """A scalar or a vector. The right operand of an operator may be a scalar or a Python number."""

    def __init__(self, code: Code, value: ir.Value, dtype: DTypeLike) -> None:
        self.code, self._ir, self.dtype = code, value, np.dtype(dtype)

    @property
    def ir(self) -> Any:
        return self._ir

    @property
    def width(self) -> int:
        return getattr(self._ir.type, "count", 1)

    __add__ = operator("fadd", "add")
    __sub__ = operator("fsub", "sub")
    __mul__ = operator("fmul", "mul")
    __truediv__ = operator("fdiv", "sdiv", "udiv")
    __floordiv__ = __truediv__
    __and__ = operator(None, "and_")
    __or__ = operator(None, "or_")
    __xor__ = operator(None, "xor")
    __lshift__ = operator(None, "shl")
    __rshift__ = operator(None, "ashr", "lshr")

    def __lt__(self, other: Operand) -> Value:
        builder = self.code.builder
        compare = {"f": builder.fcmp_ordered, "i": builder.icmp_signed, "u": builder.icmp_unsigned}
        return Value(self.code, compare[self.dtype.kind]("<", self.ir, self.like(other).ir), bool)

    def __gt__(self, other: Operand) -> Value:
        return Value.__lt__(self.like(other), self)  # `<` would come back here if this is a `Variable`

    def __abs__(self) -> Value:
        return self.intrinsic("fabs") if self.dtype.kind == "f" else self.max(self.like(0) - self)

    def is_nan(self) -> Value:
        return Value(self.code, self.code.builder.fcmp_unordered("uno", self.ir, self.ir), bool)

    def sqrt(self) -> Value:
        return self.intrinsic("sqrt")

    def rint(self) -> Value:
        return self.intrinsic("rint")

    def fma(self, factor: Operand, addend: Operand) -> Value:
        """`self * factor + addend`, rounded once."""
        return self.intrinsic("fma", factor, addend)

    def where(self, condition: Value, otherwise: Operand) -> Value:
        return self.with_ir(self.code.builder.select(condition.ir, self.ir, self.like(otherwise).ir))

    def min(self, other: Operand) -> Value:
        return self.where(self < other, other)

    def max(self, other: Operand) -> Value:
        return self.where(self > other, other)

    def largest(self) -> Value:
        """Of the lanes of a vector of signed integers."""
        return self.with_ir(self.code.call(f"llvm.vector.reduce.smax.{self.suffix}", ir_type(self.dtype), [self.ir]))

    def astype(self, dtype: DTypeLike) -> Value:
        """A float that becomes an integer must be in its range."""
        old, new = self.dtype, np.dtype(dtype)
        if old.kind == "f":
            name = "fptosi" if new.kind != "f" else "fpext" if new.itemsize > old.itemsize else "fptrunc"
        elif new.kind == "f":
            name = "sitofp" if old.kind == "i" else "uitofp"
        else:
            name = "trunc" if new.itemsize < old.itemsize else "sext" if old.kind == "i" else "zext"
        return Value(self.code, getattr(self.code.builder, name)(self.ir, ir_type(new, self.width)), new)

    def view(self, dtype: DTypeLike) -> Value:
        """The same bits as another type."""
        new = np.dtype(dtype)
        width = self.width * self.dtype.itemsize // new.itemsize
        return Value(self.code, self.code.builder.bitcast(self.ir, ir_type(new, width)), new)

    def shuffle(self, other: Value, lanes: Sequence[int]) -> Value:
        """The chosen lanes of this vector and `other`, laid end to end."""
        choice = ir_constant(tuple(lanes), np.dtype(np.int32))
        return self.with_ir(self.code.builder.shuffle_vector(self.ir, other.ir, choice))

    def splat(self, width: int) -> Value:
        zeros = self.code.constant(0, self.dtype, width)
        first = self.with_ir(self.code.builder.insert_element(zeros.ir, self.ir, INT32(0)))
        return first.shuffle(first, [0] * width)

    def like(self, other: Operand) -> Value:
        """`other` with this value's type and width."""
        if not isinstance(other, Value):
            return self.code.constant(other, self.dtype, self.width)
        return other if other.width == self.width else other.splat(self.width)

    def with_ir(self, value: Any) -> Value:
        return Value(self.code, value, self.dtype)

    def intrinsic(self, name: str, *others: Operand) -> Value:
        operands = [self.ir, *(self.like(other).ir for other in others)]
        return self.with_ir(self.code.call(f"llvm.{name}.{self.suffix}", operands[0].type, operands))

    @property
    def suffix(self) -> str:
        """How LLVM spells this type in the name of an intrinsic."""
        element = f"{'f' if self.dtype.kind == 'f' else 'i'}{8 * self.dtype.itemsize}"
        return element if self.width == 1 else f"v{self.width}{element}"


class Variable(Value):
    """A value that a loop can change. The compiler keeps it in a register."""

    def __init__(self, initial: Value) -> None:
        super().__init__(initial.code, initial.ir, initial.dtype)
        self.slot = self.code.local(self.dtype, self.width)
        self.set(initial)

    @property
    def ir(self) -> Any:
        return self.slot.load(self.width).ir

    def set(self, value: Value) -> None:
        self.slot.store(value)

    def __iadd__(self, other: Operand) -> Self:  # type: ignore[misc]
        self.set(self + other)
        return self


class Pointer:
    """An address of elements of one type. It need not be aligned."""

    def __init__(self, code: Code, address: Any, dtype: DTypeLike) -> None:
        self.code, self.address, self.dtype = code, address, np.dtype(dtype)

    def __add__(self, elements: Operand) -> Pointer:
        offset = self.code.index(elements).ir
        address = self.code.builder.gep(self.address, [offset], source_etype=ir_type(self.dtype))
        return Pointer(self.code, address, self.dtype)

    def __getitem__(self, index: Operand) -> Value:
        return (self + index).load()

    def index(self, place: Operand) -> Value:
        """An integer element, in the type of sizes and offsets."""
        return self[place].astype(INDEX)

    def view(self, dtype: DTypeLike) -> Pointer:
        return Pointer(self.code, self.address, dtype)

    def as_integer(self) -> Value:
        return Value(self.code, self.code.builder.ptrtoint(self.address, ir_type(INDEX)), INDEX)

    def skip_bytes(self, count: Operand) -> Pointer:
        return (self.view(np.uint8) + count).view(self.dtype)

    def load(self, width: int = 1, mask: Value | None = None) -> Value:
        """Lanes outside `mask` are zero, and their memory is not touched."""
        if self.dtype.kind == "b":  # as in NumPy, any byte but zero is true
            return self.view(np.uint8).load(width, mask).min(1)
        kind = ir_type(self.dtype, width)
        if mask is None:
            return Value(self.code, self.code.builder.load(self.address, typ=kind, align=1), self.dtype)
        zeros = self.code.constant(0, self.dtype, width)
        operands = [self.address, INT32(1), mask.ir, zeros.ir]
        return zeros.with_ir(self.code.call(f"llvm.masked.load.{zeros.suffix}.p0", kind, operands))

    def store(self, value: Value, mask: Value | None = None) -> None:
        if mask is None:
            self.code.builder.store(value.ir, self.address, align=1)
        else:
            operands = [value.ir, self.address, INT32(1), mask.ir]
            self.code.call(f"llvm.masked.store.{value.suffix}.p0", ir.VoidType(), operands)

    def prefetch(self, *, nearest: bool = False) -> None:
        """Ask for this line in the second cache, or the `nearest`. Any address will do: a prefetch cannot fault."""
        read, locality, data = INT32(0), INT32(3 if nearest else 2), INT32(1)
        self.code.call("llvm.prefetch.p0", ir.VoidType(), [self.address, read, locality, data])


class Code:
    """A function being written. It takes 64-bit integers, which may be addresses, and returns nothing."""

    def __init__(self, module: ir.Module, name: str, n_arguments: int) -> None:
        signature = ir.FunctionType(ir.VoidType(), [ir_type(INDEX)] * n_arguments)
        self.function = ir.Function(module, signature, name)
        self.arguments = [Value(self, argument, INDEX) for argument in self.function.args]
        self.entry = ir.IRBuilder(self.function.append_basic_block())
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        self.entry.position_before(self.entry.branch(self.builder.block))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.builder.ret_void()

    def constant(self, number: float, dtype: DTypeLike, width: int = 1) -> Value:
        return Value(self, ir_constant((number,) * width, np.dtype(dtype)), dtype)

    def index(self, number: Operand) -> Value:
        return number if isinstance(number, Value) else self.constant(number, INDEX)

    def lane_numbers(self, width: int) -> Value:
        return Value(self, ir.VectorType(INT32, width)(list(range(width))), np.uint32)

    def pointer(self, address: Value, dtype: DTypeLike) -> Pointer:
        return Pointer(self, self.builder.inttoptr(address.ir, ADDRESS), dtype)

    def local(self, dtype: np.dtype, count: int) -> Pointer:
        """Room on the stack for `count` elements."""
        is_vector = count * dtype.itemsize <= 128  # a longer one would be padded and aligned to a power of two
        slot = self.entry.alloca(ir_type(dtype, count) if is_vector else ir.ArrayType(ir_type(dtype), count))
        slot.type, slot.align = ADDRESS, 16
        return Pointer(self, slot, dtype)

    def call(self, name: str, result: ir.Type, operands: Sequence[Any]) -> Any:
        module = self.function.module
        if name not in module.globals:
            ir.Function(module, ir.FunctionType(result, [operand.type for operand in operands]), name)
        return self.builder.call(module.globals[name], operands)

    def run(self, name: str, *arguments: Operand) -> None:
        """Call a function that another `Code` wrote."""
        self.call(name, ir.VoidType(), [self.index(argument).ir for argument in arguments])

    def when(self, condition: Value) -> AbstractContextManager[None]:
        return self.builder.if_then(condition.ir)

    def range(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Value]:
        counter = Variable(self.index(start))
        body, after = self.builder.append_basic_block(), self.builder.append_basic_block()
        self.builder.cbranch((counter < stop).ir, body, after)
        self.builder.position_at_end(body)
        yield counter.with_ir(counter.ir)
        counter += step
        self.builder.cbranch((counter < stop).ir, body, after)
        self.builder.position_at_end(after)

    def vectors(self, count: Value, width: int) -> Iterator[tuple[Value, Value | None]]:
        """Cover `count` elements with a loop over whole vectors, then one under a mask if any are left."""
        whole = count & -width
        for start in self.range(0, whole, width):
            yield start, None
        with self.when(whole < count):
            yield whole, self.lane_numbers(width) < (count - whole).astype(np.uint32)
