"""The result of ZipMap: a score matrix that reads as one dict for each row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray


class Scores(Sequence[dict[Any, float]]):
    """`scores[0]` is a dict, `np.asarray(scores)` the matrix and `scores.classes` the labels.

    Dicts are built on request, since building them all costs far more than the model does.
    """

    __slots__ = ("_matrix", "classes")

    def __init__(self, classes: tuple[Any, ...], matrix: NDArray[Any]) -> None:
        self.classes = classes
        self._matrix = matrix

    def __len__(self) -> int:
        return len(self._matrix)

    @overload
    def __getitem__(self, rows: int) -> dict[Any, float]: ...
    @overload
    def __getitem__(self, rows: slice) -> Scores: ...
    def __getitem__(self, rows: int | slice) -> dict[Any, float] | Scores:
        if isinstance(rows, slice):
            return Scores(self.classes, self._matrix[rows])
        return dict(zip(self.classes, self._matrix[rows].tolist(), strict=True))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self._matrix, dtype, copy=copy)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self.tolist() == list(other)

    def __repr__(self) -> str:
        shown = [repr(row) for row in self[:3]]
        if len(self) > 3:
            shown.append(f"... {len(self) - 3} more")
        return f"Scores([{', '.join(shown)}])"

    def tolist(self) -> list[dict[Any, float]]:
        return [dict(zip(self.classes, row, strict=True)) for row in self._matrix.tolist()]
