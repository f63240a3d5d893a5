"""Times engines in turns, so that a noisy machine treats them alike."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Engine = Callable[[Any], Any]

TURNS = 7
TURN_SECONDS = 0.08
SETTLE_SECONDS = 0.1  # for the other engine's threads to stop spinning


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
