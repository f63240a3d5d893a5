import pytest

import onnxjit
from tests.support.models import normal, parse


def test_each_step_has_its_nodes_and_its_counts():
    model = parse(
        """(float[N, 300] x, int64[K] i, int64[2] s) => (y) {
            g = Gather(x, i) p = MatMul(g, w) r = Reshape(p, s) y = Neg(r)
        }""",
        w=normal(300, 200),
    )
    function = onnxjit.compile(model)
    steps = function.profile(normal(4, 300), [0, 1, 3], s=[6, 100])
    (product,) = (step for step in steps if step.nodes == ("MatMul 'p'",))
    assert (product.flops, product.bytes) == (2 * 3 * 300 * 200, 4 * (900 + 60_000 + 600))
    assert "Neg 'y'" in steps[-1].nodes and all(step.seconds > 0 for step in steps)
    assert "GFLOP/s" in repr(steps) and len(repr(steps).splitlines()) == len(steps) + 2
    with pytest.raises(onnxjit.InputError, match="index 9"):
        function.profile(normal(4, 300), [0, 1, 9], [6, 100])
