"""Runs what needs a device under the simulator, which numba turns on as a process starts."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def python(*words, **environment):
    command = [sys.executable, *words]
    result = subprocess.run(
        command, env=os.environ | environment, cwd=ROOT, capture_output=True, text=True
    )
    return result.returncode, result.stdout[-4000:] + result.stderr[-2000:]


@pytest.mark.parametrize(
    "file", sorted(Path(__file__).with_name("on_device").glob("test_*.py")), ids=lambda f: f.stem
)
def test_under_the_simulator(file):
    code, text = python("-m", "pytest", "-qx", "-pno:cacheprovider", file, NUMBA_ENABLE_CUDASIM="1")
    assert code == 0, text


def test_the_benchmark_carries_on_past_a_failing_model():
    script = (
        "import sys; from bench import gpu, synthetic; synthetic.product = lambda size: 1 / 0;"
        "sys.exit(gpu.main(['forest', 'product', 'chain']))"
    )
    code, text = python("-c", script, NUMBA_ENABLE_CUDASIM="1")
    assert code == 1 and text.count("outputs agree") == 2 and "failed: ZeroDivisionError" in text


@pytest.mark.parametrize(
    ("preparation", "advice"),
    [("sys.modules['numba_cuda'] = None", "`cuda` extra"), ("pass", "or use device='cpu'")],
    ids=["no extra", "no GPU"],
)
def test_what_is_missing_is_named(preparation, advice):
    script = (
        f"import sys, onnxjit; from bench import synthetic; {preparation};"
        "onnxjit.compile(synthetic.chain(1), device='cuda')"
    )
    _, text = python("-c", script, CUDA_VISIBLE_DEVICES="")
    last = text.splitlines()[-1]
    assert "DeviceError" in last and advice in last, text


def test_the_cpu_does_not_import_cuda():
    script = (
        "import sys, onnxjit; from bench import synthetic;"
        "onnxjit.compile(synthetic.chain(1))([[1]]); sys.exit('numba.cuda' in sys.modules)"
    )
    assert python("-c", script) == (0, "")
