import os

import numpy as np
import onnx
import pytest

import onnxjit
from onnxjit.compiler.jit import Jit
from onnxjit.ir.host.custom import DEFINITIONS
from onnxjit.support import cache
from tests.support import processes
from tests.support.models import parse

X = np.zeros(300, np.float32)


def adding(number):
    return parse("(float[N] x) => (y) { t = Add(x, w) y = Relu(t) }", w=X + number)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ONNXJIT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiles(monkeypatch):
    """Counts what a piece of work compiles."""
    made, start = [], Jit.__init__
    monkeypatch.setattr(Jit, "__init__", lambda *arguments: made.append(start(*arguments)))

    def count(work, *arguments, **options):
        made.clear()
        work(*arguments, **options)
        return len(made)

    return count


def test_a_warm_start_imports_no_compiler(tmp_path):
    onnx.save(adding(1), tmp_path / "m.onnx")
    script = """
        import sys, onnxjit
        (y,) = onnxjit.InferenceSession(sys.argv[1]).run(None, {"x": [2] * 300})
        print(y[0], *sorted({"numba", "onnx"} & sys.modules.keys()))
    """
    printed = [processes.run_bare(script, tmp_path / "m.onnx") for _ in range(2)]
    assert printed == [["3.0", "numba", "onnx"], ["3.0"]]


@pytest.mark.parametrize("is_external", [False, True])
def test_a_changed_file_of_the_same_size_and_time_is_compiled(tmp_path, compiles, is_external):
    path, weights = tmp_path / "m.onnx", tmp_path / "weights"
    for number in 1, 2, 3:
        weights.unlink(missing_ok=True)
        onnx.save(adding(number), path, save_as_external_data=is_external, location=weights.name)
        for file in path, *[weights] * is_external:
            os.utime(file, (1, 1))
        assert [compiles(onnxjit.compile, path), compiles(onnxjit.compile, path)] == [1, 0]
        assert onnxjit.compile(path)(X)[0] == number


def test_external_data_that_has_gone_is_missed(tmp_path):
    onnx.save(adding(1), path := tmp_path / "m.onnx", save_as_external_data=True, location="w")
    onnxjit.compile(path)
    with pytest.raises(onnxjit.ModelError, match="Pass the model's path"):
        onnxjit.compile(path.read_bytes())
    (tmp_path / "w").unlink()
    with pytest.raises(onnxjit.ModelError, match="cannot be read"):
        onnxjit.compile(path)


@pytest.mark.parametrize(
    "options", [{"threads": 7}, {"shapes": {"N": 300}}, {"outputs": ["t"]}, {"precision": "strict"}]
)
def test_options_are_part_of_the_key(compiles, options):
    onnxjit.compile(adding(1))
    assert [compiles(onnxjit.compile, adding(1), **options) for _ in range(2)] == [1, 0]


def test_an_operator_that_a_user_replaces_is_never_answered_from_the_cache(monkeypatch):
    assert onnxjit.compile(adding(1))(X)[0] == 1
    monkeypatch.setitem(DEFINITIONS, ("", "Relu"), None)
    for factor in 2, 3:
        onnxjit.custom_op("", "Relu", overwrite=True)(lambda x, factor=factor: x * factor)
        assert onnxjit.compile(adding(1))(X)[0] == factor


def test_variants_that_calls_needed_are_kept_too(compiles):
    model = parse("(float[] x) => (y) { y = Neg(x) }")

    def start_and_call():
        function = onnxjit.compile(model)
        assert "kernel " not in function.explain()
        assert function([[1]]) == [[-1]] and function([2]) == [-2]

    assert [compiles(start_and_call), compiles(start_and_call)] == [3, 0]


def test_a_damaged_entry_is_compiled_again(folder, compiles):
    onnxjit.compile(adding(1))
    (entry,) = folder.glob("*.model")
    assert entry.stat().st_mode & 0o077 == 0 or os.name != "posix"
    entry.write_bytes(entry.read_bytes().replace((X + 1).tobytes(), (X + 2).tobytes()))
    assert [compiles(onnxjit.compile, adding(1)) for _ in range(2)] == [1, 0]
    assert onnxjit.compile(adding(1))(X)[0] == 1


def test_a_function_needs_neither_its_file_nor_the_cache(tmp_path):
    onnx.save(parse("(float[] x) => (y) { y = Add(x, w) }", w=X + 1), path := tmp_path / "m.onnx")
    function = onnxjit.compile(path)
    path.unlink()
    onnxjit.clear_cache()
    assert function(X)[0] == 1


def test_a_model_that_would_fill_the_cache_is_not_kept(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 1 << 15)
    assert onnxjit.compile(adding(1))(X)[0] == 1 and not list(folder.glob("*.model"))
