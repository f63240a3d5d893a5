"""What a call uses: joules where a counter can be read, and otherwise CPU-seconds."""

from __future__ import annotations

import importlib.util
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

POWERCAP = Path("/sys/class/powercap")
SECONDS = 1.0  # NVML's counter moves only every tenth of a second


class Meter(NamedTuple):
    """A counter of energy, or of whatever stands in for it."""

    unit: str
    read: Callable[[], float]  # the use so far

    def per_call(self, call: Callable[[], Any], seconds: float = SECONDS) -> float:
        before, end, calls = self.read(), time.perf_counter() + seconds, 0
        while not calls or time.perf_counter() < end:
            call()
            calls += 1
        used = self.read() - before
        return used / calls if used >= 0 else self.per_call(call, seconds)  # a counter wrapped


CPU_TIME = Meter("CPU-seconds", time.process_time)


def of_processors(powercap: Path = POWERCAP) -> Meter:
    """RAPL counts whole packages, idle cores included. Most systems let only root read it."""
    zones = (name.parent for name in powercap.glob("intel-rapl:*/name"))
    counters = [z / "energy_uj" for z in zones if (z / "name").read_text().startswith("package")]
    if not (counters and all(os.access(counter, os.R_OK) for counter in counters)):
        return CPU_TIME
    return Meter("joules (RAPL)", lambda: sum(int(c.read_text()) for c in counters) / 1e6)


def of_card(uuid: str) -> Meter:
    if not importlib.util.find_spec("pynvml"):
        return CPU_TIME
    import pynvml

    try:
        pynvml.nvmlInit()
        card = pynvml.nvmlDeviceGetHandleByUUID(uuid)
        pynvml.nvmlDeviceGetTotalEnergyConsumption(card)
    except pynvml.NVMLError:
        return CPU_TIME
    return Meter("joules (NVML)", lambda: pynvml.nvmlDeviceGetTotalEnergyConsumption(card) / 1e3)
