"""Runs one engine in a process of its own, and takes its orders through a pipe.

That keeps the engines' thread pools and libraries apart, and shows each one's start and memory.
"""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from importlib import metadata
from itertools import cycle
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from bench.engines import ENGINES, Setting

ROOT = Path(__file__).parent.parent
OWN_ENVIRONMENTS = ROOT / "build" / "environments"  # by package, for those that need one


class Absent(Exception):
    """Why an engine has no figures."""


class Worker:
    """A child process that holds one engine."""

    def __init__(self, engine: str, setting: Setting, x: Any, patience: float) -> None:
        """Loads the model and calls it once, or gives up after `patience` seconds."""
        own = OWN_ENVIRONMENTS / ENGINES[engine].package / "bin" / "python"
        limits = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(setting.threads))
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [own if own.exists() else sys.executable, "-m", __name__, str(theirs.fileno())],
                cwd=ROOT,
                env={**os.environ, **limits, "ONNXJIT_CACHE_DIR": str(setting.cache)},
                pass_fds=[theirs.fileno()],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # so that its compilers stop with it
            )
        try:
            self.version, self.start_seconds = self.ask("load", engine, setting, x, wait=patience)
        except BaseException:
            self.close()
            raise

    def ask(self, method: str, *arguments: Any, wait: float | None = None) -> Any:
        """Calls a method of the process's `Service`."""
        try:
            self._pipe.send((method, arguments))
            if not self._pipe.poll(wait):
                raise Absent(f"not ready in {wait:g} s")
            answer, problem = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise Absent(f"crashed with status {self._process.wait()}") from None
        if problem:
            raise Absent(problem)
        return answer

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._pipe.close()


class Service:
    """What a worker does on request."""

    def answer(self, method: str, arguments: Sequence[Any]) -> tuple[Any, str | None]:
        """A method's result, or why there is none."""
        try:
            return getattr(self, method)(*arguments), None
        except metadata.PackageNotFoundError:
            return None, "missing"
        except Exception as error:
            return None, f"failed: {type(error).__name__}: {' '.join(str(error).split())}"

    def load(self, engine: str, setting: Setting, x: Any) -> tuple[str, float]:
        """The version, and the seconds from before the imports to the first result."""
        version, start = metadata.version(ENGINES[engine].package), time.perf_counter()
        self._call = ENGINES[engine].load(setting)
        self._call(x)
        return version, time.perf_counter() - start

    def outputs(self, inputs: Sequence[Any]) -> list[tuple[Any, ...]]:
        """Later turns cycle through these inputs, so that no branch is learnt."""
        self._inputs = cycle(inputs)
        return [tuple(y) if isinstance(y, tuple | list) else (y,) for y in map(self._call, inputs)]

    def turn(self, seconds: float) -> list[float]:
        """The time of each call, after one that fills the caches."""
        call, inputs, clock = self._call, self._inputs, time.perf_counter
        call(next(inputs))
        times, end = [], clock() + seconds
        for x in inputs:
            before = clock()
            call(x)
            times.append((now := clock()) - before)
            if now > end:
                break
        return times

    def peak_bytes(self) -> int:
        """Unlike getrusage, this does not count the parent's memory."""
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


if __name__ == "__main__":
    pipe, service = Connection(int(sys.argv[1])), Service()
    while True:
        pipe.send(service.answer(*pipe.recv()))
