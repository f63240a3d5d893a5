"""Joins and splits that move nothing, against onnxruntime."""

import pytest

from tests.support.models import assert_matches_peer, normal, parse

READERS = {
    "a product": ("Conv(half, w)", (16, 16, 1, 1)),
    "Winograd": ("Conv<pads=[1, 1, 1, 1]>(half, w)", (16, 16, 3, 3)),
    "a direct convolution": ("Conv<pads=[1, 0, 0, 0]>(half, w)", (16, 16, 2, 1)),
    "a depthwise one": ("Conv<pads=[1, 1, 1, 1], group=16>(half, w)", (16, 1, 3, 3)),
    "a loop": ("MaxPool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(half)", (1,)),
}


def check(text, **weights):
    model = parse(f"(float[N, 6, H, W] x) => (y) {{ {text} }}", **weights)
    images = [normal(2, 6, 9, 14)], [normal(1, 6, 20, 7)]
    return assert_matches_peer(model, *images, rtol=1e-4, atol=1e-2).explain()


@pytest.mark.parametrize("reader", READERS)
def test_a_slice_is_read_in_place(reader):
    text, shape = READERS[reader]
    steps = check(
        f"c = Conv(x, u) other, half = Split<axis=1, num_outputs=2>(c) y = {text}",
        u=normal(32, 6, 2, 2),
        w=normal(*shape),
    )
    assert steps.count("kernel") == 4  # the two layers, and the layout changes at either end


@pytest.mark.parametrize("reader", READERS)
def test_parts_are_written_in_place_and_read_there(reader):
    text, shape = READERS[reader]
    steps = check(
        f"""half = Conv(x, u) more = {text} inner = Concat<axis=1>(more, half)
            last = Conv(inner, v) all = Concat<axis=1>(last, inner) y = Conv(all, t)""",
        u=normal(16, 6, 2, 2),
        w=normal(*shape),
        v=normal(5, 32, 1, 1),
        t=normal(4, 37, 1, 2),
    )
    assert "copy" not in steps


def test_a_part_has_only_one_place():
    text = "a = Conv(x, u) j = Concat<axis=1>(a, a) k = Concat<axis=3>(j, j) y = Conv(k, t)"
    assert check(text, u=normal(5, 6, 1, 1), t=normal(4, 10, 2, 2)).count("copy") == 2


def test_loops_that_run_together_write_their_parts_in_place():
    steps = check(
        """c = Conv(x, u) a = Softmax<axis=1>(c) b = Add(a, c) j = Concat<axis=1>(b, a, c)
           y = Conv(j, t)""",
        u=normal(5, 6, 1, 1),
        t=normal(4, 15, 2, 2),
    )
    assert "loops over blocks" in steps and "copy" not in steps
