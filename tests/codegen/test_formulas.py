"""The native planner against Python's own integers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxjit.codegen.cpu.formulas import Formulas
from onnxjit.codegen.cpu.objects import Objects
from onnxjit.codegen.cpu.routines import ROUTINES
from onnxjit.codegen.cpu.targets import host_target
from onnxjit.executable import layout
from onnxjit.ir import sizes
from onnxjit.ir.sizes import Symbol
from onnxjit.runtime.cpu.loader import address
from onnxjit.runtime.cpu.plan import Routine

SYMBOLS = Symbol("a", signed=True), Symbol("b", signed=True)
A, B = map(sizes.of, SYMBOLS)
LENGTH = layout.PLAN_HEADER + 1  # a plan of no steps
OPERATIONS = [lambda x, y: x + y, lambda x, y: x - y, lambda x, y: x * y, sizes.floor_divide]
OPERATIONS.append(lambda x, y: sizes.positive(x - y))
SIZES = st.recursive(
    st.sampled_from([A, B]) | st.integers(-9, 9),
    lambda part: st.builds(lambda f, x, y: f(x, y), st.sampled_from(OPERATIONS), part, part),
    max_leaves=6,
)


def planned(contents, dtype, numbers):
    formulas = Formulas(LENGTH, SYMBOLS)
    start = formulas.array(contents, np.dtype(dtype))
    words, rows = formulas.template(), formulas.rows()
    words[LENGTH : LENGTH + len(SYMBOLS)] = numbers
    plan = Routine(address(Objects(host_target(), True).code(ROUTINES[0])))
    refusal = plan(words.ctypes.data, 0, rows.ctypes.data)
    return refusal or words[start:].view(dtype)[: len(contents)].tolist()


@pytest.mark.parametrize("dtype", ["i8", "i4", "f8", "f4"])
@given(st.lists(SIZES, min_size=1, max_size=5), st.tuples(*[st.integers(-12, 12)] * 2))
def test_sizes_have_the_values_that_python_gives(dtype, contents, numbers):
    want = [sizes.evaluate(size, dict(zip(SYMBOLS, numbers, strict=True))) for size in contents]
    assert planned(contents, dtype, numbers) == want


@pytest.mark.parametrize("size", [A * B, A * 2**31 + B * 2**31, A * 2**70])
def test_a_size_that_overflows_is_refused(size):
    assert planned([size], "i8", (2**32, 2**32)) == layout.TOO_LARGE
    assert planned([size], "i8", (0, 0)) == [0]
