"""What a model or a call may ask for. Each is far above real use, and is in the manual."""

from __future__ import annotations

from onnxjit.errors import InputError, UnsupportedError
from onnxjit.support.resources import max_memory

NODES = 500_000
NESTING = 64
NESTED_LOOPS = 8  # each may lower its body again
RANK = 32
LOOPS = 16  # axes longer than 1 in one loop nest; Python nests 20 blocks at most
WINDOW = 1 << 20  # taps, stride, dilation or padding
SKIPS = 64  # between the tokens of an n-gram
SIZE = 1 << 48  # of a tensor or a loop whose shape is fixed, so that no index overflows
TABLE = 1 << 26  # elements that the compiler lays out because an attribute or a shape asks for them
STEP_SECONDS = 3600  # as estimated; only between steps is Ctrl-C answered


def out_of_memory(needed: int | None = None) -> InputError:
    amount = "more memory than is free" if needed is None else f"{needed >> 20:,} MiB of memory"
    return InputError(
        f"These inputs need {amount}, which is too large to allocate. Check their sizes, or pass "
        "fewer rows at a time."
    )


def check_memory(needed: int) -> None:
    if needed > max_memory():
        raise out_of_memory(needed)


def check_table(elements: int, subject: str) -> None:
    if elements > TABLE:
        raise UnsupportedError(
            f"{subject} of {elements:,} elements is too large: the limit is {TABLE:,}."
        )
