"""Runs scripts in new processes, for what only a whole process shows."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
PRELUDE = """import os, sys, time, numpy as np, onnxjit
from tests.support.models import normal, parse
"""


def start(script, *arguments, stderr=None, prelude=PRELUDE, **variables):
    command = [sys.executable, "-c", prelude + textwrap.dedent(script), *map(str, arguments)]
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.Popen(
        command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, stderr=stderr, text=True
    )


def finish(process):
    """The words that it printed. The time limit only turns a hang into a failure."""
    try:
        printed, _ = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0
    return printed.split()


def run(script, *arguments, **options):
    return finish(start(script, *arguments, **options))


def run_bare(script, *arguments, **variables):
    """With nothing imported beforehand."""
    return finish(start(script, *arguments, prelude="", **variables))
