"""One compile at a time in a process, with its progress on a terminal.

Compiling is Python, so threads would gain nothing by sharing it, and expressions are interned.
"""

from __future__ import annotations

import gc
import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import TextIO, TypeVar

Item = TypeVar("Item")

QUIET_SECONDS, TICK_SECONDS = 1.0, 0.2
YOUNG_OBJECTS = 50_000  # between collections; at Python's default they take a tenth of a compile
_ERASE = "\r\x1b[K"

_turn = threading.RLock()
_phases: list[str] = []  # the innermost is shown

if hasattr(os, "register_at_fork"):  # a child must not inherit half a compile
    os.register_at_fork(
        before=_turn.acquire, after_in_parent=_turn.release, after_in_child=_turn.release
    )


@contextmanager
def compiling(phase: str) -> Iterator[None]:
    with _turn, _shown(sys.stderr) if not _phases and _is_terminal(sys.stderr) else nullcontext():
        _phases.append(phase)
        young, *older = gc.get_threshold()
        gc.set_threshold(young and max(young, YOUNG_OBJECTS), *older)
        try:
            yield
        finally:
            gc.set_threshold(young, *older)
            _phases.pop()


def counted(items: Sequence[Item], noun: str) -> Iterator[Item]:
    """The items, while the current phase says how many are done."""
    for number, item in enumerate(items, 1):
        _phases[-1] = f"{noun} {number} of {len(items)}"
        yield item


def _is_terminal(stream: TextIO | None) -> bool:
    with suppress(AttributeError, ValueError):  # a host may have replaced or closed it
        return stream is not None and stream.isatty()
    return False


@contextmanager
def _shown(terminal: TextIO) -> Iterator[None]:
    start, done = time.monotonic(), threading.Event()

    def show() -> None:
        if done.wait(QUIET_SECONDS):
            return
        while not done.is_set():
            line = f"onnxjit: {''.join(_phases[-1:])}, {time.monotonic() - start:.0f} s"
            print(_ERASE + line, end="", file=terminal, flush=True)
            done.wait(TICK_SECONDS)
        print(_ERASE, end="", file=terminal, flush=True)

    ticker = threading.Thread(target=show, name="onnxjit-progress", daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
