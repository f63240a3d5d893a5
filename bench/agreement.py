"""Checks two engines against each other, and times them in turns."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Engine = Callable[[Any], Any]

TURNS = 7
TURN_SECONDS = 0.08
SETTLE_SECONDS = 0.1  # for the other engine's threads to stop spinning


def disagreement(got: Any, want: Sequence[Any]) -> str | None:
    outputs = got if isinstance(got, tuple) else [got]
    for number, (ours, theirs) in enumerate(zip(outputs, want, strict=True)):
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            return f"output {number} is {ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}"
        if theirs.dtype.kind == "f":
            error = np.abs(ours - theirs).max()
            if not error <= 1e-4 * max(np.abs(theirs).max(), 1):
                return f"output {number} is off by {error:.1e}"
        elif (wrong := np.count_nonzero(ours != theirs)) > theirs.size // 1000:  # near-ties flip
            return f"output {number} differs in {wrong} places"
    return None


def seconds_per_call(engines: Sequence[Engine], inputs: Sequence[Any], settle: bool) -> list[float]:
    """Each engine's fastest turn. A turn cycles through `inputs`, so branches are not learnt."""

    def turn(engine: Engine) -> float:
        time.sleep(SETTLE_SECONDS * settle)
        engine(inputs[-1])
        start, calls = time.perf_counter(), 0
        while time.perf_counter() - start < TURN_SECONDS:
            for x in inputs:
                engine(x)
            calls += len(inputs)
        return (time.perf_counter() - start) / calls

    return np.min([[turn(engine) for engine in engines] for _ in range(TURNS)], axis=0).tolist()
