"""`compile`: loads a model, lowers it, optimises it, and builds its kernels."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from numbers import Integral

from onnxjit.errors import DeviceError, InputError
from onnxjit.frontend.boxes import boxes
from onnxjit.frontend.entry import Shapes, entry, input_ports
from onnxjit.frontend.load import ModelSource, load
from onnxjit.frontend.model import Model
from onnxjit.ir.forest import Forest
from onnxjit.ir.graph import Graph, Value, symbols
from onnxjit.ir.types import FLOAT32, UNKNOWN, TensorType
from onnxjit.passes.pipeline import optimize
from onnxjit.ports import Port
from onnxjit.runtime.cpu.engine import CpuEngine
from onnxjit.runtime.cpu.threads import MOST_THREADS, available_cores
from onnxjit.runtime.engine import Engine, Optimizer
from onnxjit.runtime.function import Function
from onnxjit.runtime.program import Specializer


def compile(
    model: ModelSource,
    *,
    device: str = "cpu",
    threads: int | None = None,
    shapes: Shapes | None = None,
    outputs: Sequence[str] | None = None,
    precision: str = "default",
    cache: bool = True,
) -> Function:
    """Compiles an ONNX model to a function.

    Args:
        model: A path, bytes, a binary file or a `ModelProto`, which is never modified.
        device: Where to run: "cpu", "cuda" or "cuda:N".
        threads: The most threads that a call uses. None is the cores that this process may use.
        shapes: Pins symbolic sizes, as in `{"N": 1}`, or whole inputs, as in `{"X": [1, 8]}`.
        outputs: The names of the values to compute, inner ones too. None is the model's outputs.
        precision: "strict" turns off rewrites that change rounding beyond summation order.
        cache: Whether to keep kernels on disk, so that the next process need not compile them.
    """
    return build(
        load(model),
        device=device,
        threads=threads,
        shapes=shapes,
        outputs=outputs,
        precision=precision,
        cache=cache,
    )


def build(
    model: Model,
    *,
    device: str = "cpu",
    threads: int | None = None,
    shapes: Shapes | None = None,
    outputs: Sequence[str] | None = None,
    precision: str = "default",
    cache: bool = True,
) -> Function:
    _check_options(device, threads, precision)
    strict = precision == "strict"
    optimizer = functools.partial(optimize, strict=strict)
    cpu = functools.partial(CpuEngine, optimizer, strict, int(threads or available_cores()), cache)
    engine, function = (cpu(), Function) if device == "cpu" else _gpu(device, optimizer, cpu, cache)

    inputs = input_ports(model, shapes or {})
    fragment = entry(model, inputs, [outputs] if isinstance(outputs, str) else outputs, strict)
    graph, guard = fragment.lower()
    graph = optimizer(graph, set().union(*map(symbols, graph.inputs)))
    specializer = Specializer(fragment.lower, engine)
    specializer.add(graph, guard)
    results = (_port(model, *pair) for pair in zip(fragment.outputs, graph.outputs, strict=True))
    as_loaded = functools.partial(boxes, model.graph)
    takes_float64 = _takes_float64(graph, inputs)
    return function(specializer, inputs, tuple(results), model.metadata, takes_float64, as_loaded)


def _gpu(
    device: str, optimizer: Optimizer, cpu: Callable[[], Engine], cache: bool
) -> tuple[Engine, type[Function]]:
    """Imported only now, since numba.cuda is slow to load and may be missing."""
    from onnxjit.runtime.cuda.engine import GpuEngine, open_device
    from onnxjit.runtime.cuda.function import GpuFunction

    number = int(device.partition(":")[2] or 0)
    return GpuEngine(open_device(number), optimizer, cpu, cache), GpuFunction


def _check_options(device: str, threads: int | None, precision: str) -> None:
    if not (isinstance(device, str) and re.fullmatch(r"cpu|cuda(:[0-9]{1,4})?", device)):
        raise DeviceError(f"{device!r} is not a device. Use 'cpu', 'cuda' or 'cuda:N'.")
    if threads is not None and not (isinstance(threads, Integral) and 1 <= threads <= MOST_THREADS):
        raise InputError(f"threads must be None or from 1 to {MOST_THREADS}, not {threads!r}.")
    if precision not in ("default", "strict"):
        raise InputError(f"precision must be 'default' or 'strict', not {precision!r}.")


def _port(model: Model, name: str, value: Value) -> Port:
    """An output as inferred, since exporters often declare it wrongly."""
    if isinstance(value.type, TensorType):
        return Port(
            name, value.dtype, tuple(s if isinstance(s, int) else str(s) for s in value.shape)
        )
    declared = {port.name: port.dtype for port in model.graph.outputs if not port.containers}
    return Port(name, declared.get(name) if value.type == UNKNOWN else None, None)


def _takes_float64(graph: Graph, inputs: Sequence[Port]) -> set[str]:
    """The float32 inputs that only forests read: their thresholds can absorb a conversion."""
    users = graph.users()
    return {
        port.name
        for port, value in zip(inputs, graph.inputs, strict=True)
        if port.dtype == FLOAT32 and users[value] and value not in graph.outputs
        if all(isinstance(node.op, Forest) for node in users[value])
    }
