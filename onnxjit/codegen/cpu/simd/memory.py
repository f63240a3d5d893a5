"""Loads and stores. `lanes` is a number of lanes, or a mask of those that take part."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from onnxjit.codegen.cpu.simd.module import target_of
from onnxjit.codegen.llvm.builtin import Typed, Vector, builtin, element, lanes_of, numeric
from onnxjit.codegen.llvm.registers import (
    I8,
    I32,
    I64,
    Pointer,
    Reg,
    call,
    llvm_type,
    pack,
    stack_slot,
)
from onnxjit.executable.memory import ALIGNMENT
from onnxjit.ir.types import BOOL, INT64

UINT32 = np.dtype(np.uint32)


def _count(lanes: Any) -> int | None:
    return None if lanes is None else lanes_of(lanes) or lanes.literal_value


@builtin
def load(pointer: Any, offset: Any, lanes: Any = None) -> Typed:
    """One element, or consecutive ones, or those at a vector of offsets.

    Idle lanes are 0 among consecutive ones, and junk otherwise.
    """
    count = _count(lanes)

    def emit(base: Pointer, at: Reg, mask: Reg | None = None) -> Reg:
        mask = mask if mask and mask.lanes else None
        if at.lanes:
            return gather(base, at, mask)
        return masked_load(base + at, mask) if mask else (base + at).load(count)

    return numeric(element(pointer), count), emit


@builtin
def load_every(pointer: Any, offset: Any, step: Any, lanes: Any) -> Typed:
    """Elements `step` apart, picked from one wide load that masks out those between."""
    count, apart = _count(lanes) or 0, step.literal_value
    width = count << (apart - 1).bit_length()  # LLVM wants a power of two
    wanted = range(0, count * apart, apart)
    spread = [wanted.index(at) if at in wanted else count for at in range(width)]

    def emit(base: Pointer, at: Reg, _: Reg, mask: Reg) -> Reg:
        mask = mask if mask.lanes else leading(mask, count)
        return masked_load(base + at, mask.shuffle(spread, mask.like(False))).shuffle(wanted)

    return numeric(element(pointer), count), emit


@builtin
def store(pointer: Any, offset: Any, value: Any, lanes: Any = None) -> Typed:
    """The reverse of `load`. A scalar value goes to every lane. A mask is one of `first`."""
    count = _count(lanes)

    def emit(base: Pointer, at: Reg, stored: Reg, mask: Reg | None = None) -> None:
        stored = stored.cast(base.dtype).splat(count)
        mask = mask if mask and mask.lanes else None
        if at.lanes:
            _scatter(base, at, stored, mask)
        elif mask:
            _masked_store(base + at, stored, mask)
        else:
            (base + at).store(stored)

    return types.void, emit


@builtin
def first(count: Any, lanes: Any) -> Typed:
    """A mask of the first `count` lanes. `count` is at least 0, and may exceed `lanes`."""
    return Vector(BOOL, lanes.literal_value), lambda n, _: leading(n, lanes.literal_value)


@builtin
def between(low: Any, high: Any, lanes: Any) -> Typed:
    """A mask of the lanes from `low`, which is one of them, to `high`, which may be past them all.

    It is one comparison, so that a wide one stays in the registers of what it selects.
    """
    count = lanes.literal_value

    def emit(start: Reg, stop: Reg, _: Reg) -> Reg:
        places = Reg(start.builder, llvm_type(UINT32, count)(list(range(count))), UINT32)
        return places - start < (stop > count).select(count, stop) - start

    return Vector(BOOL, count), emit


@builtin
def carve(pointer: Any, offset: Any, example: Any) -> Typed:
    """A pointer `offset` elements further on, to elements of the type of `example`."""
    dtype = element(example)

    def emit(base: Pointer, at: Reg, _: Reg) -> ir.Value:
        return Pointer(base.builder, (base + at).value, dtype).to(None)

    return types.CPointer(numeric(dtype)), emit


@builtin
def advance(pointer: Any, offset: Any) -> Typed:
    return pointer, lambda base, at: base + at


@builtin
def local(count: Any, example: Any) -> Typed:
    """A small array on the stack, which becomes registers once its loops are unrolled."""
    dtype = element(example)

    def emit(size: Reg, _: Any) -> ir.Value:
        array = stack_slot(size.builder, llvm_type(dtype), count.literal_value)
        array.align = target_of(size.builder).vector_bytes
        return array

    return types.CPointer(numeric(dtype)), emit


@builtin
def prefetch(pointer: Any, offset: Any, count: Any = None) -> Typed:
    """Asks for an element, or `count` of them, in the second-level cache. They need not exist."""
    lines = range(0, _count(count) or 1, ALIGNMENT // element(pointer).itemsize)

    def emit(base: Pointer, at: Reg, *_: Reg) -> None:
        for line in lines:
            address = base.builder.bitcast((base + at + line).value, I8.as_pointer())
            call(base.builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(2), I32(1))

    return types.void, emit


def leading(count: Reg, lanes: int) -> Reg:
    """Built from an integer, which is what a mask register holds and what a branch can test."""
    builder = count.builder
    bits = (count >= lanes).select(-1, (count.like(1) << count) - 1)
    narrow = builder.trunc(bits.value, ir.IntType(lanes))
    return count.holding(builder.bitcast(narrow, llvm_type(BOOL, lanes)), BOOL)


def masked_load(pointer: Pointer, mask: Reg) -> Reg:
    zeros = Reg(mask.builder, llvm_type(pointer.stored, mask.lanes)(None), pointer.stored)

    def partly() -> ir.Value:
        arguments = pointer.to(mask.lanes), I32(1), mask.value, zeros.value
        return call(
            mask.builder, f"llvm.masked.load.{zeros.suffix}.p0", zeros.value.type, *arguments
        )

    def wholly() -> ir.Value:
        return mask.builder.load(pointer.to(mask.lanes), align=1)

    return zeros.holding(_by_mask(mask, wholly, partly)).cast(pointer.dtype)


def _masked_store(pointer: Pointer, value: Reg, mask: Reg) -> None:
    stored = value.cast(pointer.stored)

    def masked() -> None:
        arguments = stored.value, pointer.to(mask.lanes), I32(1), mask.value
        call(mask.builder, f"llvm.masked.store.{stored.suffix}.p0", ir.VoidType(), *arguments)

    def in_pieces() -> None:
        """One for each bit of the count. AVX2's masked store takes AMD some 40 cycles."""
        builder, lanes, target = mask.builder, mask.lanes or 0, replace(pointer, dtype=stored.dtype)
        bits = Reg(
            builder, builder.zext(builder.bitcast(mask.value, ir.IntType(lanes)), I64), INT64
        )
        count, slot = bits.intrinsic("ctpop"), stack_slot(builder, llvm_type(stored.dtype), lanes)
        slot.align = target_of(builder).vector_bytes
        (held := replace(target, value=slot)).store(stored)
        for size in (1 << n for n in range((lanes - 1).bit_length())):
            with builder.if_then((count & size).compare("!=", 0).value):
                at = count & -2 * size
                (target + at).store((held + at).load(size))

    has_masks = target_of(mask.builder).has_avx512
    _by_mask(mask, lambda: pointer.store(value), masked if has_masks else in_pieces)


def _by_mask(mask: Reg, wholly: Callable[[], Any], partly: Callable[[], Any]) -> Any:
    """Masks are free with AVX-512. Elsewhere they are slow, so a full one branches away."""
    if target_of(mask.builder).has_avx512:
        return partly()
    builder, bits = mask.builder, ir.IntType(mask.lanes)
    full = builder.icmp_signed("==", builder.bitcast(mask.value, bits), bits(-1))
    results = []
    with builder.if_else(full, likely=True) as branches:
        for branch, emit in zip(branches, (wholly, partly), strict=True):
            with branch:
                results.append((emit(), builder.block))
    if results[0][0] is None:
        return None
    merged = builder.phi(results[0][0].type)
    for value, block in results:
        merged.add_incoming(value, block)
    return merged


def gather(base: Pointer, offsets: Reg, mask: Reg | None = None) -> Reg:
    """Lane by lane, since gather instructions are no faster on many processors and slower on some.

    Idle lanes read what the first lane does, which is never idle.
    """
    offsets = _active(offsets, mask)
    return pack(*((base + offsets.lane(n)).load() for n in range(offsets.lanes or 0)))


def _scatter(base: Pointer, offsets: Reg, values: Reg, mask: Reg | None) -> None:
    """The first lane is written last, over whatever idle lanes put in its place."""
    offsets = _active(offsets, mask)
    for lane in reversed(range(offsets.lanes or 0)):
        (base + offsets.lane(lane)).store(values.lane(lane))


def _active(offsets: Reg, mask: Reg | None) -> Reg:
    return mask.select(offsets, offsets.lane(0)) if mask else offsets
