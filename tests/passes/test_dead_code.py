import numpy as np

from onnxjit.passes.dead_code import remove_dead_code
from tests.support.models import lowered, parse
from tests.support.passes import after, assert_prints, kinds


def test_a_value_read_only_for_its_shape_is_not_computed():
    model = parse("(float[N] x) => (y) { e = Exp(x) y = Shape(e) }")
    assert kinds(lowered(model)) == ["Map"]
    assert_prints(remove_dead_code(lowered(model)), "graph(%0: float32[N]):\n  return <N>")


def test_what_binds_a_needed_size_stays():
    model = parse("(bool[N] x) => (y) { found = NonZero(x) y = Size(found) }")
    graph = after(remove_dead_code, model, np.array([True, False, True]))
    assert kinds(graph) == ["Map", "Reduce", "BindSize"]
