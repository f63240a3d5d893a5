import itertools

from hypothesis import given
from hypothesis import strategies as st

from onnxjit.runtime.arena import Lifetime, lay_out


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 4), st.integers(0, 500))))
def test_buffers_alive_together_do_not_overlap(buffers):
    buffers = [(Lifetime(first, first + span), size) for first, span, size in sorted(buffers)]
    offsets, total = lay_out([life for life, _ in buffers], [size for _, size in buffers])
    placed = [(life, at, at + size) for (life, size), at in zip(buffers, offsets, strict=True)]
    assert all(start % 64 == 0 and end <= total for _, start, end in placed)
    for (early, start, end), (late, begin, finish) in itertools.combinations(placed, 2):
        assert early.last < late.first or max(start, begin) >= min(end, finish)


def test_a_chain_needs_room_for_two():
    assert lay_out([Lifetime(step, step + 1) for step in range(50)], [640] * 50)[1] == 1280
