"""Teaches numba the Vector type, and functions that are defined on registers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model

from onnxjit.codegen.llvm.registers import Pointer, Reg, llvm_type, pack
from onnxjit.codegen.numba_core import declare
from onnxjit.ir.types import DType

Emit: TypeAlias = Callable[..., Any]
Typed: TypeAlias = tuple[Any, Emit]  # the result's numba type, and what emits its code

TYPERS: dict[Any, Callable[..., Typed | None]] = {}  # of each builtin function and operator


class Vector(types.Type):
    """The numba type of `lanes` numbers, in as many registers as they need."""

    def __init__(self, dtype: DType, lanes: int) -> None:
        self.element, self.lanes = dtype, lanes
        super().__init__(f"{dtype.name}x{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    """Tells numba that a Vector is one LLVM value."""

    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, llvm_type(vector.element, vector.lanes))


@functools.lru_cache(1 << 12)
def element(kind: Any) -> DType:
    """The NumPy type of a number, of a vector's lanes, or of what a pointer points to."""
    if isinstance(kind, Vector):
        return kind.element
    return np.dtype(types.unliteral(kind.dtype if isinstance(kind, types.CPointer) else kind).name)


def lanes_of(kind: Any) -> int | None:
    return kind.lanes if isinstance(kind, Vector) else None


@functools.cache
def numeric(dtype: DType, lanes: int | None = None) -> Any:
    return Vector(dtype, lanes) if lanes else numba.from_dtype(dtype)


def wrapped(builder: ir.IRBuilder, kind: Any, value: ir.Value) -> Any:
    """A value as an emitter takes it."""
    if isinstance(kind, Vector | types.Number | types.Boolean):
        return Reg(builder, value, element(kind))
    if isinstance(kind, types.CPointer):
        return Pointer(builder, value, element(kind))
    if isinstance(kind, types.BaseTuple):
        return [wrapped(builder, x, builder.extract_value(value, n)) for n, x in enumerate(kind)]
    return value


def builtin(typer: Callable[..., Typed | None], key: Any = None) -> Any:
    """Makes a function that kernels can call. `typer` gets the types of a call's arguments.

    Its emitter gets their values: a Reg for a number or vector, a Pointer for a pointer, a list for
    a tuple. A constant is typed as a literal, so it may decide the result's type. Given no
    arguments, it gets the builder.
    """
    key = key or typer
    TYPERS[key] = typer

    def result_type(*arguments: Any) -> Any:
        typed = typer(*arguments)
        return typed and typed[0]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        typed = typer(*signature.args)
        assert typed is not None
        arguments = [wrapped(builder, *pair) for pair in zip(signature.args, values, strict=True)]
        result = typed[1](*arguments or [builder])
        if result is None:
            return context.get_dummy_value()
        return result.value if isinstance(result, Reg | Pointer) else result

    declare(key, result_type)
    if key is typer:
        lower_builtin(key, types.VarArg(types.Any))(lower)
    else:  # an operator, which stays numba's own for scalars
        for kinds in (Vector,), (Vector, Vector), (Vector, types.Any), (types.Any, Vector):
            lower_builtin(key, *kinds)(lower)
    return key


def lanewise(formula: Callable[..., Reg], result: DType | None = None, key: Any = None) -> Any:
    """A function of scalars and vectors alike. Operands take the type and length of the widest."""

    @functools.wraps(formula)
    def typer(*kinds: Any) -> Typed | None:
        if key and not any(isinstance(kind, Vector) for kind in kinds):
            return None
        dtype, lanes = common(*kinds)

        def emit(*operands: Reg) -> Reg:
            if lanes and operands[0].builder.module.triple.startswith("nvptx"):
                # A GPU thread has no vector arithmetic, and NVVM miscompiles some that it is given.
                return pack(
                    *(formula(*(x.lane(n).cast(dtype) for x in operands)) for n in range(lanes))
                )
            return formula(*(x.cast(dtype).splat(lanes) for x in operands))

        return numeric(result or dtype, lanes), emit

    return builtin(typer, key)


def common(*kinds: Any) -> tuple[DType, int | None]:
    """The type of the first vector, or else of the first operand that is not a literal."""
    leader = min(kinds, key=lambda k: (not isinstance(k, Vector), isinstance(k, types.Literal)))
    return element(leader), lanes_of(leader)
