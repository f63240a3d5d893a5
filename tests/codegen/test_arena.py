import itertools

from hypothesis import given
from hypothesis import strategies as st

from onnxjit.codegen.arena import Lifetime, lay_out, stack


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


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 4), *[st.integers(0, 500)] * 2)))
def test_a_stack_holds_at_sizes_that_are_not_typical(buffers):
    buffers.sort()
    lives = [Lifetime(first, first + span) for first, span, _, _ in buffers]
    starts, ends = {}, {}
    for number, below in stack(lives, [typical for _, _, typical, _ in buffers]).items():
        starts[number] = max((ends[other] for other in below), default=0)
        ends[number] = starts[number] + buffers[number][-1]
    for a, b in itertools.combinations(range(len(buffers)), 2):
        assert lives[a].last < lives[b].first or ends[a] <= starts[b] or ends[b] <= starts[a]
