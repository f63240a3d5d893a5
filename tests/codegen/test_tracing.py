"""Tracing a kernel's source against numba's own compile of it. The bits must be the same."""

import numba
import numpy as np
import pytest

import onnxjit
from onnxjit.codegen.cpu import objects
from onnxjit.codegen.cpu.routines import ROUTINES
from onnxjit.codegen.cpu.simd import pointer_at, words_at
from onnxjit.codegen.cpu.targets import host_target
from onnxjit.executable.code import Kernel, ObjectCode
from onnxjit.runtime.cpu import loader
from tests.support import forests
from tests.support.launches import ENTRY
from tests.support.models import as_list, assert_same, chain, normal, parse

TREES = [forests.stump({0: 1.0}, {1: 2.0}, n / 7, n % 3) for n in range(9)]
SAMPLES = {
    "loops": (parse("(float[N, 19] x) => (y) { t = Tanh(x) y = Softmax(t) }"), normal(5, 19)),
    "product": (
        parse("(float[N, 40] x) => (y) { y = MatMul(x, w) }", w=normal(40, 24)),
        normal(9, 40),
    ),
    "heap": (parse("(float[N] x) => (v, i) { v, i = TopK(x, k) }", k=[3]), normal(50)),
    "forest": (chain([forests.regressor(TREES, 2)], normal(1, 3), "Y"), normal(300, 3)),
}


def by_numba(kernel):
    """numba's compile of a kernel, behind the entry point that kernels have."""
    exec(kernel.source, names := {})
    scope = {"function": numba.njit(names[kernel.name], error_model="numpy")}
    scope |= {"pointer_at": pointer_at, "words_at": words_at, "like": like}
    words = iter(["a", "b", "c", *(f"block[{n}]" for n in range(99))])

    def argument(pointee):
        scope[name := f"kind{len(scope)}"] = (
            type(pointee) if isinstance(pointee, tuple) else pointee
        )
        if isinstance(pointee, tuple):
            return f"{name}({', '.join(map(argument, pointee))})"
        return next(words) if pointee is None else f"pointer_at({next(words)}, like({name}))"

    call = f"function({', '.join(map(argument, kernel.pointees))})"
    exec(f"def entry(a, b, c, d):\n block = words_at(d)\n return {call}", scope)
    return numba.cfunc("int64(int64, int64, int64, int64)")(scope["entry"])


@numba.extending.intrinsic
def like(context, dtype):
    """A pointer to a type of number, which points nowhere."""
    kind = numba.types.CPointer(dtype.dtype)
    return kind(dtype), lambda context, *_: context.get_constant_null(kind)


@pytest.mark.parametrize("name", SAMPLES)
def test_both_compilers_give_the_same_bits(name, monkeypatch):
    model, x = SAMPLES[name]
    want, compiled, code = as_list(onnxjit.compile(model)(x)), {}, objects.Objects.code

    def swapped(self, kernel):
        if kernel in ROUTINES:
            return code(self, kernel)
        compiled[kernel] = entry = compiled.get(kernel) or by_numba(kernel)
        stand_in = ObjectCode(f"numba {entry.address}", b"", kernel.source)
        monkeypatch.setitem(loader._addresses, stand_in, entry.address)
        return stand_in

    monkeypatch.setattr(objects.Objects, "code", swapped)
    assert_same(as_list(onnxjit.compile(model, cache=False)(x)), want, 0, 0)
    assert compiled


def run(body, load=loader.address):
    """A kernel of three integers, as traced and as numba compiles it."""
    lines = ["from onnxjit.codegen.cpu.simd import *", "def kernel(a, b, c):", *body.split("\n")]
    kernel = Kernel("\n ".join(lines).replace("\n def", "\ndef"), "kernel", (None,) * 3)
    traced = load(objects.Objects(host_target(), True).code(kernel))
    return ENTRY(traced), by_numba(kernel).ctypes


@pytest.mark.parametrize(
    "body",
    [
        "return a // (b | 1) * 1000 + a % (b | 1)",
        "return int64((uint8(a) + uint8(b) >> 1) + (int8(a) * int8(c) >> 2))",
        "return int64(float32(a) / 3 * 1e9) + int64(float32(b) / float32(3) * 1e9)",
        "return (uint32(a) > int32(b)) + 2 * (a < b <= c) + 4 * (not a or b > 0 and c > 0)",
        "t = 0\nfor i in range(a, b, 3):\n if i == c:\n  break\n t += i\nelse:\n t = -t\nreturn t",
        "t = 0\nfor i in range(a, b, -2):\n if i & 4:\n  continue\n a, t = t, t + a\nreturn t",
    ],
)
def test_operators_and_loops_mean_what_they_do_in_numba(body):
    traced, compiled = run(body)
    for numbers in np.random.default_rng(0).integers(-20, 20, (300, 3)).tolist():
        assert traced(*numbers, 0) == compiled(*numbers, 0), numbers


def test_a_variable_that_changes_its_type_in_a_loop_is_refused():
    with pytest.raises(TypeError, match="t changes its type"):
        run("t = 0\nfor i in range(a):\n t += 0.5\nreturn int64(t)")


def test_the_loader_of_other_platforms_finds_the_c_library():
    def load(code):
        return loader.load_by_llvm(code.data, code.symbol)

    traced, _ = run("return int64(1e6 * sin(float64(a)))", load=load)
    assert traced(2, 0, 0, 0) == int(1e6 * np.sin(2))
