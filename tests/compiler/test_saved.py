import os
import pickle
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnxjit
from onnxjit.codegen.cpu.targets import host_target
from onnxjit.compiler.jit import Jit
from onnxjit.executable import file
from onnxjit.ir.host.custom import DEFINITIONS
from onnxjit.runtime.cpu.loader import IS_X86_LINUX
from onnxjit.support import digests
from tests.support import processes
from tests.support.models import as_list, assert_same, normal, parse, peer

FIXTURES = Path(__file__).parents[1] / "fixtures"
WEIGHTS = normal(8, 300)
NETWORK = parse("(float[N, 8] x) => (y) { t = MatMul(x, w) y = Softmax(t) }", w=WEIGHTS)
TEXT = parse(
    """(string[N] x) => (y, z) {
        c = ai.onnx.ml.LabelEncoder<keys_strings = ["a", "b"], values_int64s = [1, 2]>(x)
        y = Neg(c)
        z = StringConcat(x, x)
    }""",
    ml=2,
)
# What follows the Reshape is compiled for each rank that a call asks for.
BROKEN = parse(
    "(float[N] x, int64[K] shape) => (y) { t = Reshape(x, shape) u = Mul(t, w) y = Sin(u) }",
    w=normal(2),
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnxjit"


@pytest.fixture
def no_compiling(monkeypatch):
    return lambda: monkeypatch.delattr(Jit, "__init__")


@pytest.mark.parametrize(
    ("model", "inputs"),
    [
        (NETWORK, [normal(5, 8)]),
        (TEXT, [np.array(["b", "?"], object)]),
        (BROKEN, [normal(6), np.array([3, 2])]),
    ],
    ids=["network", "text", "graph break"],
)
def test_another_process_answers_without_the_compiler(model, inputs, path):
    function = onnxjit.compile(model)
    want = as_list(function(*inputs))
    function.save(path)
    path.with_name("inputs").write_bytes(pickle.dumps(inputs))
    script = """
        import pathlib, pickle, sys, onnxjit
        path = pathlib.Path(sys.argv[1])
        f = onnxjit.load(path)
        y = f(*pickle.loads(path.with_name("inputs").read_bytes()))
        path.with_name("outputs").write_bytes(pickle.dumps((y, f.explain(), f.source)))
        print(*{"llvmlite", "ml_dtypes", "numba", "onnx"} & sys.modules.keys())
    """
    assert processes.run_bare(script, path) == ([] if IS_X86_LINUX else ["llvmlite"])
    got, *reports = pickle.loads(path.with_name("outputs").read_bytes())
    assert reports == [function.explain(), function.source]
    assert_same(as_list(got), want, 0, 0)
    assert_same(want, peer(model, *inputs))


def test_the_runtime_imports_no_compiler():
    script = """
        import importlib, pkgutil, sys, onnxjit.runtime as runtime
        for module in pkgutil.walk_packages(runtime.__path__, "onnxjit.runtime."):
            if ".cuda" not in module.name:
                print(importlib.import_module(module.name).__name__)
        assert not {"llvmlite", "numba", "onnx", "onnxjit.codegen"} & sys.modules.keys()
    """
    assert "onnxjit.runtime.cpu.plan" in processes.run_bare(script)


def test_a_loaded_function_has_the_whole_interface(path):
    original, x = onnxjit.compile(NETWORK, columns=list("abcdefgh")), normal(3, 8)
    original.save(path)
    function, want = onnxjit.load(path, threads=1), original(x)
    assert (repr(function), function.metadata) == (repr(original), original.metadata)
    assert function.to_dot("onnx") == original.to_dot("onnx") and function.profile(x)
    function.save(path)  # over the file that it came from
    columns = {name: x[:, "abcdefgh".index(name)] for name in "hgfedcba"}
    for again in function, onnxjit.load(path), pickle.loads(pickle.dumps(function)):
        np.testing.assert_array_equal(again(columns), want)
    np.testing.assert_array_equal(function.as_njit()(x), want)


def test_a_call_that_needs_a_new_variant_compiles_it(path):
    function = onnxjit.compile(BROKEN, cache=False)
    function(normal(6), [3, 2])
    function.save(path)
    inputs = normal(12), np.array([2, 3, 2])
    assert_same([onnxjit.load(path)(*inputs)], peer(BROKEN, *inputs))


def test_external_and_narrow_weights_come_along(tmp_path, path, no_compiling):
    model = parse(
        "(float[2050] x) => (y) { t = DequantizeLinear(w, s) y = Add(x, t) }", s=np.float32(2)
    )
    numbers = np.arange(2050) % 16 - 8
    int4 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4)
    model.graph.initializer.append(onnx.numpy_helper.from_array(numbers.astype(int4), "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="weights")
    onnxjit.compile(tmp_path / "m.onnx").save(path)
    (tmp_path / "weights").unlink()
    again = pickle.loads(pickle.dumps(onnxjit.load(path)))
    no_compiling()
    for function in onnxjit.load(path), again:
        np.testing.assert_array_equal(function(np.zeros(2050)), 2 * numbers)


def test_a_later_build_compiles_the_model(path, monkeypatch):
    onnxjit.compile(NETWORK, outputs=["t"], cache=False).save(path)
    monkeypatch.setattr(digests, "build", lambda: "later")
    monkeypatch.delattr("onnxjit.compiler.artifact.unpacked")
    x = normal(2, 8)
    np.testing.assert_allclose(onnxjit.load(path)(x), x @ WEIGHTS, atol=1e-5)


@pytest.mark.skipif(not host_target().level, reason="there is no lesser processor")
def test_only_a_lesser_processor_compiles_the_model(path, monkeypatch):
    onnxjit.compile(NETWORK).save(path)
    with monkeypatch.context() as lesser:
        lesser.setenv("NUMBA_CPU_NAME", "generic")
        function = onnxjit.load(path)
        function.save(path)
    for f in function, onnxjit.load(path):
        assert f.variants.known[0].executable.target.level == 0
        assert_same([f(normal(2, 8))], peer(NETWORK, normal(2, 8)))


@pytest.mark.parametrize("version", range(1, file.FORMAT + 1))
def test_every_stored_format_still_opens(version):
    """Each file was written by the first release with its format. Never write one again."""
    function = onnxjit.load(FIXTURES / f"format-{version}.onnxjit")
    assert [port.shape for port in function.outputs] == [(1, 300), (1, 300)]
    np.testing.assert_array_equal(function({"b": 1, "a": 2}).t, [np.arange(300) * 3 + 300])


def test_a_later_format_is_refused(path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(file, "FORMAT", 999)
        onnxjit.compile(NETWORK, cache=False).save(path)
    with pytest.raises(onnxjit.UnsupportedError, match=r"format 999.*Upgrade"):
        onnxjit.load(path)


@pytest.mark.parametrize("mapped_from", [0, file.MIN_MAPPED])
def test_a_cut_or_altered_file_is_refused(path, monkeypatch, mapped_from):
    monkeypatch.setattr(file, "MIN_MAPPED", mapped_from)
    onnxjit.compile(NETWORK).save(path)
    whole = path.read_bytes()
    places = [*range(0, 80, 3), *range(80, len(whole), 499), *range(len(whole) - 50, len(whole))]
    for at in places:
        for damaged in (
            whole[:at],
            whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :],
            whole + b"x",
        ):
            path.write_bytes(damaged)
            with pytest.raises(onnxjit.ModelError, match=r"Cannot load .*model\.onnxjit"):
                onnxjit.load(path)


def test_only_load_opens_a_saved_model_and_it_opens_nothing_else(tmp_path, path):
    onnxjit.compile(NETWORK).save(path)
    for opener in onnxjit.compile, onnxjit.InferenceSession, onnxjit.to_onnx:
        for source in path, path.read_bytes():
            with pytest.raises(onnxjit.ModelError, match=r"machine code.*onnxjit\.load"):
                opener(source)
    onnx.save(NETWORK, tmp_path / "m.onnx")
    for other, message in (tmp_path / "m.onnx", "onnxjit.compile"), (tmp_path / "?", "No such"):
        with pytest.raises(onnxjit.ModelError, match=message):
            onnxjit.load(other)


def test_a_save_that_fails_leaves_the_old_file(tmp_path, path, monkeypatch):
    path.write_text("old")
    function = onnxjit.compile(NETWORK)

    def full(descriptor):
        raise OSError("the disk is full")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="full"):
        function.save(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(sys.platform == "win32", reason="a mapped file cannot be replaced")
def test_a_function_outlives_its_file(path, monkeypatch):
    monkeypatch.setattr(file, "MIN_MAPPED", 0)
    onnxjit.compile(NETWORK).save(path)
    function = onnxjit.load(path)
    onnxjit.compile(TEXT).save(path)
    assert_same([function(normal(2, 8))], peer(NETWORK, normal(2, 8)))


def test_a_custom_operator_is_found_by_its_name(path, monkeypatch):
    monkeypatch.setitem(DEFINITIONS, ("mine", "Shift"), None)
    define = onnxjit.custom_op("mine", "Shift", overwrite=True)
    define(lambda x: x + 1)
    onnxjit.compile(parse("(float[1] x) => (y) { y = mine.Shift(x) }")).save(path)
    define(lambda x: x + 2)
    assert onnxjit.load(path)([0]) == [2]
    del DEFINITIONS["mine", "Shift"]
    with pytest.raises(onnxjit.UnsupportedError, match=r"'Shift'.*custom_op"):
        onnxjit.load(path)
