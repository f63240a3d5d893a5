"""Names the processor, and measures how fast it can multiply and add."""

from __future__ import annotations

import ctypes
import platform
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import llvmlite.binding as llvm
from llvmlite import ir

from onnxjit.codegen.cpu.targets import host_target
from onnxjit.executable.processors import features
from onnxjit.support.resources import available_cores

CHAINS = 12  # independent sums: enough to hide the latency, and few enough for 16 registers
ROUNDS = 5_000_000
HOST = host_target()


def description() -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    facts = HOST.cpu, f"{8 * HOST.vector_bytes}-bit vectors", f"{available_cores()} cores"
    return f"{names[0] if names else platform.machine()} ({', '.join(facts)})"


def peak_flops(threads: int) -> float:
    """Float32 operations a second in a loop that touches no memory: the best of a few tries."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(HOST.triple)
    engine = llvm.create_mcjit_compiler(
        llvm.parse_assembly(str(_multiply_adds())),
        target.create_target_machine(
            HOST.cpu, ",".join(f"+{x}" for x in features(HOST.level)), jit=True
        ),
    )
    loop = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_int64)(engine.get_function_address("loop"))

    def seconds(pool: ThreadPoolExecutor) -> float:
        start = time.perf_counter()
        list(pool.map(loop, [ROUNDS] * threads))
        return time.perf_counter() - start

    with ThreadPoolExecutor(threads) as pool:
        return threads * ROUNDS * CHAINS * HOST.lanes * 2 / min(seconds(pool) for _ in range(20))


def _multiply_adds() -> ir.Module:
    module, word, real = ir.Module(), ir.IntType(64), ir.FloatType()
    vector = ir.VectorType(real, HOST.lanes)
    loop = ir.Function(module, ir.FunctionType(real, [word]), "loop")
    kind = ir.FunctionType(vector, [vector] * 3)
    multiply_add = ir.Function(module, kind, f"llvm.fmuladd.v{HOST.lanes}f32")
    entry, body, end = (loop.append_basic_block() for _ in range(3))
    ir.IRBuilder(entry).branch(body)

    builder, half = ir.IRBuilder(body), vector([0.5] * HOST.lanes)
    count, sums = builder.phi(word), [builder.phi(vector) for _ in range(CHAINS)]
    following = builder.sub(count, word(1))
    count.add_incoming(loop.args[0], entry)
    count.add_incoming(following, body)
    updated = [builder.call(multiply_add, [total, half, half]) for total in sums]
    for number, total in enumerate(sums):
        total.add_incoming(vector([float(number + 2)] * HOST.lanes), entry)
        total.add_incoming(updated[number], body)
    builder.cbranch(builder.icmp_signed(">", following, word(0)), body, end)

    builder, result = ir.IRBuilder(end), half
    for total in updated:
        result = builder.fadd(result, total)
    builder.ret(builder.extract_element(result, word(0)))
    return module
