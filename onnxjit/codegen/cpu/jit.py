"""The internals of numba that the CPU target uses: its lowering to LLVM, and its processor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core import codegen, compiler, config, registry

from onnxjit.codegen.cpu.simd.module import set_target
from onnxjit.codegen.cpu.targets import describe
from onnxjit.codegen.numba_core import in_session, memoised, parameter_type
from onnxjit.executable.code import Kernel
from onnxjit.executable.target import Target

DIRECT_ARGUMENTS = 3  # in the C entry point; a fourth points to a block of all the others


def host_target() -> Target:
    """This processor, unless NUMBA_CPU_NAME and NUMBA_CPU_FEATURES name another."""
    cpu, features = config.CPU_NAME, config.CPU_FEATURES
    return describe(
        llvm.get_process_triple(),
        llvm.get_host_cpu_name() if cpu is None else cpu,
        codegen.get_host_cpu_features() if features is None else features,
    )


def dispatcher(function: Callable[..., Any]) -> Callable[..., Any]:
    """What `numba.njit` gives, but it compiles in a session, when a call needs it."""
    options = {"nopython": True, "nogil": True, "error_model": "numpy"}
    return in_session(_Dispatcher, function, {}, options)


class _Dispatcher(registry.CPUDispatcher):
    """A numba function that compiles in a session."""

    def compile(self, sig: Any) -> Any:
        return in_session(super().compile, sig)


class _Collector(codegen.JITCodeLibrary):
    """A numba library that keeps the IR which numba would go on to optimise and load."""

    def __init__(self, owner: Any, target: Target) -> None:
        super().__init__(owner, "kernel")
        self.target = target
        self.modules: list[ir.Module] = []

    def create_ir_module(self, name: str) -> ir.Module:
        module = super().create_ir_module(name)
        set_target(module, self.target)
        return module

    def add_ir_module(self, module: ir.Module) -> None:
        self.modules.append(module)


def lower(kernel: Kernel, target: Target, symbol: str) -> ir.Module:
    """The kernel as unoptimised LLVM, with a C entry point named `symbol`. It needs a session."""
    namespace: dict[str, Any] = {"__name__": __name__}
    exec(compile(kernel.source, f"<{symbol}>", "exec"), namespace)
    parameters = tuple(map(parameter_type, kernel.pointees))
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.no_rewrites = flags.noalias = True
    flags.error_model = "numpy"
    typing, lowering = registry.cpu_target.typing_context, registry.cpu_target.target_context
    library = _Collector(lowering.codegen(), target)
    with memoised():
        result = compiler.compile_extra(
            typing, lowering, namespace[kernel.name], parameters, numba.int64, flags, {}, library
        )
    (module,) = library.modules
    _add_entry(module, module.get_global(result.fndesc.llvm_func_name), symbol, kernel.is_variadic)
    return module


def _add_entry(module: ir.Module, function: ir.Function, symbol: str, is_variadic: bool) -> None:
    """Gives every kernel one C signature, whatever its parameters."""
    word = ir.IntType(64)
    kind = ir.FunctionType(word, [*[word] * DIRECT_ARGUMENTS, word.as_pointer()])
    entry = ir.Function(module, kind, symbol)
    for defined in entry, function:
        defined.attributes.add("nounwind")
    builder = ir.IRBuilder(entry.append_basic_block())
    result, exception, *parameters = function.function_type.args  # numba's own convention
    *words, block = entry.args
    extra = [builder.gep(block, [word(n)]) for n in range(len(parameters) - DIRECT_ARGUMENTS)]
    words += map(builder.load, extra[: len(extra) - is_variadic])
    words += extra[-1:] * is_variadic
    arguments = [
        value if value.type == wanted else builder.inttoptr(value, wanted)
        for value, wanted in zip(words, parameters, strict=True)
    ]
    returned = builder.alloca(result.pointee)
    builder.call(function, [returned, builder.alloca(exception.pointee), *arguments])
    builder.ret(builder.load(returned))
