"""Times a fresh process from its start to its first answer, beside one that uses onnxruntime."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench import hardware
from bench.engines import GRAPH
from bench.options import add_filter, chosen
from bench.workloads import WORKLOADS, Workload

USUAL = "lightgbm-500x31", "random-forest", "resnet-18", "mobilenet-v2", "encoder-128-tokens"

_BEFORE = "import sys, numpy\nmodel, x = sys.argv[1], numpy.load('x.npy', allow_pickle=True)\n"
_AFTER = "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
_PEER = """import onnxruntime
session = onnxruntime.InferenceSession(model)
session.run(None, {session.get_inputs()[0].name: x})"""
_COMPILE = "import onnxjit\nonnxjit.compile(model)(x)"
_SAVE = "import onnxjit\nf = onnxjit.compile(model)\nf(x)\nf.save('saved.onnxjit')"
_LOAD = "import onnxjit\nonnxjit.load('saved.onnxjit')(x)"


class Process(NamedTuple):
    """What a whole process took."""

    seconds: float
    megabytes: float  # at its peak


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench startup", description=__doc__)
    add_filter(parser)
    parser.add_argument("--rounds", type=int, default=5, help="of which the fastest counts")
    arguments = parser.parse_args(words)
    workloads = chosen(parser, arguments.names or USUAL, WORKLOADS)
    print(f"{hardware.description()}. Seconds for the whole process, and its peak MB.\n")
    print("| Model | Cold | Warm | Saved | onnxruntime | MB, warm | MB, onnxruntime |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    for workload in workloads:
        _, warm, _, peer = processes = _race(workload, arguments.rounds)
        cells = [f"{x.seconds:.2f}" for x in processes] + [
            f"{x.megabytes:.0f}" for x in (warm, peer)
        ]
        print(f"| {workload.name} | {' | '.join(cells)} |", flush=True)
    return 0


def _race(workload: Workload, rounds: int) -> list[Process]:
    """Cold, warm, saved and onnxruntime. They take turns, so that noise falls on all alike."""
    model = workload.folder() / GRAPH
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "x.npy"), workload.draw(1, np.random.default_rng(0)))

        def run(code: str, cache: str = "warm") -> Process:
            command = [sys.executable, "-c", _BEFORE + code + _AFTER, str(model)]
            variables = os.environ | {"ONNXJIT_CACHE_DIR": cache, "ORT_DISABLE_TELEMETRY": "1"}
            start = time.perf_counter()
            peak = subprocess.check_output(command, cwd=folder, env=variables)
            return Process(time.perf_counter() - start, int(peak) / 1024)

        run(_SAVE)
        turns = [
            (run(_COMPILE, f"cold-{turn}"), run(_COMPILE), run(_LOAD, "unused"), run(_PEER))
            for turn in range(rounds)
        ]
    return [min(same) for same in zip(*turns, strict=True)]
