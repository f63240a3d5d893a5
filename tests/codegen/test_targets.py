"""The kernel tests again, for other processors. numba reads its target once a process.

To keep the run short they get a quarter of the examples, and forests get only float32 rows.
ONNXJIT_TEST_DIVISOR=1 gives them all.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from onnxjit.codegen.cpu import machine
from tests.support.effort import DIVISOR

AVX2 = "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt"
AVX512 = f"{AVX2},+avx512f,+avx512bw,+avx512dq,+avx512vl"
FORESTS = ["test_forests.py"]
OTHERS = ["test_loops.py", "test_conv.py", "test_matmul.py", "test_transcendental.py"]

# Each runs on a processor that can do more, since the other tests cover the processor's own.
TARGETS = [
    ("generic", "", True, FORESTS + OTHERS),
    ("haswell", AVX2, machine.AVX512, FORESTS + OTHERS),
    ("skylake-avx512", AVX512, machine.BYTE_PERMUTES, FORESTS),  # only forests permute bytes
]


@pytest.mark.parametrize(
    ("name", "features", "is_lesser", "files"),
    [
        pytest.param(name, features, is_lesser, files, id=f"{name}-{len(files)}")
        for name, features, is_lesser, every in TARGETS
        for files in filter(None, (every[:1], every[1:]))
    ],
)
def test_other_target(name, features, is_lesser, files):
    if not is_lesser:
        pytest.skip(f"this processor is no better than {name}")
    chosen = [] if os.environ.get(DIVISOR) == "1" or files != FORESTS else ["-k", "not float64"]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-qx", "-pno:cacheprovider", *chosen, *files],
        cwd=Path(__file__).parent,
        env={DIVISOR: "4"} | os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-2000:]
