import numpy as np
import pytest

from tests.support.models import (
    assert_matches_peer,
    assert_node_matches_peer,
    assert_same,
    host_steps,
    normal,
    parse,
    run_node,
    single,
)

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
STEPS, BATCH, DEPTH, WIDTH = 6, 3, 5, 11


def layer(kind, ways=1, lengths=None):
    rows = GATES[kind] * WIDTH
    weights = normal(ways, rows, DEPTH) / 2, normal(ways, rows, WIDTH) / 3, normal(ways, 2 * rows)
    state = [normal(ways, BATCH, WIDTH)]
    state += [normal(ways, BATCH, WIDTH, seed=1), normal(ways, 3 * WIDTH)] * (kind == "LSTM")
    options = {"hidden_size": WIDTH, "outputs": 2 + (kind == "LSTM"), "constant": (1, 2, 3)}
    return (normal(STEPS, BATCH, DEPTH), *weights, lengths, *state), options


@pytest.mark.parametrize("kind", GATES)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("lengths", [None, np.int32([6, 1, 4])])
def test_directions_and_lengths(kind, direction, lengths):
    inputs, options = layer(kind, 1 + (direction == "bidirectional"), lengths)
    function = assert_node_matches_peer(kind, *inputs, direction=direction, atol=1e-5, **options)
    assert not host_steps(function)


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"clip": 0.5}),
        ("LSTM", {"input_forget": 1}),
        ("RNN", {"activations": ["LeakyRelu"], "activation_alpha": [0.3]}),
    ],
)
def test_attributes(kind, attributes):
    inputs, options = layer(kind)
    assert_node_matches_peer(kind, *inputs, atol=1e-5, **options, **attributes)


def test_batch_first_is_a_transposition():
    (x, *weights, h), options = layer("GRU")
    y, last = run_node("GRU", x, *weights, h, **options)
    got = run_node("GRU", x.swapaxes(0, 1), *weights, h.swapaxes(0, 1), layout=1, **options)
    assert_same(got, [y.transpose(2, 0, 1, 3), last.swapaxes(0, 1)])


def test_any_length_and_batch_compile_once():
    inputs, options = layer("LSTM")
    model, _ = single("LSTM", *inputs[:4], **options)
    for dim, name in zip(model.graph.input[0].type.tensor_type.shape.dim, "TN", strict=False):
        dim.dim_param = name
    calls = ([normal(steps, batch, DEPTH)] for steps, batch in [(1, 1), (40, 2), (3, 17)])
    assert assert_matches_peer(model, *calls, atol=1e-5).explain().count("for inputs") == 1


def test_a_state_of_fixed_size_for_an_open_batch():
    text = (
        "(float[T, B, 3] x, float[1, 1, 4] h) => (y) { y = GRU<hidden_size = 4>(x, w, r, , , h) }"
    )
    model = parse(text, w=normal(1, 12, 3), r=normal(1, 12, 4))
    assert_matches_peer(model, (normal(5, 1, 3), normal(1, 1, 4)), atol=1e-5)
