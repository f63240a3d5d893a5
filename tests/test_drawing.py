import re
import shutil
from xml.etree import ElementTree

import pytest

import onnxjit
from tests.support.models import normal, parse

MODEL = """(float[N, 4] x, bool go) => (y, z) {
    a = Relu(x) b = Exp(a) z = Det(b)
    y = If(go) <then_branch = t () => (u) { u = Neg(b) }, else_branch = e () => (v) { v = Abs(x) }>
}"""
NAME = 'a"]; evil [label="\\N &lt;<b>\n\0'


def edges(dot):
    names = dict(re.findall(r'(?m)^(n\d+) \[label="([^\\"]*)', dot))
    return {(names[a], names[b]) for a, b in re.findall(r"(n\d+) -> (n\d+);", dot)}


def test_the_compiled_graph_tells_steps_apart():
    dot = onnxjit.compile(parse(MODEL), shapes={"N": 4}).to_dot()
    kinds = {tuple(name.partition(":")[0] for name in edge) for edge in edges(dot)}
    assert {("x", "fused kernel"), ("fused kernel", "host"), ("host", "z"), ("kernel", "y")} < kinds
    assert "Relu 'a'\\nExp 'b'" in dot and dot.count("subgraph") == 2


def test_the_graph_as_loaded():
    function = onnxjit.compile(parse(MODEL), shapes={"N": 4})
    assert edges(function.to_dot(stage="onnx")) == {
        *[("x", "Relu"), ("Relu", "Exp"), ("Exp", "Det"), ("Det", "z"), ("Neg", "u"), ("Abs", "v")],
        *[("go", "If"), ("Exp", "If"), ("x", "If"), ("If", "y")],
    }
    with pytest.raises(onnxjit.InputError, match="stage"):
        function.to_dot("other")


def test_what_a_call_compiled_is_drawn():
    function = onnxjit.compile(parse("(float[N, 4] x, int64[1] a) => (y) { y = ReduceSum(x, a) }"))
    assert "kernel" not in function.to_dot()
    function(normal(2, 4), [1])
    assert "kernel: reduce" in function.to_dot()


def test_names_stay_text():
    model = parse("(float[N] x) => (y) { y = Relu(x) }")
    model.graph.node[0].name = NAME
    dot = onnxjit.compile(model).to_dot("onnx")
    assert "evil" not in re.sub(r'"(\\.|[^\\"])*"', "", dot)
    if shutil.which("dot"):
        texts = ElementTree.fromstring(dot._repr_svg_()).findall(".//{*}text")
        assert NAME.replace("\n\0", "\\n\\x00") in [text.text for text in texts]


def test_there_is_no_picture_without_graphviz(monkeypatch):
    dot = onnxjit.compile(parse("(float[N] x) => (y) { y = Relu(x) }")).to_dot()
    monkeypatch.setenv("PATH", "")
    assert dot._repr_svg_() is None
