import numpy as np
import pytest

from onnxjit.passes.columns.merging import merge_columns
from tests.support.models import assert_matches_peer, normal, optimized, parse
from tests.support.passes import after, before, kinds
from tests.support.tables import Pipeline, kernel_count


def one_transformer_a_column(count):
    p = Pipeline()
    kinds = [
        lambda n: p.scaled(p.number()),
        lambda n: p.node("Clip", p.number(), np.float32(-0.1 * n), np.float32(0.2 * n)),
        lambda n: p.one_hot(2 + n, is_text=True),
        lambda n: p.one_hot(2 + n),
    ]
    x = p.join(*(kinds[n % 4](n) for n in range(count)))
    p.node("MatMul", x, p.normal(sum(2 + n if n % 4 > 1 else 1 for n in range(count)), 1))
    return p


def test_like_parts_share_their_nodes_and_keep_their_order():
    p = Pipeline()
    p.join(*(p.node("Abs", p.number()) if n % 3 else p.scaled(p.number()) for n in range(30)))
    assert len(after(merge_columns, p.model(), *p.inputs).nodes) <= 7


def test_each_column_keeps_its_own_table():
    p = Pipeline()
    parts = []
    for count in range(1, 9):
        x = p.input(p.random.integers(-3, 9, p.rows))
        keys, values = list(range(count)), p.normal(count).tolist()
        parts.append(p.ml("LabelEncoder", x, keys_int64s=keys, values_floats=values))
    p.join(*parts)
    assert kinds(after(merge_columns, p.model(), *p.inputs)) == ["Concat", "Map"]


def test_equal_constants_are_told_apart_by_the_sign_of_zero():
    p = Pipeline()
    p.join(*(p.node("Div", p.number(), np.float32(zero)) for zero in (0.0, -0.0, 0.0, 0.0)))
    assert kinds(after(merge_columns, p.model(), *p.inputs)) == ["Concat", "Map"]


@pytest.mark.parametrize("step", ["Softmax<axis = 0>(x)", "Gather(x, reverse)", "Add(x, first)"])
def test_parts_that_read_other_rows_stay_right(step):
    text = f"""(float[3, 1] x, float[3, 1] z) => (y) {{
        first = Gather(z, zero) s = {step} a = Exp(s) b = Exp(z) c = Exp(x)
        y = Concat<axis = 1>(a, b, c, a)
    }}"""
    model = parse(text, reverse=[2, 1, 0], zero=[0])
    after(merge_columns, model, normal(3, 1), normal(3, 1, seed=1))


def test_a_few_wide_parts_are_left_alone():
    text = "(float[N, 64] x) => (y) { a = Exp(x) y = Concat<axis = 1>(a, a, a, a) }"
    graph = before(merge_columns, parse(text))
    assert merge_columns(graph).nodes == graph.nodes


def test_neither_nodes_nor_kernels_grow_with_the_columns():
    few, many = one_transformer_a_column(16), one_transformer_a_column(80)
    assert len(optimized(many.model()).nodes) == len(optimized(few.model()).nodes)
    function = assert_matches_peer(many.model(), many.inputs, atol=1e-5)
    assert kernel_count(function) <= 8
    assert function.explain().count("host") == 1
