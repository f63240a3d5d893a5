import numpy as np
import pytest

import onnxjit
from onnxjit.passes.columns.look_ups import one_hot_to_look_ups
from onnxjit.passes.columns.set_tests import MAX_BUILT, one_hot_to_set_tests
from tests.support import forests
from tests.support.models import assert_matches_peer, assert_same, lowered, optimized
from tests.support.passes import after
from tests.support.tables import Pipeline, widest

WIDE = 10_000


def by_encoders(p, count):
    return p.join(p.one_hot(count - 3, is_text=True), p.one_hot(3))


def by_operator(p, count):
    """Two codes, which may count from the end or be out of range."""
    half = count // 2
    codes = p.join(*(p.input(p.random.choice([0, 1, 2, -1, half], p.rows)) for _ in range(2)))
    return p.node("Reshape", p.node("OneHot", codes, half, np.float32([0, 1])), [-1, count])


def by_comparison(p, count):
    choices = [-1, 0, 1, 2], [-1, 3, 4, count - 1, 2**32 + 3]
    codes = p.join(*(p.input(p.random.choice(own, p.rows)) for own in choices))
    owners = p.node("Gather", codes, (np.arange(count) >= 3).astype(np.int64), axis=1)
    return p.node("Cast", p.node("Equal", owners, np.arange(count)), to=1)


def zero_as_missing(p, x, width):
    return p.node("Where", p.node("Equal", x, np.float32(0)), np.float32(np.nan), x)


STEPS = {
    "none": lambda p, x, width: x,
    "scaler": lambda p, x, width: p.scaled(x, width),
    "casts": lambda p, x, width: p.node("Cast", p.node("Cast", x, to=11), to=1),
    "pick": lambda p, x, width: p.node("Gather", x, [1, 0, 4, 4, *range(4, width)], axis=1),
    "zero as missing": zero_as_missing,
}
ENCODINGS = [by_encoders, by_operator, by_comparison]


def features(encoding, step, count):
    """A number, the one-hot columns and another number. The step comes on both sides of Concat."""
    p = Pipeline(rows=60)
    hot = STEPS[step](p, encoding(p, count), count)
    return p, STEPS[step](p, p.join(p.number(), hot, p.number()), count + 2)


def add_forest(p, x, columns, count=30, leaves=6):
    modes, values = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"], [0.0, 1.0, 0.5, -0.5, 2.0]
    trees = [
        forests.grow(p.random, leaves, len(columns), modes, values, lambda: {0: p.random.random()})
        for _ in range(count)
    ]
    for branch in (n for t in trees for n in forests.numbered(t) if isinstance(n, forests.Branch)):
        branch.feature = columns[branch.feature]
    p.nodes.append(forests.regressor(trees, inputs=[x]))


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_row_reaches_the_same_leaves(encoding, step):
    p, x = features(encoding, step, 20)
    add_forest(p, x, range(22))
    assert widest(after(one_hot_to_set_tests, p.model(), *p.inputs)) <= 4


@pytest.mark.parametrize("columns", [[0], [2, 3]], ids=["no code", "only codes"])
def test_a_forest_that_reads_one_kind_of_column(columns):
    p, x = features(by_comparison, "none", 20)
    add_forest(p, x, columns)
    assert widest(after(one_hot_to_set_tests, p.model(), *p.inputs)) <= 2


def test_deep_trees_get_a_bounded_number_of_columns():
    p, x = features(by_comparison, "scaler", 400)
    add_forest(p, x, [*range(6), *range(402)], count=2, leaves=600)
    assert 100 < widest(after(one_hot_to_set_tests, p.model(), *p.inputs)) <= MAX_BUILT + 4


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_product_gives_the_same(encoding, step):
    p, x = features(encoding, step, 20)
    p.node("MatMul", x, p.normal(22, 3))
    assert widest(after(one_hot_to_look_ups, p.model(), *p.inputs, rtol=1e-5, atol=1e-5)) <= 3


def test_nan_and_infinity_act_as_in_the_product():
    p = Pipeline()
    weights = p.normal(4, 3)
    weights[1, 0] = weights[2, 1] = np.inf
    p.node("MatMul", p.one_hot(4), weights)
    assert widest(after(one_hot_to_look_ups, p.model(), *p.inputs, rtol=1e-6)) == 3


def test_a_huge_term_of_the_other_rows_does_not_cancel():
    p = Pipeline()
    hot = p.node("Cast", p.one_hot(2), to=11)
    p.node("MatMul", p.node("Sub", hot, [1.0, 0.25]), [[1e30], [1.0]])
    after(one_hot_to_look_ups, p.model(), *p.inputs, rtol=1e-15)


@pytest.mark.parametrize("reader", ["forest", "product"])
def test_a_wide_encoding_is_never_built(reader):
    p, x = features(by_encoders, "scaler" if reader == "product" else "zero as missing", WIDE)
    if reader == "forest":
        add_forest(p, x, [*range(6), *range(WIDE - 4, WIDE + 2)])
    else:
        p.node("MatMul", x, p.normal(WIDE + 2, 4) / 100)
    assert widest(optimized(p.model())) <= 4
    want = lowered(p.model()).evaluate({}, *p.inputs)
    assert_same([onnxjit.compile(p.model())(*p.inputs)], want, atol=1e-5)


def test_an_unknown_category_is_refused_though_no_tree_reads_it():
    p = Pipeline()
    add_forest(p, p.join(p.number(), p.one_hot(3, is_text=True, zeros=0)), [0])
    function = assert_matches_peer(p.model(), p.inputs)
    with pytest.raises(onnxjit.InputError, match="unknown category"):
        function(p.inputs[0], np.full((p.rows, 1), "new", object))
