"""Compiles a kernel to an object file, or finds one in the cache.

Kernels are vectorised already, so one light optimisation replaces numba's three. The result is
self-contained, so it is stored as plain bytes and loads without numba.
"""

from __future__ import annotations

import functools

import llvmlite.binding as llvm

from onnxjit.codegen import cache
from onnxjit.codegen.cache_key import cache_key
from onnxjit.codegen.cpu.tracing.entry import kernel_module
from onnxjit.codegen.numba_core import in_session
from onnxjit.executable.code import Kernel, ObjectCode
from onnxjit.executable.target import Target

_known: dict[tuple[Kernel, Target], ObjectCode] = {}


def object_code(kernel: Kernel, target: Target, use_cache: bool = True) -> ObjectCode:
    if (kernel, target) not in _known:
        key = cache_key(kernel, target)
        symbol, data = f"onnxjit_{key}", cache.read(key) if use_cache else None
        if data is None:
            data = in_session(_compiled, kernel, target, symbol)
            if use_cache:
                cache.write(key, data)
        _known[kernel, target] = ObjectCode(symbol, data, kernel.source)
    return _known[kernel, target]


def _compiled(kernel: Kernel, target: Target, symbol: str) -> bytes:
    machine, module = (
        _machine(target),
        llvm.parse_assembly(str(kernel_module(kernel, target, symbol))),
    )
    for item in (*module.functions, *module.global_variables):
        if not item.is_declaration and item.name != symbol:
            item.linkage = "internal"
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = options.loop_interleaving = False
    options.loop_unrolling = True
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


@functools.cache
def _machine(target: Target) -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    relocation = "static" if target.triple.startswith("x86_64") else "default"
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, reloc=relocation, jit=True
    )
