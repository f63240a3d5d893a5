"""Compiles a kernel's source to machine code, and loads it.

numba types and lowers the function. From its LLVM IR on the work is ours: kernels are vectorised
already, so one light optimisation replaces numba's three, and the result is a self-contained object
file that the cache stores as plain bytes and that loads without starting numba's compiler.
"""

from __future__ import annotations

import functools
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core import codegen, compiler, registry

from onnxjit.codegen import cache
from onnxjit.codegen.cache_key import cache_key
from onnxjit.codegen.cpu import machine
from onnxjit.codegen.kernel import Kernel
from onnxjit.codegen.numba_session import in_session
from onnxjit.codegen.typing_memo import memoised

DIRECT_ARGUMENTS = 3  # in the C entry point; a fourth points to a block of all the others

_addresses: dict[Kernel, int] = {}


def address(kernel: Kernel, use_cache: bool) -> int:
    """The kernel's C entry point, which stays valid for the life of the process."""
    return _addresses.get(kernel) or in_session(_load, kernel, use_cache)


def _load(kernel: Kernel, use_cache: bool) -> int:
    if kernel not in _addresses:  # another thread may have been at it
        key = cache_key(kernel, (machine.TRIPLE, machine.NAME, machine.FEATURES))
        symbol = f"onnxjit_{key}"
        code = cache.read(key) if use_cache else None
        if code is None:
            code = _target().emit_object(optimized(kernel, symbol))
            if use_cache:
                cache.write(key, code)
        _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
        _engine().finalize_object()
        _addresses[kernel] = _engine().get_function_address(symbol)
    return _addresses[kernel]


def optimized(kernel: Kernel, symbol: str) -> llvm.ModuleRef:
    module = _lowered(kernel, symbol)
    for item in (*module.functions, *module.global_variables):
        if not item.is_declaration and item.name != symbol:
            item.linkage = "internal"
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = options.loop_interleaving = False
    options.loop_unrolling = True
    passes = llvm.create_pass_builder(_target(), options)
    passes.getModulePassManager().run(module, passes)
    return module


class _Collector(codegen.JITCodeLibrary):
    """Keeps the IR that numba would go on to optimise and load."""

    def __init__(self, owner: Any) -> None:
        super().__init__(owner, "kernel")
        self.modules: list[ir.Module] = []

    def add_ir_module(self, module: ir.Module) -> None:
        self.modules.append(module)


def _lowered(kernel: Kernel, symbol: str) -> llvm.ModuleRef:
    namespace: dict[str, Any] = {"__name__": __name__}
    exec(compile(kernel.source, f"<{symbol}>", "exec"), namespace)
    parameters = tuple(
        numba.int64 if dtype is None else numba.types.CPointer(numba.from_dtype(dtype))
        for dtype in kernel.pointees
    )
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.no_rewrites = flags.noalias = True
    flags.error_model = "numpy"
    typing, target = registry.cpu_target.typing_context, registry.cpu_target.target_context
    library = _Collector(target.codegen())
    with memoised():
        result = compiler.compile_extra(
            typing, target, namespace[kernel.name], parameters, numba.int64, flags, {}, library
        )
    (module,) = library.modules
    _add_entry(module, module.get_global(result.fndesc.llvm_func_name), symbol, kernel.is_variadic)
    return llvm.parse_assembly(str(module))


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


def _new_target() -> llvm.TargetMachine:
    codegen.initialize_llvm()
    llvm.initialize_native_asmparser()
    return llvm.Target.from_triple(machine.TRIPLE).create_target_machine(
        machine.NAME, machine.FEATURES, reloc="static" if machine.X86 else "default", jit=True
    )


_target = functools.cache(_new_target)


@functools.cache
def _engine() -> llvm.ExecutionEngine:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_target())
