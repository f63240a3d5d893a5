"""Loads object code into this process, for good."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

from onnxjit.executable.code import ObjectCode
from onnxjit.runtime.cpu import elf
from onnxjit.support.compiling import uninterrupted

IS_X86_LINUX = sys.platform == "linux" and os.uname().machine == "x86_64"

_addresses: dict[ObjectCode, int] = {}


def address(code: ObjectCode) -> int:
    if code not in _addresses:
        load = elf.load if IS_X86_LINUX else load_by_llvm
        _addresses.setdefault(code, load(code.data, code.symbol))
    return _addresses[code]


def load_by_llvm(data: bytes, symbol: str) -> int:
    def load() -> int:
        from llvmlite.binding import ObjectFileRef

        if not _engine().get_function_address(symbol):  # another thread may have been at it
            _engine().add_object_file(ObjectFileRef.from_data(data))
            _engine().finalize_object()
        return _engine().get_function_address(symbol)

    return uninterrupted(load)


@functools.cache
def _engine() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
