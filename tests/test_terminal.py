import traceback

import numpy as np
import pytest

import onnxjit
from tests.support.models import parse

NAME = "é\x1b[2J\r\x07\x9b\u202e"
SHOWN = r"é\x1b[2J\r\x07\x9b\u202e"


def named(text):
    """The model with NAME for each node's name, and for its symbolic size."""
    model = parse(text)
    for node in model.graph.node:
        node.name = NAME
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = NAME
    return model


def assert_escaped(text):
    assert SHOWN in text and text.replace("\n", "").isprintable()


def test_descriptions_spell_control_characters_out():
    model = named("(float[N] x) => (y) { y = Neg(x) }")
    model.graph.node[0].name += "\nforged"
    f = onnxjit.compile(model)
    for text in f.explain(), repr(f.profile(np.ones(2))):
        assert_escaped(text)
        assert r"\nforged" in text


def test_so_do_errors():
    f = onnxjit.compile(named("(float[N, 2] x) => (y) { y = Neg(x) }"))
    with pytest.raises(onnxjit.InputError) as wrong_shape:
        f(np.ones((2, 3)))
    unknown = named("(float[N] x) => (y) { y = Neg(x) }")
    unknown.graph.node[0].op_type = NAME
    with pytest.raises(onnxjit.UnsupportedError) as unsupported:
        onnxjit.compile(unknown)
    for caught in wrong_shape, unsupported:
        assert_escaped("".join(traceback.format_exception(caught.value)))
