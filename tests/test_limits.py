"""What is past a limit is refused, and what is merely large works."""

import signal
import sys
import time

import numpy as np
import pytest
from onnx import helper

import onnxjit
from onnxjit.support import limits
from tests.support import forests, processes
from tests.support.models import chain, normal, parse, run_node


def functions(levels, calls):
    """Each function calls the one below it `calls` times."""
    text = f"(float[N] x) => (y) {{ y = mine.F{levels}(x) }}"
    for level in range(levels + 1):
        callee = f"mine.F{level - 1}" if level else "Neg"
        body = " ".join(f"t{n + 1} = {callee}(t{n})" for n in range(calls))
        text += f"""<domain: "mine", opset_import: ["" : 21, "mine" : 1]>
            F{level}(t0) => (t{calls}) {{ {body} }}"""
    return parse(text)


def loops(levels):
    body = f"y{levels} = Neg(x{levels})"
    for n in reversed(range(levels)):
        ports = f"(int64 i{n}, bool c{n}, float[1] x{n + 1}) => (bool d{n}, float[1] y{n + 1})"
        body = f'y{n} = Loop(k, "", x{n}) <body = g {ports} {{ d{n} = Identity(c{n}) {body} }}>'
    return parse(f"(float[1] x0, int64 k) => (y0) {{ {body} }}")


def test_functions_that_multiply_or_nest():
    assert onnxjit.compile(functions(60, 1))([2]) == [-2]
    with pytest.raises(onnxjit.UnsupportedError, match="limit of 64 levels"):
        onnxjit.compile(functions(2000, 1))
    with pytest.raises(onnxjit.UnsupportedError, match="limit of 500,000 nodes"):
        onnxjit.compile(functions(30, 10))


def test_loops_that_nest():
    assert onnxjit.compile(loops(limits.NESTED_LOOPS))([2], 3) == [-2]
    with pytest.raises(onnxjit.UnsupportedError, match="nested loops"):
        onnxjit.compile(loops(limits.NESTED_LOOPS + 1))


def test_more_nodes_than_the_stack_holds_that_each_wait_for_the_call():
    body = " ".join(
        f"s{n} = Sub(x{n}, x{n}) r{n} = ReduceMax(x{n}, s{n}) x{n + 1} = Add(r{n}, c{n // 2})"
        + f" c{n // 2} = Constant<value_ints = [1]>()" * (n % 2)
        for n in range(400)
    )
    function = onnxjit.compile(parse(f"(int64[1] x0) => (x400, x200) {{ {body} }}"))
    assert [y.tolist() for y in function([5])] == [[405], [205]]
    assert function.explain().count("for inputs") > 400


IMAGE = normal(1, 1, 4, 4)


@pytest.mark.parametrize(
    ("kind", "inputs", "attributes", "message"),
    [
        ("Expand", [IMAGE, np.int64([1 << 40, 1 << 40, 4, 4])], {}, "too large"),
        ("Reshape", [IMAGE, np.int64([1] * 40 + [16])], {}, "too many axes"),
        ("MaxPool", [IMAGE], {"kernel_shape": [1, 1], "pads": [1 << 40] * 4}, "too large"),
        ("DFT", [normal(1, 4, 1), np.int64(1 << 40)], {}, "too large"),
        ("GatherND", [IMAGE, np.int64([[0]])], {"batch_dims": -(1 << 62)}, "do not fit"),
    ],
)
def test_vast_attributes(kind, inputs, attributes, message):
    with pytest.raises(onnxjit.OnnxJitError, match=f"{kind}.*{message}"):
        run_node(kind, *inputs, constant=range(1, len(inputs)), **attributes)


def test_more_memory_than_the_container_has(monkeypatch):
    monkeypatch.setattr("onnxjit.runtime.cpu.plan.max_memory", lambda: 1 << 20)
    function = onnxjit.compile(parse("(float[N, 1] x, float[M] y) => (z) { z = Add(x, y) }"))
    with pytest.raises(onnxjit.InputError, match="need 4 MiB"):
        function(np.ones((1024, 1)), np.ones(1024))
    with pytest.raises(onnxjit.InputError, match="more memory than there is"):
        function.as_njit()(np.ones((1024, 1)), np.ones(1024))
    assert function([[1]], [2]) == [[3]]


def test_a_step_that_would_never_end():
    model = parse(
        "(float[N, 1, 1] x, float[N, 1] y, float[N] z) => (t) {"
        "a = Max(x, y, z) t = ReduceSum<keepdims = 0>(a) }"
    )
    function, x = onnxjit.compile(model), np.ones(1 << 20, np.float32)
    with pytest.raises(onnxjit.InputError, match="too large"):
        function(x[:, None, None], x[:, None], x)
    assert function(x[:2, None, None], x[:2, None], x[:2]) == 8


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on address space")
def test_a_vast_constant_is_not_folded():
    script = """
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30))
        text = "(float[1] x) => (y) { c = ConstantOfShape(s) y = Add(c, x) }"
        function = onnxjit.compile(parse(text, s=np.int64([1 << 31])), threads=1)
        try:
            function([1])
        except onnxjit.InputError as error:
            print(error)
    """
    assert "too large to allocate" in " ".join(processes.run(script))


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_a_long_loop_answers_an_interrupt():
    script = """
        import signal
        from tests.test_limits import loops
        signal.signal(signal.SIGINT, signal.default_int_handler)
        function = onnxjit.compile(loops(1))
        function([2], 1)
        try:
            print("calling", flush=True)
            function([2], 1 << 62)
        except KeyboardInterrupt:
            print(function([2], 3)[0])
    """
    process = processes.start(script)
    assert process.stdout.readline() == "calling\n"
    time.sleep(0.5)
    process.send_signal(signal.SIGINT)
    assert processes.finish(process) == ["-2.0"]


def test_a_graph_of_twenty_thousand_nodes():
    nodes, x = [helper.make_node("Identity", ["X"], ["v0"])], np.int32([[1, 2, 3]])
    want = x
    for n in range(1, 20_000):
        kind = {0: "Add", 1: "Neg"}.get(n % 7, "Flatten")
        nodes.append(helper.make_node(kind, [f"v{n - 1}", *["X"] * (kind == "Add")], [f"v{n}"]))
        want = {"Add": want + x, "Neg": -want}.get(kind, want)
    np.testing.assert_array_equal(onnxjit.compile(chain(nodes, x, ["v19999"]))(x), want)


def test_a_long_chain_of_sizes():
    body = " ".join(f"s{n + 1} = Max(s{n}, one)" for n in range(1500))
    text = f"(float[N, 2] x) => (y) {{ s0 = Shape(x) {body} y = Reshape(x, s1500) }}"
    assert onnxjit.compile(parse(text, one=np.int64(1)))([[1, 2]]).tolist() == [[1, 2]]


def test_a_tree_five_thousand_deep():
    tree = forests.Leaf({0: 5000.0})
    for depth in reversed(range(5000)):
        tree = forests.Branch(0, "LEQ", depth, False, forests.Leaf({0: float(depth)}), tree)
    x = np.float32([[-1], [17.5], [4998.5], [1e9]])
    function = onnxjit.compile(chain([forests.regressor([tree])], x, "Y"))
    assert function(x).ravel().tolist() == [0, 18, 4999, 5000]
