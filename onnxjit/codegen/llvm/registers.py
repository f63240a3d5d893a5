"""LLVM values with Python's operators, so that a kernel function reads like its formula."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir

from onnxjit.ir.scalars import conversion_width
from onnxjit.ir.types import BOOL, INT32, DType

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


def llvm_type(dtype: DType, lanes: int | None = None) -> ir.Type:
    if dtype.kind == "f":
        scalar = ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    else:
        scalar = ir.IntType(1 if dtype.kind == "b" else 8 * dtype.itemsize)
    return ir.VectorType(scalar, lanes) if lanes else scalar


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    module = builder.module
    return builder.call(module.globals.get(name) or ir.Function(module, kind, name), arguments)


def stack_slot(builder: ir.IRBuilder, kind: ir.Type, count: int) -> ir.AllocaInstr:
    """Room for `count` values. It is made on entry, so that a loop does not grow the stack."""
    with builder.goto_entry_block():
        return builder.alloca(kind, count)


@dataclass(frozen=True, eq=False)
class Reg:
    """A scalar, or a vector of any length, which LLVM spreads over as many registers as needed."""

    builder: ir.IRBuilder
    value: ir.Value
    dtype: DType

    @property
    def lanes(self) -> int | None:
        return self.value.type.count if isinstance(self.value.type, ir.VectorType) else None

    @property
    def suffix(self) -> str:
        """How LLVM spells this type in the name of an intrinsic."""
        return f"v{self.lanes}" * bool(self.lanes) + llvm_type(self.dtype).intrinsic_name

    def holding(self, value: ir.Value, dtype: DType | None = None) -> Reg:
        return Reg(self.builder, value, dtype or self.dtype)

    def like(self, other: Operand) -> Reg:
        """`other` with this type and length."""
        if not isinstance(other, Reg):
            number = float(other) if self.dtype.kind == "f" else int(other)
            other = self.holding(llvm_type(self.dtype)(number))
        return other.cast(self.dtype).splat(self.lanes)

    def splat(self, lanes: int | None) -> Reg:
        if self.lanes or not lanes:
            return self
        one = self.builder.insert_element(llvm_type(self.dtype, 1)(None), self.value, I32(0))
        everywhere = llvm_type(INT32, lanes)(None)
        return self.holding(self.builder.shuffle_vector(one, one, everywhere))

    def lane(self, number: int) -> Reg:
        """A scalar is every lane of itself."""
        if not self.lanes:
            return self
        return self.holding(self.builder.extract_element(self.value, I32(number)))

    def shuffle(self, order: Sequence[int], other: Reg | None = None) -> Reg:
        """Picks lanes by number; those of `other` follow our own."""
        picks = llvm_type(INT32, len(order))(list(order))
        return self.holding(self.builder.shuffle_vector(self.value, (other or self).value, picks))

    def pieces(self, lanes: int) -> list[Reg]:
        return [self.shuffle(range(at, at + lanes)) for at in range(0, self.lanes or 0, lanes)]

    def view(self, dtype: DType) -> Reg:
        """The same bits as another type."""
        lanes = self.lanes and self.lanes * self.dtype.itemsize // dtype.itemsize
        return self.holding(self.builder.bitcast(self.value, llvm_type(dtype, lanes)), dtype)

    def cast(self, dtype: DType) -> Reg:
        old = self.dtype
        if dtype == old:
            return self
        if dtype.kind == "b":
            return self.compare("!=", 0)
        if old.kind == "f" and dtype.kind != "f":
            return self._truncated(conversion_width(dtype)).cast(dtype)
        if dtype.kind == "f" and old.kind != "f":
            name = "sitofp" if old.kind == "i" else "uitofp"
        elif dtype.itemsize < old.itemsize:
            name = "fptrunc" if old.kind == "f" else "trunc"
        else:
            name = {"f": "fpext", "i": "sext"}.get(old.kind, "zext")
        converted = getattr(self.builder, name)(self.value, llvm_type(dtype, self.lanes))
        return self.holding(converted, dtype)

    def _truncated(self, dtype: DType) -> Reg:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        convert = self.builder.fptosi if dtype.kind == "i" else self.builder.fptoui
        whole = self.holding(convert(self.value, llvm_type(dtype, self.lanes)), dtype)
        return ((self >= low) & (self < high + 1)).select(whole, low)

    def instruction(self, name: str, other: Operand) -> Reg:
        return self.holding(getattr(self.builder, name)(self.value, self.like(other).value))

    def intrinsic(self, name: str, *others: Operand) -> Reg:
        values = [self.value, *(self.like(other).value for other in others)]
        return self.holding(
            call(self.builder, f"llvm.{name}.{self.suffix}", values[0].type, *values)
        )

    def compare(self, relation: str, other: Operand) -> Reg:
        if self.dtype.kind == "f":
            name = "fcmp_unordered" if relation == "!=" else "fcmp_ordered"
        else:
            name = "icmp_signed" if self.dtype.kind == "i" else "icmp_unsigned"
        holds = getattr(self.builder, name)(relation, self.value, self.like(other).value)
        return self.holding(holds, BOOL)

    def select(self, then: Operand, otherwise: Operand) -> Reg:
        model = then if isinstance(then, Reg) else otherwise
        assert isinstance(model, Reg)
        choices = (model.like(choice).value for choice in (then, otherwise))
        return model.holding(self.builder.select(self.value, *choices))

    def any(self) -> Reg:
        bits = self.builder.bitcast(self.value, ir.IntType(self.lanes))
        return self.holding(self.builder.icmp_unsigned("!=", bits, bits.type(0)))

    def times_plus(self, factor: Operand, addend: Operand) -> Reg:
        """Fused, where the processor can."""
        return self.intrinsic("fmuladd", factor, addend)

    def _arithmetic(self, name: str, other: Operand) -> Reg:
        return self.instruction("f" * (self.dtype.kind == "f") + name, other)

    def __add__(self, other: Operand) -> Reg:
        return self._arithmetic("add", other)

    def __sub__(self, other: Operand) -> Reg:
        return self._arithmetic("sub", other)

    def __mul__(self, other: Operand) -> Reg:
        return self._arithmetic("mul", other)

    def __truediv__(self, other: Operand) -> Reg:
        return self.instruction("fdiv", other)

    def __neg__(self) -> Reg:
        return self.like(-0.0) - self  # NVVM's LLVM is older than fneg

    def __abs__(self) -> Reg:
        return self.intrinsic("fabs") if self.dtype.kind == "f" else (self < 0).select(-self, self)

    def __and__(self, other: Operand) -> Reg:
        return self.instruction("and_", other)

    def __or__(self, other: Operand) -> Reg:
        return self.instruction("or_", other)

    def __xor__(self, other: Operand) -> Reg:
        return self.instruction("xor", other)

    def __invert__(self) -> Reg:
        return self ^ -1

    def __lshift__(self, other: Operand) -> Reg:
        return self.instruction("shl", other)

    def __rshift__(self, other: Operand) -> Reg:
        return self.instruction("ashr" if self.dtype.kind == "i" else "lshr", other)

    def __lt__(self, other: Operand) -> Reg:
        return self.compare("<", other)

    def __le__(self, other: Operand) -> Reg:
        return self.compare("<=", other)

    def __gt__(self, other: Operand) -> Reg:
        return self.compare(">", other)

    def __ge__(self, other: Operand) -> Reg:
        return self.compare(">=", other)


Operand: TypeAlias = Reg | int | float


def pack(*scalars: Reg) -> Reg:
    first = scalars[0]
    vector = llvm_type(first.dtype, len(scalars))(None)
    for number, scalar in enumerate(scalars):
        vector = first.builder.insert_element(vector, first.like(scalar).value, I32(number))
    return first.holding(vector)


def join(pieces: Sequence[Reg]) -> Reg:
    """One vector from several."""
    if len(pieces) == 1:
        return pieces[0]
    low, high = join(pieces[: len(pieces) // 2]), join(pieces[len(pieces) // 2 :])
    short, long = low.lanes or 0, high.lanes or 0
    low = low.shuffle([*range(short), *[0] * (long - short)])  # a shuffle takes equal lengths
    return low.shuffle([*range(short), *range(long, 2 * long)], high)


@dataclass(frozen=True, eq=False)
class Pointer:
    """The address of elements of `dtype`, to which offsets can be added."""

    builder: ir.IRBuilder
    value: ir.Value
    dtype: DType

    @property
    def stored(self) -> DType:
        """A bool is a bit in a register and a byte in memory."""
        return np.dtype(np.uint8) if self.dtype.kind == "b" else self.dtype

    def __add__(self, offset: Reg | int) -> Pointer:
        step: Any = (
            offset.cast(np.dtype(np.int64)).value if isinstance(offset, Reg) else I64(offset)
        )
        return Pointer(self.builder, self.builder.gep(self.value, [step]), self.dtype)

    def to(self, lanes: int | None) -> ir.Value:
        return self.builder.bitcast(self.value, llvm_type(self.stored, lanes).as_pointer())

    def load(self, lanes: int | None = None) -> Reg:
        loaded = self.builder.load(self.to(lanes), align=1)
        return Reg(self.builder, loaded, self.stored).cast(self.dtype)

    def store(self, value: Reg) -> None:
        stored = value.cast(self.dtype).cast(self.stored)
        self.builder.store(stored.value, self.to(value.lanes), align=1)
