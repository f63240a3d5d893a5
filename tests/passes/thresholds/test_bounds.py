import numpy as np
import pytest

from onnxjit.ir import ordinals
from onnxjit.passes.thresholds.bounds import absorb_into_bounds
from tests.support.models import parse
from tests.support.passes import after, kinds

OFFSETS, SCALES = np.float32([0, 1e6, -3e38, 0.1]), np.float32([1, -0.3, 1e-3, 7])


@pytest.mark.parametrize("limit", [0, 2.5, np.finfo(np.float32).max, np.inf])
def test_the_bounds_are_exact(limit):
    text = """(float[N, 4] x) => (y) {
        d = Sub(x, offsets) s = Div(d, scales) a = Abs(s) y = LessOrEqual(a, limit)
    }"""
    model = parse(text, offsets=OFFSETS, scales=SCALES, limit=np.float32(limit))
    with np.errstate(over="ignore"):
        edges = np.float32(
            [OFFSETS + side * float(limit) * SCALES.astype(float) for side in (-1, 1)]
        )
    near = ordinals.ordinal(edges) + np.arange(-3, 4)[:, None, None]
    x = ordinals.from_ordinal(near, edges.dtype).reshape(-1, 4)
    x = np.vstack([x, np.float32([np.nan, np.inf, -np.inf, 0])[:, None].repeat(4, 1)])
    assert kinds(after(absorb_into_bounds, model, x)) == ["Map"]
