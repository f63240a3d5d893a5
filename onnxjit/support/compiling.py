"""One compile at a time in a process, with its progress on a terminal.

Compiling is Python, so threads would gain nothing by sharing it, and expressions are interned.
"""

from __future__ import annotations

import gc
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, TextIO, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

QUIET_SECONDS, TICK_SECONDS = 1.0, 0.2
YOUNG_OBJECTS = 50_000  # between collections; at Python's default they take a tenth of a compile
_ERASE = "\r\x1b[K"

_turn = threading.RLock()
_errand = threading.RLock()  # held by uninterrupted work, which may outlast its compile
_phases: list[str] = []  # the innermost is shown

if hasattr(os, "register_at_fork"):  # a child must not inherit half a compile
    for _lock in _errand, _turn:  # a fork takes the last one first, as a compile does
        os.register_at_fork(
            before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
        )


@contextmanager
def compiling(phase: str) -> Iterator[None]:
    with _turn, nullcontext() if _phases else _outermost():
        depth = len(_phases)
        try:
            _phases.append(phase)
            yield
        finally:
            del _phases[depth:]


@contextmanager
def _outermost() -> Iterator[None]:
    young, *older = gc.get_threshold()
    try:
        gc.set_threshold(young and max(young, YOUNG_OBJECTS), *older)
        with _shown(sys.stderr) if _is_terminal(sys.stderr) else nullcontext():
            yield
    finally:
        gc.set_threshold(young, *older)


def uninterrupted(work: Callable[[], Result]) -> Result:
    """Does work that must not stop halfway. Ctrl-C ends the wait for it at once, and it runs on.

    Python runs signal handlers only in the main thread, so that one hands the work to another.
    """

    def run() -> Result:
        with _errand:
            return work()

    return in_background(run)() if threading.current_thread() is threading.main_thread() else run()


def in_background(work: Callable[[], Result]) -> Callable[[], Result]:
    """Starts work on another thread, and gives the function that waits for its result."""
    # Unlike a future's, a queue's wait is safe to break.
    outcomes = queue.SimpleQueue[tuple[Any, BaseException | None]]()

    def run() -> None:
        try:
            outcomes.put((work(), None))
        except BaseException as error:
            outcomes.put((None, error))

    def wait() -> Result:
        result, error = outcomes.get()
        if error is None:
            return result
        try:
            raise error
        finally:
            del error  # its traceback holds this frame

    if not _started(run):
        run()
    return wait


def _started(run: Callable[[], None]) -> bool:
    """It is no daemon, since LLVM must not be at work while the process exits."""
    with suppress(RuntimeError):  # the system's limit on threads, or Python is shutting down
        threading.Thread(target=run, name="onnxjit-compiler").start()
        return True
    return False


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
    try:
        ticker.start()
        yield
    finally:
        done.set()
        if ticker.is_alive():
            ticker.join()
