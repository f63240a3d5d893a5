"""What a compiled function says about its model."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

# Pins symbolic sizes or whole inputs, by their names.
Shapes: TypeAlias = Mapping[str, int | Sequence[int | str | None]]


@dataclass(frozen=True)
class Port:
    """An input or output. A size is an integer or a symbol's name; None is not known in advance.

    Strings have the dtype `object`. An input that is not a plain tensor lists its `containers`,
    outermost first, each "optional", "seq" or "map". `dtype` is then that of what they hold, and
    only an optional tensor has a `shape`.
    """

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str, ...] | None
    containers: tuple[str, ...] = ()

    @property
    def is_optional(self) -> bool:
        return self.containers[:1] == ("optional",)


@dataclass(frozen=True)
class Declaration:
    """What the file says of an input or output. Only an input's is believed."""

    name: str
    type_name: str  # such as tensor(float)
    dtype: np.dtype[Any] | None  # of the tensor, or of those within a container
    shape: tuple[int | str | None, ...] | None

    @property
    def containers(self) -> tuple[str, ...]:
        """What is around the tensors, outermost first: optional, seq or map."""
        return tuple(re.findall(r"(optional|seq|map)\(", self.type_name))


@dataclass(frozen=True)
class Metadata:
    """What an ONNX file says about itself."""

    producer_name: str
    producer_version: str
    ir_version: int
    model_version: int
    domain: str
    graph_name: str
    opsets: dict[str, int]
    doc_string: str
    metadata_props: dict[str, str]
    graph_doc_string: str = ""
