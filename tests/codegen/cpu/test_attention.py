"""Attention with queries in lanes, against NumPy in float64, on guarded buffers."""

import numpy as np
import pytest
from scipy import special

from onnxjit.codegen.cpu.rowwise import rowwise_step
from onnxjit.ir.loops import RowwiseFusion
from tests.support.launches import run_launches, setting
from tests.support.models import normal, optimized, parse

SIZES = [(1, 1), (2, 0), (3, 40), (16, 16), (17, 5), (70, 131)]  # queries and keys


def ways(model):
    (node,) = (node for node in optimized(model).nodes if isinstance(node.op, RowwiseFusion))
    return node, rowwise_step(node, setting())


def run(node, launch, **arrays):
    """The model's inputs differ in their last two sizes, by which the node's operands are known."""
    names = {"L 13": "q", "13 S": "k", "S 21": "v", "L S": "mask", "1 S": "mask"}
    operands = (" ".join(map(str, value.shape[-2:])) for value in node.inputs)
    return run_launches(node, [launch], *(arrays[names[n]] for n in operands if n in names))[0]


@pytest.mark.parametrize(
    ("batch", "shared", "rows"), [("", "", "L"), ("2, 3,", "2, 1,", "L"), ("2,", "2,", "1")]
)
def test_both_ways_agree_with_numpy(batch, shared, rows):
    model = parse(f"""(
        float[{batch} L, 13] q, float[{shared} 13, S] k, float[{shared} S, 21] v,
        float[{rows}, S] mask
    ) => (y) {{
        s = MatMul(q, k) m = Add(s, mask) p = Softmax(m) o = MatMul(p, v) y = Tanh(o)
    }}""")
    node, launches = ways(model)
    assert ["queries in lanes" in launch.strategy for launch in launches] == [False, True]
    own, common = ([int(n) for n in text.split(",")[:-1]] for text in (batch, shared))
    for queries, keys in SIZES:
        q, k, v = normal(*own, queries, 13), normal(*common, 13, keys), normal(*common, keys, 21)
        mask = normal(queries if rows == "L" else 1, keys)
        mask[:, 1::3] = -np.inf
        q[..., 2:3, 0] = np.nan
        scores = np.float64(q) @ k + mask
        want = np.tanh((special.softmax(scores, -1) if keys else scores) @ v)
        for launch in launches:
            np.testing.assert_allclose(run(node, launch, q=q, k=k, v=v, mask=mask), want, atol=1e-5)


def test_weights_that_leave_the_kernel_rule_lanes_out():
    model = parse("""(float[2, L, 13] q, float[2, 13, S] k, float[2, S, 21] v) => (y, p) {
        s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v)
    }""")
    assert [launch.strategy for launch in ways(model)[1]] == ["6 loops over blocks of 48 rows"]


def test_a_mask_of_bools_and_rows_that_see_nothing():
    model = parse(
        """(float[L, 13] q, float[13, S] k, float[S, 21] v, bool[L, S] mask) => (y) {
        s = MatMul(q, k) m = Where(mask, s, low) p = Softmax(m)
        bad = IsNaN(p) safe = Where(bad, zero, p) y = MatMul(safe, v)
    }""",
        low=np.float32(-np.inf),
        zero=np.float32(0),
    )
    node, (_, launch) = ways(model)
    q, k, v, mask = normal(19, 13), normal(13, 27), normal(27, 21), np.tri(19, 27, -1, bool)
    with np.errstate(invalid="ignore"):
        weights = special.softmax(np.where(mask, np.float64(q) @ k, -np.inf), -1)
    got = run(node, launch, q=q, k=k, v=v, mask=mask)
    np.testing.assert_allclose(got, np.nan_to_num(weights) @ v, atol=1e-5)
