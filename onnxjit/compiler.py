"""`compile`: loads a model, lowers it, optimises it, and builds its kernels."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import pickle
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from numbers import Integral
from typing import Any, NamedTuple

from onnxjit.codegen.cpu import jit as cpu_jit
from onnxjit.codegen.cpu.segment import CpuOptions
from onnxjit.errors import DeviceError, InputError, ModelError, UnsupportedError
from onnxjit.frontend import registry
from onnxjit.frontend.boxes import boxes
from onnxjit.frontend.categories import encodes_inputs
from onnxjit.frontend.entry import Shapes, entry, input_ports, plain_shapes
from onnxjit.frontend.load import ModelSource, load, with_every_import
from onnxjit.frontend.model import Model
from onnxjit.function.callable import Function, Origin
from onnxjit.ir.forest import Forest
from onnxjit.ir.graph import Graph, Value
from onnxjit.ir.types import UNKNOWN, TensorType
from onnxjit.jit import Jit
from onnxjit.ports import Port
from onnxjit.runtime.backend import Backend, Compiler
from onnxjit.runtime.cpu.threads import MAX_THREADS
from onnxjit.runtime.program import Variants
from onnxjit.support.compiling import compiling
from onnxjit.support.recent import remember
from onnxjit.support.resources import available_cores
from onnxjit.support.schema import Schema
from onnxjit.tables import Columns

PICKLE_FORMAT = 2
MAX_UNPICKLED = 2

_unpickled: dict[Hashable, Function] = {}


def compile(
    model: ModelSource,
    *,
    device: str = "cpu",
    threads: int | None = None,
    shapes: Shapes | None = None,
    outputs: Sequence[str] | None = None,
    precision: str = "default",
    cache: bool = True,
    columns: Iterable[str] | None = None,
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
        columns: Names the columns of a model's one matrix, so that tables are matched by name.
    """
    with compiling("reading the model"):
        options = device, threads, shapes, outputs, precision, cache, columns
        return build(load(model), Options(*options))


class Options(NamedTuple):
    """The arguments of `compile`, besides the model."""

    device: str = "cpu"
    threads: int | None = None
    shapes: Shapes | None = None
    outputs: Sequence[str] | None = None
    precision: str = "default"
    cache: bool = True
    columns: Iterable[str] | None = None


@compiling("optimising the graph")
def build(model: Model, options: Options) -> Function:
    device, threads, shapes, outputs, precision, cache, columns = options = _checked(options)
    strict = precision == "strict"
    threads = threads or min(available_cores(), MAX_THREADS)
    backend, function = (Backend, Function) if device == "cpu" else _gpu(device)

    inputs = input_ports(model, shapes or {})
    schema = _schema(model, inputs, columns)
    fragment = entry(model, inputs, outputs, strict)
    jit = Jit(fragment, CpuOptions(cpu_jit.host_target(), threads, strict, cache), device != "cpu")
    graph, executable = jit.likeliest()
    variants = Variants(backend(jit, threads))
    variants.add(executable)
    results = (_port(model, *pair) for pair in zip(fragment.outputs, graph.outputs, strict=True))
    origin = Origin(
        functools.partial(boxes, model.graph), lambda: (unpickle, pickled(model, options))
    )
    ports = inputs, tuple(results)
    return function(variants, *ports, model.metadata, schema, _forest_inputs(graph, inputs), origin)


def pickled(model: Model, options: Options) -> tuple[int, dict[str, Any]]:
    """Only Python's own types, which every later version can read."""
    stored = model.stored
    contents = {"model": stored.file, "external": stored.external_bytes()}
    return PICKLE_FORMAT, contents | {"options": options._asdict()}


def unpickled(version: int, contents: dict[str, Any]) -> tuple[Model, Options]:
    if version > PICKLE_FORMAT:
        raise UnsupportedError(
            f"This pickle has format {version}, and this onnxjit reads up to {PICKLE_FORMAT}. "
            "Upgrade onnxjit."
        )
    file = with_every_import(contents["model"]) if version == 1 else contents["model"]
    return load(file, contents["external"]), Options(**contents["options"])


def unpickle(version: int, contents: dict[str, Any]) -> Function:
    """Stored pickles name this function, so it can never move.

    A cluster sends a function again with each task, so the latest few are kept.
    """
    key = hashlib.sha256(pickle.dumps((version, contents))).digest(), registry.fingerprint()
    with compiling("reading the model"):
        function = _unpickled.pop(key, None) or build(*unpickled(version, contents))
        return remember(_unpickled, key, function, MAX_UNPICKLED)


def _gpu(device: str) -> tuple[Callable[[Compiler, int], Backend], type[Function]]:
    """Imported only now, since numba.cuda is slow to load and may be missing."""
    from onnxjit.gpu import open_device
    from onnxjit.gpu.function import GpuFunction
    from onnxjit.runtime.cuda.backend import GpuBackend

    number = int(device.partition(":")[2] or 0)
    return functools.partial(GpuBackend, device=open_device(number)), GpuFunction


def _checked(options: Options) -> Options:
    """A copy in plain types."""
    device, threads, shapes, outputs, precision, cache, columns = options
    if not (isinstance(device, str) and re.fullmatch(r"cpu|cuda(:[0-9]{1,4})?", device)):
        raise DeviceError(f"{device!r} is not a device. Use 'cpu', 'cuda' or 'cuda:N'.")
    if threads is not None and not (isinstance(threads, Integral) and 1 <= threads <= MAX_THREADS):
        raise InputError(f"threads must be None or from 1 to {MAX_THREADS}, not {threads!r}.")
    if precision not in ("default", "strict"):
        raise InputError(f"precision must be 'default' or 'strict', not {precision!r}.")
    if outputs is not None:
        outputs = list(map(str, [outputs] if isinstance(outputs, str) else outputs))
    threads, shapes = threads and int(threads), plain_shapes(shapes or {})
    columns = None if columns is None else _column_names(columns)
    return Options(str(device), threads, shapes, outputs, str(precision), bool(cache), columns)


def _column_names(columns: Iterable[str]) -> list[str]:
    if isinstance(columns, str | set | frozenset) or not isinstance(columns, Iterable):
        raise InputError(f"columns must be a list of names in the model's order, not {columns!r}.")
    names = list(map(str, columns))
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"columns holds {twice[0]!r} twice.")
    return names


def _schema(model: Model, inputs: Sequence[Port], columns: Iterable[str] | None) -> Schema:
    """The model's own, with the names that the caller gives."""
    schema = Schema.read(model.metadata.metadata_props)
    if encodes_inputs(model.graph):
        schema = dataclasses.replace(schema, reads_values=True)
    if columns is not None:
        schema = dataclasses.replace(schema, names=tuple(columns))
    if (columns is not None or schema.names) and (misfit := Columns(inputs, schema).misfit()):
        if columns is None:
            raise ModelError(f"The metadata of {model.name} {misfit}.")
        raise InputError(f"columns {misfit}.")
    return schema


def _port(model: Model, name: str, value: Value) -> Port:
    """An output as inferred, since exporters often declare it wrongly."""
    if isinstance(value.type, TensorType):
        return Port(
            name, value.dtype, tuple(s if isinstance(s, int) else str(s) for s in value.shape)
        )
    declared = {port.name: port.dtype for port in model.graph.outputs if not port.containers}
    return Port(name, declared.get(name) if value.type == UNKNOWN else None, None)


def _forest_inputs(graph: Graph, inputs: Sequence[Port]) -> set[str]:
    """Those that a forest reads as they are, so that its thresholds can absorb a conversion."""
    users = graph.users()
    return {
        port.name
        for port, value in zip(inputs, graph.inputs, strict=False)
        if any(isinstance(node.op, Forest) for node in users[value])
    }
