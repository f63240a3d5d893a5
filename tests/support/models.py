"""Builds small models, and runs them through oracles."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import onnxjit
from onnxjit.frontend.entry import entry, input_ports
from onnxjit.frontend.load import load
from onnxjit.ir.graph import symbols
from onnxjit.passes.pipeline import optimize

OTHER_OPSETS = '"com.microsoft" : 1, "mine" : 1'


def parse(text, opset=21, ml=3, **constants):
    """A model from ONNX's text syntax, less the header and the graph's name."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "ai.onnx.ml" : {ml}, {OTHER_OPSETS}]>'
    model = onnx.parser.parse_model(f"{header} test {text}")
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(array), name) for name, array in constants.items()
    )
    return model


def single(kind, *inputs, outputs=1, opset=21, domain="", constant=(), **attributes):
    """A model of one node, and the inputs to feed it. Those numbered in `constant` are built in."""
    names = ["" if x is None else f"x{number}" for number, x in enumerate(inputs)]
    arrays = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
    fixed = [numpy_helper.from_array(arrays.pop(f"x{n}"), f"x{n}") for n in constant if names[n]]
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in arrays.items()
    ]
    results = [f"y{number}" for number in range(outputs)]
    node = helper.make_node(kind, names, results, domain=domain, **attributes)
    results = list(map(helper.make_empty_tensor_value_info, results))
    opsets = {"": opset, "ai.onnx.ml": 3, "com.microsoft": 1}
    model = helper.make_model(
        helper.make_graph([node], "test", ports, results, fixed),
        ir_version=10,
        opset_imports=[helper.make_opsetid(*item) for item in opsets.items()],
    )
    return model, tuple(arrays.values())


def run_node(kind, *inputs, **options):
    model, feed = single(kind, *inputs, **options)
    return onnxjit.compile(model)(*feed)


def assert_node_matches_peer(kind, *inputs, rtol=1e-5, atol=1e-6, **options):
    return assert_matches_peer(*single(kind, *inputs, **options), rtol=rtol, atol=atol)


def host_steps(function):
    return [line.strip() for line in function.explain().splitlines() if line.split()[0] == "host"]


def chain(nodes, x, outputs, ml=3):
    """A model of `nodes` that reads "X": rows like those of the array `x`."""
    kind = helper.np_dtype_to_tensor_dtype(x.dtype)
    port = helper.make_tensor_value_info("X", kind, ["N", *x.shape[1:]])
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", ml)]
    graph = helper.make_graph(nodes, "test", [port], results)
    return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def ml_node(kind, inputs=("X",), outputs=("Y",), **attributes):
    return helper.make_node(kind, inputs, outputs, domain="ai.onnx.ml", **attributes)


def lowered(model):
    """The model's graph before any pass."""
    loaded = load(model)
    return entry(loaded, input_ports(loaded, {}), None).lower().graph


def optimized(model):
    graph = lowered(model)
    return optimize(graph, symbols(*graph.inputs))


def peer(model, *inputs, as_written=False):
    options = onnxruntime.SessionOptions()
    if as_written:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [port.name for port in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def as_list(result):
    return list(result) if isinstance(result, tuple) else [result]


def assert_same(got, want, rtol=1e-5, atol=1e-6):
    for ours, theirs in zip(got, want, strict=True):
        if isinstance(theirs, list):  # of dicts
            assert [list(row) for row in ours] == [list(row) for row in theirs]
            ours, theirs = ([list(row.values()) for row in rows] for rows in (ours, theirs))
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=atol)
        else:
            np.testing.assert_array_equal(ours, theirs)


def assert_matches_peer(model, *calls, **tolerances):
    """Compiles once, and compares each tuple of inputs with onnxruntime."""
    function = onnxjit.compile(model)
    for inputs in calls:
        assert_same(as_list(function(*inputs)), peer(model, *inputs), **tolerances)
    return function


def normal(*shape, dtype=np.float32, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), dtype)
