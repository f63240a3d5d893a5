"""The sets of instructions that code is compiled for, and the one that this processor has.

Code uses the features of a level and no others, so it runs on any processor of that level. Nothing
here needs LLVM, since a saved model must decide without it.
"""

from __future__ import annotations

import contextlib
import itertools
import os
from typing import NamedTuple

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]


class Level(NamedTuple):
    """What one generation of x86-64 adds to the last."""

    features: str  # by LLVM's names. The first stands for them all in NUMBA_CPU_FEATURES
    tested: str  # by NumPy's names, since it has asked the processor already
    processors: str  # by LLVM's names


# Level 0 is what every processor of an architecture has. On Arm that is the only one.
LEVELS = [
    Level("", "", "generic x86-64"),
    Level("sse4.2 popcnt", "SSE42 POPCNT", "x86-64-v2 nehalem westmere sandybridge ivybridge"),
    Level(
        "avx2 fma f16c bmi bmi2 lzcnt",
        "AVX2 FMA3 F16C",
        "x86-64-v3 haswell broadwell skylake alderlake raptorlake znver1 znver2 znver3",
    ),
    Level(
        "avx512f avx512bw avx512cd avx512dq avx512vl",
        "AVX512_SKX",
        "x86-64-v4 skylake-avx512 cascadelake cooperlake",
    ),
    Level(
        "avx512vbmi avx512vbmi2 avx512vnni avx512bitalg avx512vpopcntdq",
        "AVX512_ICL",
        "icelake-client icelake-server sapphirerapids emeraldrapids graniterapids znver4 znver5",
    ),
]
PROCESSORS = {name: n for n, level in enumerate(LEVELS) for name in level.processors.split()}

_IDENTIFYING = "vendor_id", "cpu family", "model", "CPU implementer", "CPU part"


def host_level() -> int:
    """The highest that this processor has. numba's variables can name a lower one."""
    named, listed = os.environ.get("NUMBA_CPU_NAME", ""), os.environ.get("NUMBA_CPU_FEATURES")

    def holds(level: Level) -> bool:
        is_listed = listed is None or f"+{level.features.split()[0]}" in listed.split(",")
        return is_listed and all(map(__cpu_features__.get, level.tested.split()))

    # A list of features may name a level and leave out those that it implies.
    highest = max((n for n, level in enumerate(LEVELS) if n and holds(level)), default=0)
    return min(highest, PROCESSORS.get(named, highest))


def features(level: int) -> list[str]:
    return [name for own in LEVELS[: level + 1] for name in own.features.split()]


def host_identity() -> list[str]:
    """Differs between processors that kernels are tuned differently for."""
    found = [os.environ.get("NUMBA_CPU_NAME", "")]
    with contextlib.suppress(OSError), open("/proc/cpuinfo", errors="replace") as lines:
        first = itertools.takewhile(str.strip, lines)
        found += (line for line in first if line.partition(":")[0].strip() in _IDENTIFYING)
    return found
