"""Checks the outputs of two engines against each other."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np


def disagreement(got: Sequence[Any], want: Sequence[Any]) -> str | None:
    for number, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            return f"output {number} is {ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}"
        if theirs.dtype.kind == "f":
            error = np.abs(ours - theirs).max()
            if not error <= 1e-4 * max(np.abs(theirs).max(), 1):
                return f"output {number} is off by {error:.1e}"
        elif (wrong := np.count_nonzero(ours != theirs)) > theirs.size // 1000:  # near-ties flip
            return f"output {number} differs in {wrong} places"
    return None


def disagreement_in_scores(got: Sequence[Any], want: Sequence[Any]) -> str | None:
    """Compares the last outputs of several calls. A score for one of two classes is the second's.

    A converter rounds thresholds to float32, so the library takes another branch on a rare row.
    """
    ours, theirs = (np.concatenate([outputs[-1] for outputs in calls]) for calls in (got, want))
    ours = ours.reshape(len(theirs), -1)
    theirs = theirs[:, 1:] if (ours.shape[1], theirs.shape[1]) == (1, 2) else theirs
    if ours.shape != theirs.shape:
        return f"the scores have shape {ours.shape}, not {theirs.shape}"
    wrong = np.count_nonzero(~np.isclose(ours, theirs, rtol=1e-4, atol=1e-4).all(axis=1))
    return f"{wrong} of {len(ours)} rows differ" if wrong > len(ours) // 200 else None
