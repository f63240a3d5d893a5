import numpy as np

from onnxjit.passes.padding import fold_padding
from tests.support.models import normal, parse
from tests.support.passes import after, kinds


def padded(value):
    model = parse(
        """(float[N, 3, H, W] x) => (y) {
            c = Conv(x, w) p = Pad(c, pads, value) y = Conv<pads=[1, 0, 0, 0]>(p, w)
        }""",
        w=normal(3, 3, 2, 2),
        pads=[0, 0, 1, 0, 0, 0, 2, 3],
        value=np.float32(value),
    )
    return after(fold_padding, model, normal(2, 3, 5, 6), atol=1e-5)


def test_zeros_become_the_convolutions_own():
    graph = padded(0)
    assert kinds(graph) == ["Map", "Conv", "Conv", "Map"]
    assert [window[3:] for window in graph.nodes[2].op.windows] == [(2, 2), (0, 3)]


def test_other_values_stay():
    assert kinds(padded(1)).count("Concat") == 2
