import copy
import multiprocessing
import operator
import pickle
import pickletools
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnxjit
from onnxjit import compiler
from onnxjit.ir.host.custom import DEFINITIONS
from tests.support.models import normal, parse

FIXTURES = Path(__file__).with_name("fixtures")
WEIGHTS = np.arange(300, dtype=np.float32)


def model():
    text = "(float[N, 300] x) => (y) { t = Add(x, w) y = Mul(t, k) }"
    return parse(text, w=WEIGHTS, k=np.float32(2))


def test_the_options_come_along():
    function = onnxjit.compile(model(), shapes={"N": np.int64(2)}, outputs=("t", "y"), threads=1)
    restored, x = pickle.loads(pickle.dumps(function)), normal(2, 300)
    assert repr(restored) == repr(function) and restored.metadata == function.metadata
    np.testing.assert_array_equal(restored(x).t, x + WEIGHTS)
    assert copy.deepcopy(function) is function


def test_a_pickle_holds_the_model_once_and_names_only_its_reader():
    data = pickle.dumps(onnxjit.compile(model()), protocol=2)
    named = {argument for op, argument, _ in pickletools.genops(data) if op.name == "GLOBAL"}
    assert named == {"onnxjit.compiler unpickle", "_codecs encode"}
    assert len(pickle.dumps(onnxjit.compile(model()))) < model().ByteSize() + 500


def test_external_data_comes_along(tmp_path):
    onnx.save(model(), tmp_path / "m.onnx", save_as_external_data=True, location="weights")
    function = onnxjit.compile(tmp_path / "m.onnx")
    (tmp_path / "weights").unlink()
    for _ in range(2):
        function = pickle.loads(pickle.dumps(function))
    np.testing.assert_array_equal(function(np.zeros(300)), [2 * WEIGHTS])


def test_a_spawned_process_compiles_what_it_is_sent():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        result = pool.submit(operator.call, onnxjit.compile(model()), np.zeros(300)).result(300)
    np.testing.assert_array_equal(result, [2 * WEIGHTS])


@pytest.mark.parametrize("version", range(1, compiler.PICKLE_FORMAT + 1))
def test_every_stored_format_still_opens(version):
    """Each file was written by the first release with its format. Never write one again."""
    function, session = pickle.loads((FIXTURES / f"format-{version}.pickle").read_bytes())
    x = normal(2, 300)
    assert function.inputs[0].shape == (2, 300)
    np.testing.assert_array_equal(function(x).t, x + WEIGHTS)
    np.testing.assert_array_equal(session.run(None, {"x": x}), [2 * (x + WEIGHTS)])


def test_a_model_that_format_1_took_without_its_imports_still_opens():
    proto = parse("(float[N] x) => (y) { y = mine.Twice(x) }")
    body = '<domain: "mine", opset_import: ["" : 21]> Twice (a) => (b) { b = Add(a, a) }'
    proto.functions.append(onnx.parser.parse_function(body))
    for owner in proto, *proto.functions:
        owner.ClearField("opset_import")
    contents = {"model": proto.SerializeToString(), "external": {}, "options": {}}
    assert compiler.unpickle(1, contents)([2]) == [4]
    with pytest.raises(onnxjit.ModelError, match="no opset"):
        compiler.unpickle(2, contents)


def test_a_later_format_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr("onnxjit.compiler.origin.PICKLE_FORMAT", 999)
        data = pickle.dumps(onnxjit.compile(model()))
    with pytest.raises(onnxjit.UnsupportedError, match=r"format 999.*Upgrade"):
        pickle.loads(data)


def test_a_worker_compiles_each_pickle_once_and_keeps_only_the_latest():
    first, *others = (pickle.dumps(onnxjit.compile(model(), shapes={"N": n})) for n in (5, 6, 7))
    function = pickle.loads(first)
    assert pickle.loads(first) is function
    assert [pickle.loads(data).inputs[0].shape[0] for data in others] == [6, 7]
    assert pickle.loads(first) is not function


def test_an_operator_that_is_defined_anew_takes_effect(monkeypatch):
    monkeypatch.setitem(DEFINITIONS, ("mine", "Shift"), None)
    onnxjit.custom_op("mine", "Shift", overwrite=True)(lambda x: x + 1)
    data = pickle.dumps(onnxjit.compile(parse("(float[1] x) => (y) { y = mine.Shift(x) }")))
    assert pickle.loads(data)([0]) == [1]
    onnxjit.custom_op("mine", "Shift", overwrite=True)(lambda x: x + 2)
    assert pickle.loads(data)([0]) == [2]
