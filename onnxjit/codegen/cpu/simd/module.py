"""Carries the target to the functions that emit instructions, on the module that they emit into."""

from __future__ import annotations

from llvmlite import ir

from onnxjit.codegen.cpu.targets import host_target
from onnxjit.executable.target import Target


def set_target(module: ir.Module, target: Target) -> None:
    module.onnxjit_target = target


def target_of(builder: ir.IRBuilder) -> Target:
    """A module of numba's own has none, and is for this processor."""
    return getattr(builder.module, "onnxjit_target", None) or host_target()
