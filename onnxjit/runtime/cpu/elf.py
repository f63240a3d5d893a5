"""Loads an object file on x86-64 Linux. LLVM's loader would cost more than all else in a start.

Kernels are compiled with the large code model, so every relocation is a whole 64-bit address.
"""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import struct
from typing import Any, NamedTuple

_HEADER = struct.Struct("<40xQ12xH")  # where the sections are described, and how many there are
_SECTION = struct.Struct("<4xIQ8xQQIIQ8x")
_SYMBOL = struct.Struct("<I2xHQ8x")  # its name, its section, and its offset in that
_RELOCATION = struct.Struct("<QIIq")  # its offset, its kind, a symbol, and an addend

_BITS, _SYMBOLS, _RELOCATIONS = 1, 2, 4  # kinds of section
_IS_LOADED, _ABSOLUTE_64 = 2, 1


class _Section(NamedTuple):
    """The header of a part of the file."""

    kind: int
    flags: int
    offset: int
    size: int
    link: int  # for symbols, the section of their names
    info: int  # for relocations, the section that they change
    alignment: int


def load(data: bytes, symbol: str) -> int:
    """The address of `symbol`. The memory is never freed, since workers outlive the interpreter."""
    table, count = _HEADER.unpack_from(data)
    sections = [
        _Section(*row) for row in _SECTION.iter_unpack(data[table:][: count * _SECTION.size])
    ]
    contents = [data[section.offset :][: section.size] for section in sections]

    image, starts = bytearray(), dict[int, int]()
    for number, section in enumerate(sections):
        if section.kind == _BITS and section.flags & _IS_LOADED:
            image += bytes(-len(image) % max(section.alignment, 1))
            starts[number] = len(image)
            image += contents[number]
    base = _allocate(len(image))

    (listing,) = (number for number, section in enumerate(sections) if section.kind == _SYMBOLS)
    symbols = [
        (contents[sections[listing].link][name:].partition(b"\0")[0].decode(), home, offset)
        for name, home, offset in _SYMBOL.iter_unpack(contents[listing])
    ]

    def address(name: str, home: int, offset: int) -> int:
        return base + starts[home] + offset if home else _external(name)

    for section, rows in zip(sections, contents, strict=True):
        if section.kind == _RELOCATIONS and section.info in starts:
            for at, kind, number, addend in _RELOCATION.iter_unpack(rows):
                assert kind == _ABSOLUTE_64, f"a kernel has a relocation of kind {kind}"
                target = address(*symbols[number]) + addend
                struct.pack_into("<q", image, starts[section.info] + at, target)

    ctypes.memmove(base, bytes(image), len(image))
    _checked(_libc().mprotect(base, len(image), mmap.PROT_READ | mmap.PROT_EXEC))
    return next(address(*row) for row in symbols if row[0] == symbol)


def _allocate(size: int) -> int:
    access, kind = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    return _checked(_libc().mmap(None, size, access, kind, -1, 0))


def _checked(result: int) -> int:
    if result == -1:
        number = ctypes.get_errno()
        raise OSError(number, f"{os.strerror(number)}: no memory can be made executable")
    return result


@functools.cache
def _libc() -> Any:
    """Every symbol that the process has loaded for all to see, Python's and libm's among them."""
    library, word = ctypes.CDLL(None, use_errno=True), ctypes.c_ssize_t
    library.mmap.argtypes, library.mmap.restype = [ctypes.c_void_p, *[word] * 5], word
    library.mprotect.argtypes = [word] * 3
    return library


@functools.cache
def _external(name: str) -> int:
    return ctypes.c_ssize_t.from_buffer(_libc()[name]).value
