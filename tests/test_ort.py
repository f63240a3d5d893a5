"""The stand-ins for other interfaces, against the originals."""

import pickle
import queue
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from skl2onnx import to_onnx
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

import onnxjit
from onnxjit import ort
from onnxjit.ort.capi import onnxruntime_pybind11_state as errors
from tests.support.models import assert_same, normal, parse

X, Y = load_iris(return_X_y=True)
X = X.astype(np.float32)
MODEL = to_onnx(DecisionTreeClassifier(max_depth=3).fit(X, Y), X[:1]).SerializeToString()


def observe(runtime):
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = runtime.InferenceSession(MODEL, options, providers=["CPUExecutionProvider"])
    ports = [(p.name, p.type, p.shape) for p in session.get_inputs() + session.get_outputs()]
    meta = session.get_modelmeta()
    facts = meta.producer_name, meta.graph_name, meta.domain, meta.version, meta.description
    results = session.run(None, {"X": X}) + session.run(["output_probability"], {"X": X[:1]})
    return (ports, facts, meta.custom_metadata_map, session.get_providers()), results


def test_a_program_for_onnxruntime_runs_unchanged():
    (ours, got), (theirs, want) = observe(onnxjit), observe(onnxruntime)
    assert ours == theirs
    assert_same(got, want)
    assert type(got[1]) is list and type(got[1][0]) is dict


B = np.float32([10, 20, 30])
ROWS = normal(2, 3)


def adding(more=""):
    return parse(
        f"(float[N, 3] x {more}) => (float[N, 3] y, z) {{ y = Add(x, b) z = Neg(x) }}", b=B
    )


def both(program, *arguments):
    """What a program gives on onnxjit, once that is seen to be what it gives on onnxruntime."""
    ours, theirs = (program(runtime, *arguments) for runtime in (ort, onnxruntime))
    np.testing.assert_equal(ours, theirs)
    return ours


def opened(runtime, model, *arguments, **options):
    return runtime.InferenceSession(model.SerializeToString(), *arguments, **options)


def test_the_classes_are_those_of_the_package():
    assert (ort.InferenceSession, ort.SessionOptions) == (
        onnxjit.InferenceSession,
        onnxjit.SessionOptions,
    )
    assert onnxjit.ort is ort


def test_options_have_the_same_defaults():
    def defaults(runtime, kind):
        own = getattr(onnxruntime, kind)
        names = [name for name, item in vars(own).items() if isinstance(item, property)]
        values = (getattr(getattr(runtime, kind)(), name) for name in names)
        return [value if isinstance(value, str) else int(value) for value in values]

    assert len(both(defaults, "SessionOptions")) > 10 and len(both(defaults, "RunOptions")) > 3


def test_an_undeclared_output_is_described_as_inferred():
    z = opened(ort, adding()).get_outputs()[1]
    assert (z.name, z.type, z.shape) == ("z", "tensor(float)", [None, 3])


@pytest.mark.parametrize("as_node", [False, True])
def test_an_added_initializer_replaces_the_weight(as_node):
    model = adding()
    if as_node:
        weight = model.graph.initializer.pop()
        model.graph.node.insert(0, helper.make_node("Constant", [], ["b"], value=weight))

    def program(runtime):
        options, value = runtime.SessionOptions(), runtime.OrtValue.ortvalue_from_numpy(-B)
        options.add_initializer("b", value)
        options.add_initializer("of another model", value)
        return opened(runtime, model, options).run(["y"], {"x": ROWS})

    np.testing.assert_array_equal(both(program), [ROWS - B])


def test_an_added_initializer_must_fit():
    options = ort.SessionOptions()
    options.add_initializer("b", ort.OrtValue.ortvalue_from_numpy(B[:1]))
    with pytest.raises(errors.InvalidArgument, match=r"'b' is float\[3\], so float32\[1\] cannot"):
        opened(ort, adding(), options)


@pytest.mark.parametrize("way", ["tensors", "files", "folder"])
def test_external_data_that_is_not_beside_the_model(way, tmp_path):
    onnx.save(
        adding(), tmp_path / "m.onnx", save_as_external_data=True, location="w", size_threshold=0
    )
    options, data = ort.SessionOptions(), (tmp_path / "w").read_bytes()
    if way == "tensors":
        options.add_external_initializers(["b"], [ort.OrtValue.ortvalue_from_numpy(B)])
    elif way == "files":
        options.add_external_initializers_from_files_in_memory(["w"], [data], [len(data)])
    else:
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, str(tmp_path))
    options.optimized_model_filepath = str(tmp_path / "whole.onnx")
    session = ort.InferenceSession((tmp_path / "m.onnx").read_bytes(), options)
    (tmp_path / "w").unlink()
    saved = onnxruntime.InferenceSession(options.optimized_model_filepath)
    for each in session, pickle.loads(pickle.dumps(session)), saved:
        np.testing.assert_array_equal(each.run(["y"], {"x": ROWS}), [ROWS + B])


@pytest.mark.parametrize("ir_version", [3, 10])
def test_an_initializer_that_is_an_input_may_be_fed(ir_version):
    model = adding(", float[3] b")
    model.ir_version = ir_version

    def program(runtime):
        session = opened(runtime, model)
        names = [port.name for port in session.get_overridable_initializers()]
        feeds = [{}, *({name: k * B} for name in names for k in (2, 3)), {}]
        return [session.run(["y"], {"x": ROWS} | feed) for feed in feeds]

    assert len(both(program)) == (4 if ir_version >= 4 else 2)


def test_free_dimensions_are_fixed_by_name_or_denotation():
    model = parse("(float[N, M, K] x) => (float[N, M, K] y) { y = Neg(x) }")
    model.graph.input[0].type.tensor_type.shape.dim[1].denotation = "DATA_BATCH"

    def program(runtime):
        options = runtime.SessionOptions()
        options.add_free_dimension_override_by_name("N", 2)
        options.add_free_dimension_override_by_name("absent", 2)
        options.add_free_dimension_override_by_denotation("DATA_BATCH", 5)
        return opened(runtime, model, options).get_inputs()[0].shape

    assert both(program) == [2, 5, "K"]


def test_values_and_bindings():
    def program(runtime):
        session, x, y = opened(runtime, adding()), ROWS.copy(), np.zeros_like(ROWS)
        value, binding = runtime.OrtValue.ortvalue_from_numpy(x), session.io_binding()
        binding.bind_ortvalue_input("x", value)
        binding.bind_output("z")
        binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
        value.update_inplace(2 * ROWS)
        session.run_with_iobinding(binding)
        (z,) = session.run_with_ort_values(["z"], {"x": value})
        facts = z.shape(), z.data_type(), z.element_type(), z.tensor_size_in_bytes()
        return x, y, binding.copy_outputs_to_cpu(), z.numpy(), facts

    np.testing.assert_array_equal(both(program)[1], 2 * ROWS + B)


def test_a_buffer_that_does_not_fit_is_left_alone_with_the_others():
    session, buffers = opened(ort, adding()), [np.zeros(shape, "f4") for shape in ((2, 3), (3, 2))]
    binding = session.io_binding()
    binding.bind_cpu_input("x", ROWS)
    for name, array in zip("yz", buffers, strict=True):
        binding.bind_output(name, "cpu", 0, np.float32, array.shape, array.ctypes.data)
    with pytest.raises(errors.InvalidArgument, match=r"'z' is float32\[2, 3\], but its buffer"):
        session.run_with_iobinding(binding)
    assert not any(array.any() for array in buffers)
    with pytest.raises(onnxjit.UnsupportedError, match="on cuda cannot be bound"):
        binding.bind_input("x", "cuda", 0, np.float32, [2, 3], 4096)


def test_run_async_reports_results_and_errors():
    session, answers = opened(ort, adding()), queue.Queue()
    session.run_async(["z"], {"x": ROWS}, lambda *answer: answers.put(answer), "good")
    np.testing.assert_equal(answers.get(timeout=60), ([-ROWS], "good", ""))
    session.run_async(None, {}, lambda *answer: answers.put(answer), "bad")
    results, _, problem = answers.get(timeout=60)
    assert results == [] and "'x' is missing" in problem


def test_a_seed_fixes_the_draws_of_later_sessions(monkeypatch):
    monkeypatch.setattr("onnxjit.ir.host.arrays.RandomKey.default_seeds", None)
    model, draws = parse("(float[N, 3] x) => (y) { y = RandomNormalLike(x) }"), []
    for seed in 1, 1, 2:
        ort.set_seed(seed)
        draws += opened(ort, model).run(None, {"x": ROWS})
    assert (draws[0] == draws[1]).all() and (draws[0] != draws[2]).all()


UNKNOWN = parse("(float[N] x) => (y) { y = mine.Absent(x) }")
FAULTS = {
    "no file": (lambda runtime: runtime.InferenceSession("absent.onnx"), onnxjit.ModelError),
    "text": (lambda runtime: runtime.InferenceSession(b"not a model"), onnxjit.ModelError),
    "operator": (lambda runtime: opened(runtime, UNKNOWN), onnxjit.UnsupportedError),
    "output": (
        lambda runtime: opened(runtime, adding()).run(["w"], {"x": ROWS}),
        onnxjit.InputError,
    ),
    "shape": (
        lambda runtime: opened(runtime, adding()).run(None, {"x": ROWS.T}),
        onnxjit.InputError,
    ),
    "input": (
        lambda runtime: opened(runtime, adding()).run(None, {"x": ROWS, "b": B}),
        onnxjit.InputError,
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_an_error_is_both_onnxruntimes_and_ours(fault):
    program, ours = FAULTS[fault]
    with pytest.raises(Exception, match="ONNXRuntimeError") as theirs:
        program(onnxruntime)
    with pytest.raises(ours) as raised:
        program(ort)
    assert isinstance(raised.value, getattr(errors, theirs.type.__name__))
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_options_that_cannot_be_honoured_raise():
    with pytest.raises(onnxjit.UnsupportedError, match="custom_op"):
        ort.SessionOptions().register_custom_ops_library("ops.so")
    with pytest.raises(errors.Fail, match="terminate"):
        opened(ort, adding()).run(None, {"x": ROWS}, ort.RunOptions(terminate=True))


@pytest.mark.parametrize(
    "absent", [("CUDAExecutionProvider", {"device_id": 999}), "CoreMLExecutionProvider"], ids=str
)
def test_a_missing_provider_is_never_passed_over_in_silence(absent):
    with pytest.warns(UserWarning, match="CPUExecutionProvider is used in place of C"):
        session = onnxjit.InferenceSession(MODEL, providers=[absent])
    assert session.get_providers() == ["CPUExecutionProvider"]
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    with pytest.raises(onnxjit.DeviceError):
        onnxjit.InferenceSession(MODEL, options, providers=[absent])


@pytest.mark.parametrize("is_installed", [True, False])
def test_install_takes_over_the_import(is_installed, tmp_path):
    """Where onnxruntime is to be missing, a folder of links to all else stands for its own."""
    packages = Path(onnxruntime.__file__).parents[1]
    for entry in packages.iterdir():
        if is_installed or not entry.name.startswith("onnxruntime"):
            (tmp_path / entry.name).symlink_to(entry)
    script = f"""if True:
        import importlib.metadata, importlib.util, sys
        sys.path[sys.path.index({str(packages)!r})] = {str(tmp_path)!r}
        assert bool(importlib.util.find_spec("onnxruntime")) == {is_installed}
        from onnxjit import ort
        ort.install()
        import onnxruntime.backend
        from onnxruntime.capi import _pybind_state
        from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
        assert onnxruntime is ort and InferenceSession is ort.InferenceSession
        assert importlib.util.find_spec("onnxruntime") and importlib.metadata.version("onnxruntime")
        assert bool(importlib.util.find_spec("onnxruntime.quantization")) == {is_installed}
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_backend_runs_a_node():
    (y,) = onnxjit.backend.run_node(helper.make_node("Sub", ["a", "b"], ["y"]), [X, X[0]])
    np.testing.assert_array_equal(y, X - X[0])
    assert onnxjit.backend.supports_device("CPU") and not onnxjit.backend.supports_device(
        "CUDA:999"
    )
