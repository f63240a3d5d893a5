"""The process's one pool of worker threads, which live in native code and never take the GIL."""

from __future__ import annotations

import contextlib
import ctypes
import os
import threading

from onnxjit.executable import layout
from onnxjit.executable.memory import ALIGNMENT

MAX_THREADS = 1024

_WORD = ctypes.c_int64
_WORDS = layout.WORKERS + MAX_THREADS * layout.WORKER_WORDS
_allocate = ctypes.PYFUNCTYPE(_WORD, _WORD, _WORD)(("PyMem_RawCalloc", ctypes.pythonapi))
_new_lock = ctypes.PYFUNCTYPE(_WORD)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire = ctypes.PYFUNCTYPE(_WORD, _WORD, _WORD)(("PyThread_acquire_lock", ctypes.pythonapi))


def _held_lock() -> int:
    lock = _new_lock()
    _acquire(lock, 0)
    return lock


class Pool:
    """The words through which callers hand steps to workers."""

    def __init__(self) -> None:
        # Never freed: workers outlive the interpreter's objects when the process exits.
        memory = _allocate(_WORDS * 8 + ALIGNMENT, 1)
        self.address: int = memory + -memory % ALIGNMENT
        self._words = (_WORD * _WORDS).from_address(self.address)
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        """A forked child has no workers, and may have copied a job halfway."""
        ctypes.memset(self.address, 0, ctypes.sizeof(self._words))
        self._words[layout.NAP_LOCK] = _held_lock()
        self._growing = threading.Lock()
        self.threads = 1  # the caller is thread 0

    def grow(self, threads: int, serve: int) -> None:
        """Starts workers at the machine code `serve` until there are `threads` in all."""
        loop = ctypes.CFUNCTYPE(_WORD, _WORD, _WORD, _WORD)(serve)
        with self._growing:
            for thread in range(self.threads, threads):
                own = layout.WORKERS + thread * layout.WORKER_WORDS
                self._words[own + layout.LOCK] = _held_lock()
                name, arguments = f"onnxjit-{thread}", (self.address, thread, 1)
                # Past the system's limit on threads, the others take this one's share.
                with contextlib.suppress(RuntimeError):
                    threading.Thread(target=loop, name=name, args=arguments, daemon=True).start()
                self.threads = thread + 1


POOL = Pool()
