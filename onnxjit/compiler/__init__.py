"""`compile`, and the pickles of what it gives."""

from __future__ import annotations

import pickle
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from onnxjit.compiler import late
from onnxjit.compiler.functions import for_device, from_model, from_stored
from onnxjit.compiler.options import Options, checked
from onnxjit.compiler.origin import PICKLE_FORMAT
from onnxjit.errors import UnsupportedError
from onnxjit.executable.file import Stored
from onnxjit.frontend.source import ModelSource, is_proto, loading, path_of, read
from onnxjit.function.callable import Function
from onnxjit.ir.host.custom import DEFINITIONS
from onnxjit.ports import Shapes
from onnxjit.support.compiling import compiling
from onnxjit.support.digests import digest
from onnxjit.support.recent import remember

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
        cache: Whether to keep the result on disk, so that the next process need not compile.
        columns: Names the columns of a model's one matrix, so that tables are matched by name.
    """
    with compiling("reading the model"):
        options = checked(Options(device, threads, shapes, outputs, precision, cache, columns))
        for_device(options.device)  # a missing GPU must be found out before a stream is used up
        if is_proto(model):
            return from_model(late.load(model), options)
        with loading(path := path_of(model)):
            contents = read(model)
        return from_stored(Stored(contents, {}), options, path)


def unpickle(version: int, contents: dict[str, Any]) -> Function:
    """Stored pickles name this function, so it can never move.

    A cluster sends a function again with each task, so the latest few are kept.
    """
    if version > PICKLE_FORMAT:
        raise UnsupportedError(
            f"This pickle has format {version}, and this onnxjit reads up to {PICKLE_FORMAT}. "
            "Upgrade onnxjit."
        )
    key = digest(pickle.dumps((version, contents))), tuple(DEFINITIONS.items())
    with compiling("reading the model"):
        if not (function := _unpickled.pop(key, None)):
            file = late.with_every_import(contents["model"]) if version == 1 else contents["model"]
            options = checked(Options(**contents["options"]))
            function = from_stored(Stored(file, contents["external"]), options)
        return remember(_unpickled, key, function, MAX_UNPICKLED)
