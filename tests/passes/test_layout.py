import itertools

import numpy as np
import pytest

from onnxjit.passes.layout import sink_transposes
from tests.support.models import normal, optimized, parse
from tests.support.passes import after, assert_prints, kinds


def test_transposes_sink_through_loops_and_cancel():
    model = parse(
        """(float[N, 5, 3] x) => (y) {
            t = Transpose<perm=[0, 2, 1]>(x) a = Add(t, b) m = ReduceMax(a, axes)
            j = Concat<axis=2>(a, m) y = Transpose<perm=[0, 2, 1]>(j)
        }""",
        b=np.float32([[1], [2], [3]]),
        axes=[2],
    )
    assert_prints(
        after(sink_transposes, model, normal(2, 5, 3)),
        """
        graph(%0: float32[N, 5, 3]):
          %1: float32[N, 5, 3] = map { %0[i0, i1, i2] + <1.0 2.0 3.0>[i2, 0] }
          %2: float32[N, 1, 3] = reduce max over [5] { %1[i0, i3, i2] }
          %3: float32[N, 6, 3] = concat(%1, %2) axis 1
          return %3
        """,
    )


def test_a_network_exported_channels_last_keeps_no_transpose():
    model = parse(
        """(float[N, H, W, 3] x) => (y) {
            t = Transpose<perm=[0, 3, 1, 2]>(x) c = Conv(t, w) r = Relu(c)
            p = MaxPool<kernel_shape=[2, 2]>(r) d = Conv(p, v) y = Transpose<perm=[0, 2, 3, 1]>(d)
        }""",
        w=normal(8, 3, 3, 3),
        v=normal(4, 8, 2, 2),
    )
    after(sink_transposes, model, normal(1, 7, 8, 3))
    assert kinds(optimized(model)) == ["Conv", "Reduce", "Conv"]


def test_a_detectors_head_keeps_no_transpose():
    model = parse(
        """(float[N, H, W, 3] x) => (y) {
            t = Transpose<perm=[0, 3, 1, 2]>(x) c = Conv(t, w) d = Conv(c, v)
            a = Reshape(c, flat) b = Reshape(d, flat) j = Concat<axis=2>(a, b)
            y = Transpose<perm=[0, 2, 1]>(j)
        }""",
        w=normal(8, 3, 3, 3),
        v=normal(8, 8, 2, 2),
        flat=[0, 8, -1],
    )
    after(sink_transposes, model, normal(2, 7, 8, 3))
    assert "Map" not in kinds(optimized(model))


@pytest.mark.parametrize("order", [*itertools.permutations(range(4))], ids=str)
def test_any_order_survives_any_merge(order):
    x = normal(2, 3, 1, 3)
    shape = x.transpose(order).shape
    steps = f"t = Transpose<perm={list(order)}>(x) y = Reshape(t, s)"
    for first, last in itertools.combinations(range(4), 2):
        text = f"(float[2, 3, 1, 3] x) => (y) {{ {steps} }}"
        after(sink_transposes, parse(text, s=[*shape[:first], -1, *shape[last + 1 :]]), x)


def test_a_slice_is_not_taken_for_a_transpose():
    model = parse("(float[4, 4] x) => (y) { s = Slice(x, a, b) y = Transpose(s) }", a=[0], b=[2])
    graph = after(sink_transposes, model, np.arange(16, dtype=np.float32).reshape(4, 4))
    assert graph.outputs[0].shape == (4, 2)
