"""Models that reach each kind of GPU kernel, and the comparison with the CPU back end."""

import numpy as np

import onnxjit
from tests.support import forests
from tests.support.models import as_list, assert_same, chain, normal, parse

UNARY = {
    "f": "Abs Neg Sqrt Floor Ceil Round Exp Log Sin Cos Tan Sinh Cosh Tanh Asin Acos Atan Asinh "
    "Acosh Atanh Erf Sigmoid Softplus Elu Gelu Sign IsNaN",
    "i": "Abs Neg BitwiseNot Sign",
    "u": "Abs BitwiseNot",
}
BINARY = {"f": "Pow", "i": "Mod Pow BitwiseXor", "u": 'Mod BitShift<direction="LEFT">'}
ALWAYS = "Add Sub Mul Div Mod<fmod=1> Max Min Less Equal"
TYPES = {"float32": "float", "float64": "double"}


def assert_matches_cpu(model, *inputs, strategy="", rtol=1e-4, atol=1e-5):
    function = onnxjit.compile(model, device="cuda")
    want = onnxjit.compile(model, precision="strict")(*inputs)
    assert_same(as_list(function(*inputs)), as_list(want), rtol, atol)
    assert strategy in function.explain()
    return function


def every_scalar_function(dtype, count):
    """A model with an output for each, and its two inputs."""
    kind, name = np.dtype(dtype).kind, TYPES.get(dtype, dtype)
    casts = ["Cast<to=5>", "Cast<to=9>", "Cast<to=1>" if dtype == "float64" else "Cast<to=11>"]
    calls = [f"{op}(a)" for op in UNARY[kind].split() + casts]
    calls += [f"{op}(a, b)" for op in f"{BINARY[kind]} {ALWAYS}".split()]
    outputs = ", ".join(f"y{n}" for n in range(len(calls)))
    body = " ".join(f"y{n} = {call}" for n, call in enumerate(calls))
    a, b = [0, 1, 2.5, -0.5, -3, 0.3, 100, 7], [0, -1, 2, 3, 2, 40, 0.5, -2]
    if kind == "f":
        a[-2:] = np.nan, np.inf
    inputs = (
        np.array(x[:count]).astype(dtype if kind == "f" else int).astype(dtype) for x in (a, b)
    )
    return parse(f"({name}[N] a, {name}[N] b) => ({outputs}) {{ {body} }}"), *inputs


def forest(trees, targets=1, features=5, rows=9, dtype=np.float32, wide=False, **attributes):
    """A model with every comparison and awkward thresholds, and rows that sit on those."""
    rng = np.random.default_rng([trees, targets, features])
    with np.errstate(over="ignore"):
        values = np.array(forests.AWKWARD).astype(dtype).tolist()

    def votes():
        voted = range(targets) if wide else [int(rng.integers(targets))]
        return {target: float(np.float32(rng.normal())) for target in voted}

    modes = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
    leaves = max(6, 2 * features // trees)
    grown = [forests.grow(rng, leaves, features, modes, values, votes) for _ in range(trees)]
    x = forests.probes(rng, values, rows, features, dtype)
    node = forests.regressor(grown, targets, doubles=dtype == np.float64, **attributes)
    return chain([node], x, ["Y"]), x


def several_kinds_of_step():
    """Each is a model and its inputs."""
    loop = """(float[N] x) => (y, all) {
        y, all = Loop(n, yes, x) <body = step (int64 i, bool c, float[N] v) => (bool d, w, seen) {
            d = Identity(c) w = Add(v, x) seen = Neg(w)
        }>
    }"""
    branch = """(float[N] x, bool c) => (y) {
        y = If(c) <then_branch = a () => (p) { p = Exp(x) },
                   else_branch = b () => (q) { q = Neg(x) }>
    }"""
    yield parse(loop, yes=True, n=3), normal(5)
    yield parse(branch), normal(5), np.array(False)
    yield parse(branch), normal(5), np.array(True)
    yield parse("(float[N, 3] x) => (y) { y = CumSum(x, a) }", a=0), normal(6, 3)
    yield parse("(int64[N] i) => (y) { y = Gather(t, i) }", t=normal(5, 4)), np.array([4, -5, 2])
    for kind, dtype in ("double", "float64"), ("int64", "int64"), ("int8", "int8"):
        text = f"({kind}[N] x) => (y) {{ y = ReduceMax(x) }}"
        yield parse(text), (20 * normal(70)).astype(dtype)
    yield (
        parse("(double[N, 5] x) => (y) { y = MatMul(x, w) }", w=normal(5, 20, dtype=float)),
        normal(3, 5, dtype=float),
    )
    yield forest(5, targets=11, wide=True)
    yield forest(5, dtype=np.float64, aggregate_function="MAX")
