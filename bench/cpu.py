"""Times whole calls of onnxjit and onnxruntime, after checking that their outputs agree."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
import onnxruntime

import onnxjit
from bench.agreement import disagreement
from bench.workloads import WORKLOADS
from onnxjit.cli.timing import Engine, seconds_per_call


def open_peer(model: Path, threads: int) -> Engine:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    name, outputs = session.get_inputs()[0].name, [port.name for port in session.get_outputs()]
    return lambda x: session.run(outputs, {name: x})


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m bench", description=__doc__, epilog="`python -m bench gpu` times the GPU."
    )
    parser.add_argument("names", nargs="*", help="time only models whose names hold one of these")
    parser.add_argument("--threads", type=int, default=1, help="for both engines (default: 1)")
    arguments = parser.parse_args(words)
    chosen = [w for w in WORKLOADS if any(name in w.name for name in arguments.names or [""])]
    if not chosen:
        parser.error(f"the models are {', '.join(w.name for w in WORKLOADS)}")

    print(f"onnxjit {onnxjit.__version__}, onnxruntime {onnxruntime.__version__}\n")
    print("| Model | Batch | onnxjit, µs | onnxruntime, µs | Times faster |")
    print("| --- | ---: | ---: | ---: | ---: |")
    rng, failed = np.random.default_rng(1), False
    for workload in chosen:
        model = workload.model()
        ours = onnxjit.compile(model, threads=arguments.threads)
        peer = open_peer(model, arguments.threads)
        for batch in workload.batches:
            inputs = [workload.draw(batch, rng)]
            more = min(max((1 << 17) // inputs[0].nbytes, 1), 500)
            inputs += [workload.draw(batch, rng) for _ in range(more)]
            if problem := next(
                filter(None, (disagreement(ours(x), peer(x)) for x in inputs)), None
            ):
                figures, failed = f"wrong: {problem} | |", True
            else:
                mine, theirs = seconds_per_call([ours, peer], inputs, arguments.threads > 1)
                figures = f"{mine * 1e6:,.1f} | {theirs * 1e6:,.1f} | {theirs / mine:.1f}"
            print(f"| {workload.name} | {batch:,} | {figures} |", flush=True)
    return int(failed)
