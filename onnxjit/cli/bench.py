"""Time a model, beside onnxruntime if that is installed, and show its slowest steps."""

from __future__ import annotations

import argparse
import itertools
import os
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from onnxjit import tables
from onnxjit.cli.common import add_compile_arguments, compile_options, names, positive
from onnxjit.cli.inputs import add_table_arguments, fixed_rows, open_reader
from onnxjit.cli.timing import Engine, seconds_per_call
from onnxjit.compiler import compile
from onnxjit.errors import InputError, printable
from onnxjit.frontend.load import read_proto
from onnxjit.function.callable import Function
from onnxjit.ir.types import STRING, Array
from onnxjit.ports import Port
from onnxjit.runtime import binding
from onnxjit.support.resources import available_cores
from onnxjit.tables.files.batches import Reader

Feed = dict[str, Array]

SAMPLE_ROWS = 10_000
SMALL_ROW = 1000  # elements; larger ones are timed alone and in small batches
FEED_BYTES, MAX_FEEDS = 1 << 17, 200
SLOWEST = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="an ONNX file, or a booster's")
    add("input", metavar="INPUT", nargs="?", help="real rows, as for `run` (default: random ones)")
    add("--rows", type=_counts, metavar="N,M", help="batch sizes (default: by the size of a row)")
    add("--size", type=_size, action="append", default=[], metavar="NAME=N", help="an open size")
    add_table_arguments(parser)
    add_compile_arguments(parser)
    parser.set_defaults(keep=[])


def main(arguments: argparse.Namespace) -> None:
    start = time.perf_counter()
    model = compile(arguments.model, **compile_options(arguments))
    threads = arguments.threads or available_cores()
    print(f"Compiled in {time.perf_counter() - start:.1f} s. Threads: {threads}.")
    if arguments.input:
        with open_reader(arguments, model, False) as reader:
            draw = _from_file(reader, model)
    else:
        draw = _at_random(arguments, model)
    is_fixed = any(isinstance((port.shape or [1])[0], int) for port in model.columns.ports)
    is_small = sum(x.size for x in draw(1).values()) <= SMALL_ROW
    usual = arguments.rows or ([1, 100, 10_000] if is_small else [1, 8])
    counts = [fixed_rows(model) or 1] if is_fixed else usual
    model(draw(counts[0]))
    peer = _onnxruntime(arguments.model, model, threads, draw(counts[0]))

    print(f"\n{'rows':>8} {'µs a call':>12} {'rows a second':>14}", end="")
    print(f" {'onnxruntime, µs':>16} {'times faster':>13}" if peer else "")
    for count in counts:
        feed = draw(count)
        more = min(FEED_BYTES // (sum(x.nbytes for x in feed.values()) + 1), MAX_FEEDS)
        feeds = [feed, *(draw(count) for _ in range(more))]
        ours, *theirs = seconds_per_call([model, peer] if peer else [model], feeds, threads > 1)
        rows = next((len(x) for x in feed.values() if x.ndim), 1)
        beside = "".join(f" {other * 1e6:16,.1f} {other / ours:13.1f}" for other in theirs)
        print(f"{rows:8,} {ours * 1e6:12,.1f} {rows / ours:14,.0f}{beside}", flush=True)

    steps = model.profile(feed)
    total = sum(step.seconds for step in steps)
    print(f"\nThe slowest steps at {rows:,} rows:")
    for step in sorted(steps, key=lambda step: -step.seconds)[:SLOWEST]:
        print(printable(f"{step.seconds / total:8.1%}  {step.strategy}  [{', '.join(step.nodes)}]"))


def _counts(text: str) -> list[int]:
    return list(map(positive, names(text)))


def _size(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    return name, positive(size)


def _at_random(arguments: argparse.Namespace, model: Function) -> Callable[[int], Feed]:
    rng, sizes = np.random.default_rng(0), dict(arguments.size)

    def array(port: Port, rows: int) -> Array:
        if port.shape is None or port.dtype is None:
            raise InputError(f"input {port.name!r} has no shape to draw. Pass real rows as INPUT.")
        batch = {str(size): rows for size in port.shape[:1]}
        shape = [(batch | sizes).get(n, n) if isinstance(n, str) else n for n in port.shape]
        if open_ := [size for size in shape if isinstance(size, str)]:
            raise InputError(f"input {port.name!r} has an open size. Pass --size {open_[0]}=N.")
        if port.dtype == STRING:
            return np.full(shape, "a", STRING)
        if port.dtype.kind in "biu":  # which are safe as indices and masks
            return np.ones(shape, port.dtype)
        return np.asarray(rng.standard_normal(shape), port.dtype)

    return lambda rows: {port.name: array(port, rows) for port in model.columns.ports}


def _from_file(reader: Reader, model: Function) -> Callable[[int], Feed]:
    count, given, _ = next(reader.batches(SAMPLE_ROWS))
    if not count:
        raise InputError("it has no rows.")
    ports = [replace(p, shape=p.shape and ("N", *p.shape[1:])) for p in model.columns.ports]
    if tables.is_frame(given):
        arrays = tables.read(tables.Columns(ports, model.columns.schema), given) or []
    else:
        arrays = list(map(binding.convert, ports, binding.in_order(ports, [given], {})))
    order = itertools.cycle(range(count))

    def draw(rows: int) -> Feed:
        picked = list(itertools.islice(order, rows))
        return {port.name: x[picked] for port, x in zip(model.columns.ports, arrays, strict=True)}

    return draw


def _onnxruntime(path: str, model: Function, threads: int, feed: Feed) -> Engine | None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ImportError:
        print("onnxruntime is not installed, so there is no comparison.")
        return None
    options, outputs = onnxruntime.SessionOptions(), [port.name for port in model.outputs]
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    is_imported = model.metadata.producer_name == "onnxjit"
    source = read_proto(path).SerializeToString() if is_imported else path
    try:
        session: Any = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
        session.run(outputs, feed)
    except Exception as error:  # its errors share no other base
        print(f"onnxruntime cannot run this model: {printable(error)}")
        return None
    return lambda given: session.run(outputs, given)
