"""The kernel tests again, for other processors. numba reads its target once a process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from onnxjit.codegen.cpu import machine

AVX2 = "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt"
TARGETS = {
    "generic": ("generic", "", True),
    "AVX2": ("haswell", AVX2, machine.AVX2),
    "AVX-512 without byte permutes": (
        "skylake-avx512",
        f"{AVX2},+avx512f,+avx512bw,+avx512dq,+avx512vl",
        machine.AVX512,
    ),
}
FILES = [
    "test_forests.py",
    "test_loops.py",
    "test_conv.py",
    "test_matmul.py",
    "test_transcendental.py",
]


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize("target", TARGETS)
def test_other_target(target, file):
    name, features, runnable = TARGETS[target]
    if not runnable:
        pytest.skip(f"this processor cannot run {target}")
    result = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-qx",
            "-p",
            "no:cacheprovider",
            Path(__file__).with_name(file),
        ],
        env=os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-2000:]
