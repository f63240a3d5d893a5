"""Carries the target to the functions that emit instructions, on the module that they emit into."""

from __future__ import annotations

from llvmlite import ir

from onnxjit.executable.target import Target


def set_target(module: ir.Module, target: Target) -> None:
    module.onnxjit_target = target


def target_of(builder: ir.IRBuilder) -> Target:
    return builder.module.onnxjit_target
