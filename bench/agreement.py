"""Checks the outputs of two engines against each other."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np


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
