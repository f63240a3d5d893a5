"""The options of a session and of a run. Those that only tune onnxruntime are kept, and unused."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from onnxjit.ir.types import Array
from onnxjit.session import errors
from onnxjit.session.values import OrtValue


class GraphOptimizationLevel(IntEnum):
    """onnxjit runs all its passes at every level."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    """Threads share each step in either mode."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    """The order of steps is the compiler's own."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass
class SessionOptions:
    """onnxruntime's class of that name."""

    intra_op_num_threads: int = 0  # 0 is the cores that this process may use
    optimized_model_filepath: str = ""  # gets the model as it is, in one file
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    # What the methods below have added. The last three are for `frontend.edits`.
    entries: dict[str, str] = field(default_factory=dict, init=False)
    providers: dict[str, Any] = field(default_factory=dict, init=False)
    weights: dict[str, Array] = field(default_factory=dict, init=False, repr=False)
    files: dict[str, bytes] = field(default_factory=dict, init=False, repr=False)
    sizes: dict[tuple[str, str], int] = field(default_factory=dict, init=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle may be from a release with fewer fields."""
        vars(self).update(vars(SessionOptions()) | state)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self.entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self.entries, key)

    def add_provider(self, name: str, options: Any) -> None:
        self.providers[name] = options

    def has_providers(self) -> bool:
        return bool(self.providers)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self.sizes["dim_param", name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self.sizes["denotation", denotation.upper()] = size

    def add_initializer(self, name: str, value: OrtValue) -> None:
        if name in self.weights:
            raise errors.InvalidArgument(f"An initializer {name!r} has been added already.")
        self.weights[name] = value.numpy()

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self.files[name] = bytes(buffer)[:length]

    def register_custom_ops_library(self, path: str) -> None:
        raise errors.NotImplemented(
            f"{path} is built for onnxruntime. Define its operators with onnxjit.custom_op."
        )


@dataclass
class RunOptions:
    """onnxruntime's class of that name."""

    terminate: bool = False  # refuses the runs that start while it is set
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    only_execute_path_to_fetches: bool = False
    entries: dict[str, str] = field(default_factory=dict, init=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self.entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self.entries, key)

    def add_active_adapter(self, adapter: Any) -> None:
        raise errors.NotImplemented("Adapters are not supported. Feed their weights as inputs.")


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"There is no configuration with key: {key}")
    return entries[key]
