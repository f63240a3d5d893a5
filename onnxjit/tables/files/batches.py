"""What every reader of a file of rows gives."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple


class Batch(NamedTuple):
    """The rows of one call."""

    rows: int
    given: Any  # to the model
    kept: Any  # columns for the output: an Arrow table, or a dict of them


class Reader(ABC):
    """A file of rows, which can be read more than once."""

    row_shape: tuple[int, ...] = ()  # where the file decides it

    @abstractmethod
    def __len__(self) -> int: ...

    def skipped(self) -> dict[str, int]:
        """How many of each thing that is no row the last reading has passed over."""
        return {}

    @abstractmethod
    def batches(self, size: int) -> Iterator[Batch]:
        """At least one, so that an output has its columns even if it has no rows."""
