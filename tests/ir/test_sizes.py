import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from onnxjit.ir import sizes
from onnxjit.ir.guard import Condition
from onnxjit.ir.sizes import Axis, Symbol

SYMBOLS = [Symbol("N"), Symbol("M"), Symbol("s", signed=True)]
N, M, S = map(sizes.of, SYMBOLS)


def larger(a, b):
    return max(a, b) if type(a) is type(b) is int else b + sizes.positive(a - b)


OPERATIONS = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, larger]
FORMULAS = st.recursive(
    st.sampled_from(SYMBOLS) | st.integers(-6, 12),
    lambda parts: st.tuples(st.sampled_from(OPERATIONS), parts, parts),
    max_leaves=8,
)
BINDINGS = st.tuples(st.integers(0, 30), st.integers(0, 30), st.integers(-30, 30))


def compute(formula, leaf):
    if type(formula) is not tuple:
        return leaf(formula) if isinstance(formula, Symbol) else formula
    return formula[0](compute(formula[1], leaf), compute(formula[2], leaf))


@settings(max_examples=3000)
@given(FORMULAS, BINDINGS)
def test_the_algebra_agrees_with_integers(formula, values):
    bindings = dict(zip(SYMBOLS, values, strict=True))
    try:
        want = compute(formula, bindings.get)
    except ZeroDivisionError:
        return
    size = compute(formula, sizes.of)
    assert sizes.evaluate(size, bindings) == want
    for relation, holds in ("==", want == 0), ("!=", want != 0), (">=", want >= 0):
        assert Condition(size, relation).truth({}) in (holds, None)


def test_equal_expressions_are_equal():
    assert (N + M) * (N - M) == N * N - M * M
    assert N * M * 12 // (M * 4) == 3 * N
    assert (N + M) * 8 // (N + M) == 8
    assert ((N + 1) // 2 + 1) // 2 == (N + 3) // 4
    assert N - N == 0 and isinstance(N - N, int)


def test_unravelled_indices_ravel_back():
    (position,), shape = sizes.axes(1), (N, 7, M)
    pairs = zip(sizes.unravel(position, shape), sizes.row_major_strides(shape), strict=True)
    assert sum(index * step for index, step in pairs) == position


def test_stride():
    i, j = sizes.axes(2)
    assert sizes.stride(i * N + j // 2, Axis(0)) == N
    assert sizes.stride(i * N + j // 2, Axis(1)) is None
