"""Times a call on 1, 2, 4 ... of the cores at hand, and predicts it on up to 1,024."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import onnx

import onnxjit
from bench import energy, hardware
from bench.engines import GRAPH
from bench.layers import Network
from bench.options import add_filter, chosen
from bench.prediction import Step, steps_of
from bench.report import figure, table
from bench.workloads import WORKLOADS, Workload
from onnxjit.cli.timing import seconds_per_call
from onnxjit.support.resources import available_cores

CORES = [1 << power for power in range(11)]
MODELS = "mnist-cnn", "mnist-dense", "lightgbm-500x31"
LAYERS = 64


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench scaling", description=__doc__)
    add_filter(parser)
    models = [workload for workload in WORKLOADS if workload.name in MODELS]
    workloads = chosen(parser, parser.parse_args(words).names, models)
    at_hand = [cores for cores in CORES if cores <= available_cores()]
    if len(at_hand) < 2:
        parser.error("it takes two cores to measure a barrier, and this process has one.")

    barrier, meter = barrier_seconds(at_hand[-1]), energy.of_processors()
    print(f"{hardware.description()}. A barrier takes {barrier * 1e6:.2f} µs for each thread.")
    header = ["Cores", "Basis", "T(p), µs", "Speed-up", "Efficiency", "Model's error"]
    for workload in workloads:
        print(f"\n### {workload.name}, batch {workload.batches[-1]:,}\n")
        rows = _rows(workload, at_hand, barrier, meter)
        print(table([*header, f"Micro-{meter.unit} an inference"], rows, left=2), flush=True)
    return 0


def barrier_seconds(threads: int) -> float:
    """For each thread: what a chain of the smallest shared steps loses against perfect sharing."""
    x = np.ones((1, 64, 144 * threads), np.float32)
    network = Network(x.shape, 64)
    flow = network.input
    for _ in range(LAYERS):
        flow = network.apply("Conv", flow, network.weights((64, 64, 3), 192), pads=[1, 1])
    _, (alone, shared) = _race(network.model(flow), [x], [1, threads])
    return max(shared - alone / threads, 0) / LAYERS / threads


def cells(cores: int, steps: Sequence[Step], barrier: float, measured: float | None) -> list[str]:
    predicted = sum(step.on(cores, barrier) for step in steps)
    seconds = measured or predicted
    gain = sum(step.seconds for step in steps) / seconds
    error = f"{predicted / measured - 1:+.0%}" if measured and cores > 1 else ""
    figures = figure(seconds * 1e6), figure(gain), f"{gain / cores:.0%}", error
    return [f"{cores:,}", "measured" if measured else "modelled", *figures]


def _rows(
    workload: Workload, at_hand: list[int], barrier: float, meter: energy.Meter
) -> Iterator[list[str]]:
    batch = workload.batches[-1]
    inputs = workload.inputs(batch, np.random.default_rng(1))
    functions, seconds = _race(onnx.load(workload.folder() / GRAPH), inputs, at_hand)
    steps, feed = steps_of(functions[0], inputs[0], seconds[0]), cycle(inputs)
    for cores, f, measured in zip(at_hand, functions, seconds, strict=True):
        used = meter.per_call(lambda: f(next(feed))) / batch  # noqa: B023  (called at once)
        yield [*cells(cores, steps, barrier, measured), figure(used * 1e6)]
    for cores in CORES[len(at_hand) :]:
        yield [*cells(cores, steps, barrier, None), ""]


def _race(
    model: onnx.ModelProto, inputs: list[Any], threads: list[int]
) -> tuple[list[onnxjit.Function], list[float]]:
    functions = [onnxjit.compile(model, threads=count) for count in threads]
    return functions, seconds_per_call(functions, inputs, settle=True)
