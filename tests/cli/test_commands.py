import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnxjit
from onnxjit.cli import main, timing
from onnxjit.support import cache
from tests.support.models import parse
from tests.support.packages import package

MODEL = parse("(float[N, 2] x) => (float[N, 2] y) { y = Softmax(x) }")


@pytest.fixture(autouse=True)
def model(cli, monkeypatch):
    onnx.save(MODEL, "m.onnx")
    monkeypatch.setattr(timing, "TURN_SECONDS", 0.001)


def test_inspect_lists_everything_unsupported_and_escapes_names(cli):
    model = parse("(float[N, ?] x) => (y) { a = Neg(x) b = mine.Foo(a) y = mine.Bar(b) }")
    model.metadata_props.add(key="note", value="\x1b[2J")
    onnx.save(model, "odd.onnx")
    text = cli("inspect odd.onnx")
    assert "x  tensor(float) [N, ?]" in text and "Neg  1" in text and r"\x1b[2J" in text
    assert [line.split()[0] for line in text.split("Unsupported:\n")[1].splitlines()] == [
        "Foo",
        "Bar",
    ]
    assert "Foo (mine opset 1)" in cli("inspect odd.onnx --plan", fails=True)


@pytest.mark.parametrize(
    ("option", "word"),
    [
        ("", "Unsupported: none"),
        ("--plan", "kernel"),
        ("--source", "def kernel"),
        ("--dot", "digraph"),
        ("--dot onnx", "Softmax"),
    ],
)
def test_inspect_on_request(cli, option, word):
    assert word in cli(f"inspect m.onnx {option}")


def test_inspect_validates_a_package(cli):
    package("p.zip", MODEL, ["a", "b"], function="classification")
    assert "function  classification" in cli("inspect p.zip")
    package("p.zip", MODEL, function="classification")
    assert "label.txt" in cli("inspect p.zip", fails=True)


def test_bench(cli, monkeypatch):
    text = cli("bench m.onnx --threads 1 --rows 1,50")
    header, *rows = text.split("\n\n")[1].splitlines()
    assert "times faster" in header and [row.split()[0] for row in rows] == ["1", "50"]
    assert "100.0%" in text and "Softmax 'y'" in text
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    Path("in.csv").write_text("a,b\n1,2\n")
    assert "onnxruntime is not installed" in cli("bench m.onnx in.csv --threads 1 --rows 3")


@pytest.mark.parametrize("rows", [1, 8])
def test_bench_fits_a_file_to_a_fixed_batch(cli, rows, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    onnx.save(parse(f"(float[{rows}, 2] x) => (y) {{ y = Neg(x) }}"), "m.onnx")
    np.save("in.npy", np.ones((5, 2), np.float32))
    assert f"at {rows} rows" in cli("bench m.onnx in.npy --threads 1")


def test_errors_name_the_file(cli):
    onnx.save(parse("(float[N, 2] x) => (y) { y = Neg(x) }"), "m.onnx")
    Path("empty.csv").touch()
    Path("package").mkdir()
    assert "empty.csv: it is empty" in cli("bench m.onnx empty.csv", fails=True)
    assert "Cannot load the package package" in cli("inspect package", fails=True)


def test_bench_asks_for_open_sizes(cli):
    onnx.save(parse("(float[N, T] x) => (y) { y = Neg(x) }"), "m.onnx")
    assert "--size T=N" in cli("bench m.onnx", fails=True)
    assert "at 4 rows" in cli("bench m.onnx --size T=3 --rows 4 --threads 1")


def test_build(cli):
    assert cli("build m.onnx -o m.onnxjit --cpu generic --columns a,b") == ""
    function = onnxjit.load("m.onnxjit")
    np.testing.assert_allclose(function({"b": np.log(3), "a": 0}), [[0.25, 0.75]], 1e-6)
    assert function.variants.known[0].executable.target.cpu == "generic"
    assert "Choose from generic" in cli("build m.onnx -o m.onnxjit --cpu z80", fails=True)
    assert "replace the model" in cli("build m.onnx -o m.onnx", fails=True)
    assert "onnxjit.load" in cli("inspect m.onnxjit", fails=True)


def test_cache(cli, monkeypatch):
    monkeypatch.setenv("ONNXJIT_CACHE_DIR", "kernels")
    cache.write("key", bytes(1 << 20))
    assert cli("cache") == "kernels: 0 models, 1 kernels, 1.0 of 4,096 MiB\n"
    assert "0 kernels" in cli("cache clear") and cache.read("key") is None


@pytest.mark.parametrize("words", [[], ["run", "m.onnx"], ["bench", "m.onnx", "--rows", "0"]])
def test_wrong_usage(words):
    with pytest.raises(SystemExit, match="2"):
        main(words)


def test_both_entry_points():
    for command in [sys.executable, "-m", "onnxjit"], [Path(sys.executable).with_name("onnxjit")]:
        assert b"inspect" in subprocess.check_output([*command, "--help"])


def test_the_core_imports_no_extra():
    script = "import sys, onnxjit; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not modules & {"PIL", "pandas", "pyarrow", "sklearn", "tqdm"}
