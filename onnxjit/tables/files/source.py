"""What the formats of tables have in common."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence, Set
from typing import Any

# What pandas, Dask and R call an index that was saved without a name.
_INDEX = re.compile(r"Unnamed: \d+(\.\d+)*|__index_level_\d+__|__null_dask_index__|\.\.\.1")


class Source(ABC):
    """A table in a file or a folder. Its columns go by position, since names may repeat."""

    header: list[str]
    labels: Set[int]  # columns that label rows, as a saved index does; features only by name
    untyped: Set[int]  # columns that were written as text, and become what the model takes
    advice = ""  # for any error, if the table may have been misunderstood

    @abstractmethod
    def __len__(self) -> int:
        """About how many rows there are."""

    @abstractmethod
    def chunks(self, columns: Sequence[int]) -> Iterator[Any]:
        """At least one Arrow table of these columns. They have one schema, and any length."""

    def metadata(self, names: Sequence[str]) -> dict[str, str] | None:
        """For the schema of an output that keeps these columns."""
        return None

    def skipped(self) -> dict[str, int]:
        """How many of each thing that is no row the last reading has passed over."""
        return {}


def saved_indexes(header: Sequence[str]) -> set[int]:
    return {place for place, name in enumerate(header) if _INDEX.fullmatch(name)}
