"""Matrix products against NumPy in float64, on guarded buffers."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxjit.codegen.cpu.steps import steps
from tests.support.effort import examples
from tests.support.launches import run_launches, setting
from tests.support.models import normal, optimized, parse


def run(model, **inputs):
    graph = optimized(model)
    (node,) = graph.nodes
    arrays = dict(zip(graph.inputs, inputs.values(), strict=True))
    operands = [arrays[value] for value in node.inputs if value in arrays]
    return run_launches(node, [launch for (launch,) in steps(node, setting())], *operands)[0]


@examples(30)
@given(
    depth=st.sampled_from([0, 1, 7, 64, 600]),
    columns=st.sampled_from([1, 2, 3, 16, 17, 48, 64, 65, 130]),
    name=st.sampled_from(["float", "double"]),
    counts=st.lists(st.integers(0, 110), min_size=3, max_size=3),
)
def test_packed_weights_with_an_epilogue(depth, columns, name, counts):
    dtype = {"float": np.float32, "double": np.float64}[name]
    w, bias = normal(depth, columns, dtype=dtype), normal(columns, dtype=dtype)
    model = parse(
        f"({name}[N, {depth}] x, {name}[N, {columns}] skip) => (y)"
        "{ p = Gemm(x, w, bias) q = Add(p, skip) y = Relu(q) }",
        w=w,
        bias=bias,
    )
    for rows in counts:
        x, skip = normal(rows, depth, dtype=dtype), normal(rows, columns, dtype=dtype)
        want = np.maximum(x.astype(float) @ w + bias + skip, 0)
        np.testing.assert_allclose(
            run(model, x=x, skip=skip), want, atol=max(200, 3 * depth) * np.finfo(dtype).eps
        )


@pytest.mark.parametrize(
    ("left", "right"),
    [("M, K", "K, N"), ("B, M, K", "B, K, N"), ("B, 1, M, K", "1, 3, K, N"), ("B, M, K", "K, 64")],
)
@examples(15)
@given(sizes=st.fixed_dictionaries({name: st.integers(0, 70) for name in "MKN"}))
def test_operands_that_vary(left, right, sizes):
    model = parse(f"(float[{left}] a, float[{right}] b) => (y) {{ y = MatMul(a, b) }}")
    a, b = (
        normal(*((sizes | {"B": 2}).get(size) if size.isalpha() else int(size) for size in shape))
        for shape in (left.split(", "), right.split(", "))
    )
    np.testing.assert_allclose(run(model, a=a, b=b), a.astype(float) @ b, atol=3e-5)


@pytest.mark.parametrize(
    ("depth", "columns", "name"), [(64, 128, "float"), (150, 256, "float"), (70, 192, "double")]
)
@examples(12)
@given(rows=st.integers(0, 150), cut=st.sampled_from([-9, -0.4, 0, 1.5, 9]))
def test_skipping_zeros_changes_no_bit(depth, columns, name, rows, cut):
    if not setting().target.has_avx2:
        pytest.skip("only these processors skip zeros")
    dtype = {"float": np.float32, "double": np.float64}[name]
    w, x = normal(depth, columns, dtype=dtype), normal(rows, depth, dtype=dtype)
    x = np.where(x > cut, x, 0)
    x[5:6, -1], x[7:8, 3] = np.nan, -np.inf
    (node,) = optimized(parse(f"({name}[N, {depth}] x) => (y) {{ y = MatMul(x, w) }}", w=w)).nodes
    marked = dataclasses.replace(node, op=dataclasses.replace(node.op, is_sparse=True))
    ((dense,),), ((sparse,),) = steps(node, setting()), steps(marked, setting())
    assert "skipping zeros" in sparse.strategy
    (got,) = run_launches(node, [sparse], x)
    np.testing.assert_array_equal(got, run_launches(node, [dense], x)[0])
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(got, x.astype(float) @ w, atol=3 * depth * np.finfo(dtype).eps)


def test_a_small_network_is_one_kernel():
    w, v = normal(20, 70), normal(70, 5)
    model = parse(
        "(float[N, 20] x) => (y) { a = MatMul(x, w) b = Tanh(a) y = MatMul(b, v) }", w=w, v=v
    )
    for rows in 1, 5, 47, 200:
        x = normal(rows, 20)
        np.testing.assert_allclose(run(model, x=x), np.tanh(x.astype(float) @ w) @ v, atol=3e-5)


def test_a_small_network_skips_zeros_within_its_one_kernel():
    w, v = normal(20, 70), normal(70, 128) / 30
    model = parse(
        "(float[N, 20] x) => (y) { a = MatMul(x, w) b = Relu(a) y = MatMul(b, v) }", w=w, v=v
    )
    ((launch,),) = steps(*optimized(model).nodes, setting())
    assert (
        any("MAX_NONZERO" in kernel.source for kernel in launch.kernels)
        == setting().target.has_avx2
    )
    for rows in 1, 47, 200:
        x = normal(rows, 20)
        want = np.maximum(x.astype(float) @ w, 0) @ v
        np.testing.assert_allclose(run(model, x=x), want, atol=1e-5)
