"""A stand-in for onnxruntime's InferenceSession, so that only an import need change."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onnxjit.compiler import compile, unpickle
from onnxjit.errors import DeviceError, InputError
from onnxjit.frontend.source import ModelSource
from onnxjit.function.callable import Function
from onnxjit.ports import Declaration
from onnxjit.runtime.outputs import listed
from onnxjit.scores import Scores

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


@dataclass
class SessionOptions:
    """Other attributes may be set, as on onnxruntime's class, and have no effect."""

    intra_op_num_threads: int = 0  # 0 is the cores that this process may use


@dataclass(frozen=True)
class NodeArg:
    """An input or output, as the model declares it."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    """What `get_modelmeta` gives."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """A compiled model with onnxruntime's methods."""

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: Any = None,
        providers: Sequence[str | tuple[str, Any]] | None = None,
        provider_options: Any = None,
    ) -> None:
        """`sess_options` may be onnxruntime's own. The first provider that works is used."""
        devices = _devices(providers or [_CPU], provider_options)
        threads = sess_options.intra_op_num_threads if sess_options else 0
        for device in devices.values():
            try:
                self._open(compile(path_or_bytes, device=device, threads=threads or None), device)
                break
            except DeviceError as error:
                if _CPU not in devices:
                    raise
                warnings.warn(f"{_CPU} is used in place of {_CUDA}: {error}", stacklevel=2)

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        return self._function.__reduce__()[1]

    def __setstate__(self, state: tuple[int, dict[str, Any]]) -> None:
        self._open(unpickle(*state), state[1]["options"]["device"])

    def _open(self, function: Function, device: str) -> None:
        self._function, self._device = function, device
        self._inputs = function.interface.declared_inputs
        self._outputs = function.interface.declared_outputs
        self._names = {port.name for port in self._inputs}
        self._places = {port.name: place for place, port in enumerate(self._outputs)}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        try:
            places = [self._places[name] for name in output_names or ()]
        except KeyError as error:
            known = list(self._places)
            raise InputError(f"The model has no output {error}. Its outputs are {known}.") from None
        if not self._names.issuperset(input_feed):  # a function would take it for a table
            unknown = next(name for name in input_feed if name not in self._names)
            known = [port.name for port in self._inputs]
            raise InputError(f"input {unknown!r} is not in the model. The inputs are {known}.")
        results = listed(self._function(input_feed))
        chosen = [results[place] for place in places] or results
        return [item.tolist() if type(item) is Scores else item for item in chosen]

    def get_inputs(self) -> list[NodeArg]:
        return list(map(_as_declared, self._inputs))

    def get_outputs(self) -> list[NodeArg]:
        return list(map(_as_declared, self._outputs))

    def get_providers(self) -> list[str]:
        return [_CPU] if self._device == "cpu" else [_CUDA, _CPU]

    def get_modelmeta(self) -> ModelMetadata:
        facts = self._function.metadata
        return ModelMetadata(
            facts.producer_name,
            facts.graph_name,
            facts.domain,
            facts.doc_string,
            facts.model_version,
            dict(facts.metadata_props),
        )


def _devices(providers: Sequence[str | tuple[str, Any]], options: Any) -> dict[str, str]:
    """Of the providers that onnxjit has, in order."""
    pairs = zip(providers, options or [{}] * len(providers), strict=False)
    chosen = dict((item, own) if isinstance(item, str) else item for item, own in pairs)
    devices = {
        name: "cpu" if name == _CPU else f"cuda:{own.get('device_id', 0)}"
        for name, own in chosen.items()
        if name in (_CPU, _CUDA)
    }
    if not devices:
        raise DeviceError(f"None of the providers {list(chosen)} is available. Add {_CPU!r}.")
    return devices


def _as_declared(port: Declaration) -> NodeArg:
    return NodeArg(port.name, port.type_name, list(port.shape or ()))
