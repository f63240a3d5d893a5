"""Runs one kernel directly, on buffers with guard bytes around them."""

import ctypes

import numpy as np

from onnxjit.codegen.cpu import targets
from onnxjit.codegen.cpu.objects import Objects
from onnxjit.codegen.cpu.source import Setting
from onnxjit.codegen.kernel import Address
from onnxjit.executable.code import Kernel
from onnxjit.ir import sizes
from onnxjit.ir.graph import Literal, concrete, shape_binder
from onnxjit.runtime.cpu.loader import address

GUARD, MARK = 4096, 0xA5
ENTRY = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)


def setting():
    """For the target that the test runs on."""
    return Setting(targets.host_target())


def run_launches(node, launches, *inputs, pieces=3):
    """The node's outputs. Work is split as threads would split it, and done last piece first."""
    operands = [value for value in node.inputs if not isinstance(value, Literal)]
    bindings, fences = {}, []
    shape_binder(operands)(bindings, inputs)

    def guarded(shape, dtype):
        fences.append(np.full(2 * GUARD + int(np.prod(shape)) * dtype.itemsize, MARK, np.uint8))
        return fences[-1][GUARD:-GUARD].view(dtype).reshape(shape)

    arrays = {v: np.array(x, order="C") for v, x in zip(operands, inputs, strict=True)}
    arrays |= {v: guarded(concrete(v.shape, bindings), v.dtype) for v in node.outputs}

    def word(argument):
        if isinstance(argument, Kernel):
            return address(Objects(targets.host_target(), True).code(argument))
        if isinstance(argument, Address):
            value, offset = argument
            array = (
                arrays[value] if value in arrays else arrays.setdefault(value, value.read(bindings))
            )
            return array.ctypes.data + word(offset) * array.itemsize
        is_table = isinstance(argument, np.ndarray)
        return argument.ctypes.data if is_table else sizes.evaluate(argument, bindings)

    for launch in launches:
        block = np.array([word(argument) for argument in launch.arguments], np.int64)
        scratch = guarded((word(launch.scratch),), np.dtype(np.uint8))
        work, grain = word(launch.work), max(word(launch.grain), 1)
        chunk = max(-(-work // (pieces * grain)), 1) * grain
        for start in reversed(range(0, work, chunk)):
            stop = min(start + chunk, work)
            assert ENTRY(word(launch.kernel))(start, stop, word(scratch), word(block)) == 0
    for fence in fences:
        assert (fence[:GUARD] == MARK).all() and (fence[-GUARD:] == MARK).all(), "a stray write"
    return [arrays[value] for value in node.outputs]
