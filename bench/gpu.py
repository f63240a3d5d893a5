"""Checks the GPU against the CPU back end, and times whole calls on data that is there already.

With NUMBA_ENABLE_CUDASIM=1 it tries tiny models, and needs no GPU.
"""

from __future__ import annotations

import argparse
import importlib.util
import math
import time
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numba
import numpy as np
import onnx

import onnxjit
from bench import energy, networks, synthetic
from bench.agreement import disagreement
from bench.options import add_filter, chosen
from onnxjit.cli.timing import Engine, seconds_per_call


class Job(NamedTuple):
    """A model, and the speeds that it aims for on an H100, with TF32 off for the peer."""

    name: str
    build: Callable[[], onnx.ModelProto]
    row: tuple[int, ...]
    targets: dict[int, float]  # by batch: times the peer's speed, or with no peer rows a second
    peer: str | None = "PyTorch"


def jobs(small: bool = False) -> list[Job]:
    if small:
        return [
            Job("forest", partial(synthetic.forest, 8, 3, 5), (5,), {9: 200e6}, None),
            Job("product", partial(synthetic.product, 20), (20,), {20: 0.7}),
            Job("chain", partial(synthetic.chain, 8), (8,), {4: 0.8}, "copy"),
            Job("resnet", partial(networks.resnet, (1, 1), True, 2, 8, 10), (3, 8, 8), {1: 1}),
            Job("yolox", partial(networks.yolox, 2, 32, 3), (3, 32, 32), {1: 1}),
            Job("rtmpose", partial(networks.rtmpose, 2, 32, 32), (3, 32, 32), {1: 1}),
        ]
    eager = {1: 1, 32: 0.5}
    return [
        Job("forest-500x6", partial(synthetic.forest, 500, 6, 50), (50,), {10**6: 200e6}, None),
        Job("product-4096", partial(synthetic.product, 4096), (4096,), {4096: 0.7}),
        Job("chain", partial(synthetic.chain, 4096), (4096,), {65536: 0.8}, "copy"),
        Job(
            "resnet-50",
            partial(networks.resnet, (3, 4, 6, 3), True, side=224),
            (3, 224, 224),
            eager,
        ),
        Job("yolox-tiny", partial(networks.yolox, side=416), (3, 416, 416), eager),
        Job("rtmpose-s", networks.rtmpose, (3, 256, 192), eager),
    ]


class Wrong(Exception):
    """A result differs from the oracle's."""


class Card:
    """A real GPU, whose arrays are PyTorch's."""

    place = "cuda"

    def name(self) -> str:
        import torch

        return f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}"

    def upload(self, x: Any) -> Any:
        return self.tensor(x)

    def tensor(self, x: Any) -> Any:
        import torch

        return torch.tensor(x, device=self.place)

    def verdict(self, speed: float, target: float) -> str:
        return "met" if speed >= target else "short"

    def seconds(self, engine: Engine, x: Any) -> float:
        import torch

        return seconds_per_call([lambda x: (engine(x), torch.cuda.synchronize())], [x], False)[0]

    def use(self, engine: Engine, x: Any) -> str:
        import torch

        meter = energy.of_card(f"GPU-{torch.cuda.get_device_properties(0).uuid}")
        used = meter.per_call(lambda: (engine(x), torch.cuda.synchronize()))
        return f"{used / len(x):.3g} {meter.unit}"


class SimulatedCard(Card):
    """Checks results where there is no GPU to time them on."""

    place = "cpu"

    def name(self) -> str:
        return "numba's simulator. The times say nothing about a GPU"

    def upload(self, x: Any) -> Any:
        from numba import cuda

        return cuda.to_device(x)

    def verdict(self, speed: float, target: float) -> str:
        return "outputs agree"

    def seconds(self, engine: Engine, x: Any) -> float:
        start = time.perf_counter()
        engine(x)
        return time.perf_counter() - start

    def use(self, engine: Engine, x: Any) -> str:
        return ""


def measure(job: Job, card: Card) -> Iterator[str]:
    """A row of the table for each batch."""
    model = job.build()
    on_gpu, on_cpu = onnxjit.compile(model, device="cuda"), onnxjit.compile(model)
    for batch, target in job.targets.items():
        x = np.random.default_rng(1).standard_normal((batch, *job.row), np.float32)
        want, there = _arrays(on_cpu(x)), card.upload(x)
        _check("from host arrays", on_gpu(x[:1]), [y[:1] for y in want])
        _check("from device arrays", on_gpu(there), want)
        ours = card.seconds(on_gpu, there)
        theirs, rounded = _peer_seconds(job, model, x, want, card)
        if job.peer is None:
            speed, shown = batch / ours, lambda rate: f"{rate / 1e6:,.0f} M rows/s"
        else:
            speed, shown = theirs / ours, lambda ratio: f"{ratio:.2f} x {job.peer}"
        figures = f"{batch:,}", f"{ours * 1e3:,.3f}", card.use(on_gpu, there), shown(speed)
        against_tf32 = f"{rounded / ours:.2f}" if rounded else ""
        yield " | ".join([*figures, shown(target), card.verdict(speed, target), against_tf32])


def _peer_seconds(
    job: Job, model: onnx.ModelProto, x: Any, want: list[Any], card: Card
) -> tuple[float, float | None]:
    """In float32, and with TF32 if that applies."""
    if job.peer is None or not importlib.util.find_spec("torch"):
        return math.nan, None
    from bench import eager

    x = card.tensor(x)
    if job.peer == "copy":
        return card.seconds(x.clone().copy_, x), None
    forward = eager.module(model, card.place)
    eager.allow_tf32(True)
    rounded = card.seconds(forward, x)
    eager.allow_tf32(False)
    _check("in PyTorch", forward(x), want)
    return card.seconds(forward, x), rounded


def _arrays(result: Any) -> list[Any]:
    def fetched(y: Any) -> Any:
        return y.copy_to_host() if hasattr(y, "copy_to_host") else y.cpu().numpy()

    outputs = result if isinstance(result, tuple) else [result]
    return [y if isinstance(y, np.ndarray) else fetched(y) for y in outputs]


def _check(how: str, got: Any, want: list[Any]) -> None:
    if problem := disagreement(_arrays(got), want):
        raise Wrong(f"{how}, {problem}")


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench gpu", description=__doc__)
    add_filter(parser)
    simulated = bool(numba.config.ENABLE_CUDASIM)
    wanted = chosen(parser, parser.parse_args(words).names, jobs(small=simulated))
    try:
        onnxjit.compile(synthetic.chain(1), device="cuda")
    except onnxjit.DeviceError as error:
        parser.error(str(error))

    card, failed = SimulatedCard() if simulated else Card(), False
    print(f"onnxjit {onnxjit.__version__} on {card.name()}\n")
    print("| Model | Batch | onnxjit, ms | An inference uses | Speed | Target | Verdict | x TF32 |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | --- | ---: |")
    for job in wanted:
        try:
            for row in measure(job, card):
                print(f"| {job.name} | {row} |", flush=True)
        except Exception as error:
            traceback.print_exc()
            print(f"| {job.name} | | | | | | failed: {error!r} | |", flush=True)
            failed = True
    return int(failed)
