"""What callers see of a compiled model."""

from __future__ import annotations

from typing import NamedTuple

from onnxjit.ports import Declaration, Metadata, Port
from onnxjit.support.schema import Schema


class Interface(NamedTuple):
    """It is the same for every variant."""

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    declared_inputs: tuple[Declaration, ...]
    declared_outputs: tuple[Declaration, ...]
    defaulted_inputs: tuple[Declaration, ...]  # which a session may feed in place of their weights
    metadata: Metadata
    schema: Schema
    # The inputs that a forest reads as they are, so that its thresholds can absorb a conversion.
    forest_inputs: frozenset[str]
