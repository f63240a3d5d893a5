"""A short run of the fuzzer. `python -m tools.fuzz --minutes 20` is a long one."""

import subprocess
import sys

import pytest

from tests.support.processes import ROOT


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork and a cap on address space")
@pytest.mark.parametrize(
    ("trial", "count"),
    [("valid", 8), ("damaged_graph", 12), ("damaged_operator", 80), ("damaged_booster", 10)],
)
def test_no_fault_is_found(trial, count):
    command = [sys.executable, "-m", "tools.fuzz", trial, f"--count={count}", "--minutes=99"]
    printed = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True).stdout
    assert printed == f"{ {trial: count} }\n"
