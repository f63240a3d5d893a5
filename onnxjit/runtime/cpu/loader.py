"""Loads object code into this process, for good."""

from __future__ import annotations

import functools
from typing import Any

import llvmlite.binding as llvm

from onnxjit.executable.code import ObjectCode
from onnxjit.support.compiling import uninterrupted

_addresses: dict[ObjectCode, int] = {}


def address(code: ObjectCode) -> int:
    return _addresses.get(code) or uninterrupted(functools.partial(_load, code))


def _load(code: ObjectCode) -> int:
    if code not in _addresses:  # another thread may have been at it
        _engine().add_object_file(llvm.ObjectFileRef.from_data(code.data))
        _engine().finalize_object()
        _addresses[code] = _engine().get_function_address(code.symbol)
    return _addresses[code]


@functools.cache
def _engine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
