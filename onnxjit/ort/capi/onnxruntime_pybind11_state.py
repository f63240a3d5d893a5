"""The classes, exceptions and functions of onnxruntime's native module."""

from enum import IntEnum
from typing import Any

import numpy as np

from onnxjit.ir.host.arrays import RandomKey
from onnxjit.session import InferenceSession, ModelMetadata, NodeArg
from onnxjit.session.binding import IOBinding
from onnxjit.session.errors import (
    EPFail,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    NoSuchFile,
    NotImplemented,
    RuntimeException,
)
from onnxjit.session.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from onnxjit.session.providers import get_all_providers, get_available_providers, get_device
from onnxjit.session.values import OrtValue
from onnxjit.version import __version__ as _own_version

SessionIOBinding = IOBinding


class EngineError(Fail):
    """onnxjit never raises this, but handlers name it and those below."""


NoModel = ModelLoaded = ModelLoadCanceled = ModelRequiresCompilation = NotFound = EngineError


def get_version_string() -> str:
    return "1.32.0"


def get_build_info() -> str:
    return f"onnxjit {_own_version}, with the API of onnxruntime {get_version_string()}"


def set_seed(seed: int) -> None:
    """For the random operators of later sessions."""
    RandomKey.default_seeds = np.random.SeedSequence(seed % 2**64)


def has_collective_ops() -> bool:
    return False


class OrtAllocatorType(IntEnum):
    """With the next three, this describes an allocator. onnxjit plans its own memory."""

    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(IntEnum):
    """Where an allocator's memory is."""

    CPU_INPUT = -2
    CPU_OUTPUT = CPU = -1
    DEFAULT = 0


class OrtMemoryInfo:
    """An allocator's name and place."""

    def __init__(self, *description: Any) -> None:
        self.description = description


class OrtArenaCfg(OrtMemoryInfo):
    """How an allocator grows."""


def _without_effect(*arguments: Any, **options: Any) -> None:
    """onnxjit has no log, telemetry, shared allocator or libraries to load, and one thread pool."""


set_default_logger_severity = set_default_logger_verbosity = _without_effect
set_default_logger_callback = disable_telemetry_events = enable_telemetry_events = _without_effect
create_and_register_allocator = create_and_register_allocator_v2 = _without_effect
preload_dlls = set_global_thread_pool_sizes = _without_effect
