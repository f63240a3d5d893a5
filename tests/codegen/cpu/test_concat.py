import numpy as np
import pytest

from onnxjit.codegen.cpu.loops.concat import concat_launches
from tests.support.launches import run_launches, setting
from tests.support.models import assert_matches_peer, normal, optimized, parse
from tests.support.tables import Pipeline, kernel_count


@pytest.mark.parametrize(("count", "rows"), [(2, 0), (3, 1), (4, 129), (11, 300)])
def test_columns_are_joined_in_one_step(count, rows):
    p = Pipeline(rows)
    p.join(*(p.number() for _ in range(count)))
    (node,) = optimized(p.model()).nodes
    (launch,) = concat_launches(node, setting())
    np.testing.assert_array_equal(run_launches(node, [launch], *p.inputs)[0], np.hstack(p.inputs))


def test_columns_among_other_parts():
    text = """(float[N, 3, 1] a, float[N, 3, 1] b, float[N, 3, 2] c) => (y) {
        e = Neg(a) inner = Concat<axis = 2>(b, a) y = Concat<axis = 2>(a, b, c, e, inner, b, a)
    }"""
    inputs = normal(5, 3, 1), normal(5, 3, 1, seed=1), normal(5, 3, 2)
    function = assert_matches_peer(parse(text), inputs)
    np.testing.assert_array_equal(function.as_njit()(*inputs), function(*inputs))


def test_slices_that_differ_only_in_their_start_share_a_kernel():
    body = " ".join(
        f"c{n} = Gather<axis = 1>(x, at{n}) y{n} = CumSum(c{n}, zero)" for n in range(1, 4)
    )
    starts = {f"at{n}": n for n in range(1, 4)}
    model = parse(f"(float[N, 9] x) => (y1, y2, y3) {{ {body} }}", zero=0, **starts)
    assert kernel_count(assert_matches_peer(model, (normal(20, 9),), atol=1e-5)) == 2
