"""Gives a traced kernel the one C signature that every kernel has: four words in, and one out."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from llvmlite import ir

from onnxjit.codegen.cpu.simd.module import set_target
from onnxjit.codegen.cpu.tracing.interpreter import read_module, trace
from onnxjit.codegen.cpu.tracing.values import Traced, held
from onnxjit.codegen.llvm.registers import I64, llvm_type
from onnxjit.codegen.numba_core import parameter_type
from onnxjit.executable.code import Kernel, Pointee
from onnxjit.executable.target import Target
from onnxjit.ir.types import BOOL, INT64, DType

DIRECT_ARGUMENTS = 3  # in the entry point; a fourth points to a block of all the others


def kernel_module(kernel: Kernel, target: Target, symbol: str) -> ir.Module:
    """The kernel as unoptimised LLVM, with an entry point named `symbol`."""
    module = ir.Module()
    module.triple = target.triple
    set_target(module, target)
    body = _body(module, kernel)
    for function in body, _entry(body, symbol, kernel.is_variadic):
        function.attributes.add("nounwind")
        set.add(function.attributes, f'"tune-cpu"="{target.cpu}"')  # which llvmlite does not know
    return module


def _body(module: ir.Module, kernel: Kernel) -> ir.Function:
    """It is a function of its own, since only a parameter can promise that it has no alias."""
    kinds = [
        I64
        if dtype is None
        else (ir.IntType(8) if dtype == BOOL else llvm_type(dtype)).as_pointer()
        for dtype in _leaves(kernel.pointees)
    ]
    function = ir.Function(module, ir.FunctionType(I64, kinds), "body")
    function.linkage = "internal"
    function.attributes.add("alwaysinline")
    for parameter in function.args:
        if parameter.type != I64:
            parameter.add_attribute("noalias")

    builder, names = ir.IRBuilder(function.append_basic_block()), read_module(kernel.source)
    result = trace(builder, names, names[kernel.name], _bound(kernel.pointees, iter(function.args)))
    builder.ret(held(builder, result).cast(INT64).value)
    return function


def _leaves(pointee: Pointee) -> list[DType | None]:
    return (
        [x for part in pointee for x in _leaves(part)] if isinstance(pointee, tuple) else [pointee]
    )


def _bound(pointee: Pointee, parameters: Iterator[ir.Value]) -> Any:
    """The next parameters, in the shape of a record."""
    if not isinstance(pointee, tuple):
        return Traced(parameter_type(pointee), next(parameters))
    return getattr(pointee, "_make", tuple)([_bound(part, parameters) for part in pointee])


def _entry(body: ir.Function, symbol: str, is_variadic: bool) -> ir.Function:
    kind = ir.FunctionType(I64, [*[I64] * DIRECT_ARGUMENTS, I64.as_pointer()])
    entry = ir.Function(body.module, kind, symbol)
    builder = ir.IRBuilder(entry.append_basic_block())
    *words, block = entry.args
    extra = [builder.gep(block, [I64(n)]) for n in range(len(body.args) - DIRECT_ARGUMENTS)]
    words += map(builder.load, extra[: len(extra) - is_variadic])
    words += extra[-1:] * is_variadic
    arguments = [
        word if word.type == parameter.type else builder.inttoptr(word, parameter.type)
        for word, parameter in zip(words, body.args, strict=False)
    ]
    builder.ret(builder.call(body, arguments))
    return entry
