import os
import subprocess
import sys

import pytest

from tests.support.models import parse

SCRIPT = """
import sys, onnxjit
from onnxjit.codegen.cpu import jit
compiled, optimized = [], jit.optimized
jit.optimized = lambda *arguments: compiled.append(1) or optimized(*arguments)
assert onnxjit.compile(sys.argv[1], threads=1, cache=sys.argv[2] == "True")([2]) == [-2]
print(len(compiled))
"""


@pytest.fixture
def compilations(tmp_path):
    """Runs a model in a new process, and counts what it compiles: the driver and one kernel."""
    model = tmp_path / "model.onnx"
    model.write_bytes(parse("(float[N] x) => (y) { y = Neg(x) }").SerializeToString())

    def run(cache=True, **variables):
        variables = os.environ | {"ONNXJIT_CACHE_DIR": str(tmp_path / "kernels")} | variables
        command = [sys.executable, "-c", SCRIPT, model, str(cache)]
        return int(subprocess.check_output(command, env=variables))

    return run


def test_entries_are_reused_unless_damaged_or_foreign(compilations, tmp_path):
    assert [compilations(), compilations()] == [2, 0]
    entry = next((tmp_path / "kernels").iterdir())
    entry.write_bytes(entry.read_bytes()[:-9])
    assert [compilations(), compilations()] == [1, 0]
    assert compilations(NUMBA_CPU_NAME="generic") == 2


def test_the_cache_can_be_turned_off(compilations, tmp_path):
    assert compilations(cache=False) == 2
    assert not (tmp_path / "kernels").exists()


def test_a_folder_that_cannot_be_made_only_costs_time(compilations, tmp_path):
    (tmp_path / "kernels").write_text("a file is in the way")
    assert compilations() == 2
