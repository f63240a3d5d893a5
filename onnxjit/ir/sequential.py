"""Primitives in which an element's result or place depends on the elements before it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from onnxjit.ir import sizes
from onnxjit.ir.graph import Primitive
from onnxjit.ir.scalars import SCALARS
from onnxjit.ir.sizes import Bindings, Size
from onnxjit.ir.types import INT64, Array, TensorType, Type


@dataclass(frozen=True)
class NonZero(Primitive):
    """The flat positions of the true elements of a mask, of which there are exactly `count`."""

    count: Size

    def infer(self, *inputs: TensorType) -> tuple[Type, ...]:
        return (TensorType(INT64, (self.count,)),)

    def evaluate(self, bindings: Bindings, /, *inputs: Array) -> list[Array]:
        return [np.flatnonzero(inputs[0])]


@dataclass(frozen=True)
class Accumulate(Primitive):
    """Running totals along the middle one of three axes."""

    operation: str  # add or mul

    def infer(self, *inputs: TensorType) -> tuple[Type, ...]:
        return (inputs[0],)

    def evaluate(self, bindings: Bindings, /, *inputs: Array) -> list[Array]:
        combine = SCALARS[self.operation].numpy
        with np.errstate(all="ignore"):
            return [combine.accumulate(inputs[0], 1, inputs[0].dtype)]  # type: ignore[attr-defined]

    def describe(self) -> str:
        return self.operation


@dataclass(frozen=True)
class Scatter(Primitive):
    """A copy of a matrix, with each row of `updates` in turn combined into the row that it names.

    Operands: the matrix, the rows' numbers, which are in range, and the updates.
    """

    operation: str | None  # add, mul, max or min; None replaces
    in_place: bool = False  # whether the back end has given the result the matrix's memory

    def infer(self, *inputs: TensorType) -> tuple[Type, ...]:
        return (inputs[0],)

    def evaluate(self, bindings: Bindings, /, *inputs: Array) -> list[Array]:
        result, rows, updates = inputs[0].copy(), inputs[1], inputs[2]
        if self.operation is None:
            result[rows] = updates
        else:
            with np.errstate(all="ignore"):
                SCALARS[self.operation].numpy.at(result, rows, updates)  # type: ignore[attr-defined]
        return [result]

    def describe(self) -> str:
        return self.operation or ""


@dataclass(frozen=True)
class Sort(Primitive):
    """Where the `count` least integers of each row are, least first, and earlier first on ties."""

    count: Size

    def infer(self, *inputs: TensorType) -> tuple[Type, ...]:
        return (TensorType(INT64, (*inputs[0].shape[:-1], self.count)),)

    def evaluate(self, bindings: Bindings, /, *inputs: Array) -> list[Array]:
        return [np.argsort(inputs[0], kind="stable")[..., : sizes.evaluate(self.count, bindings)]]

    def describe(self) -> str:
        return f"first {self.count}"


@dataclass(frozen=True)
class NonMaxSuppression(Primitive):
    """Takes boxes in the order of their keys, but for those that overlap one already taken.

    Operands: integer keys `[images, classes, boxes]`, where the largest integer rules a box out;
    `[images, boxes, 4]` with the low and then the high corner; the largest share of their union
    that two boxes may have in common; and the most to take. -1 fills what is left of `room`.
    """

    room: Size

    def infer(self, *inputs: TensorType) -> tuple[Type, ...]:
        return (TensorType(INT64, (*inputs[0].shape[:2], self.room)),)

    def evaluate(self, bindings: Bindings, /, *inputs: Array) -> list[Array]:
        keys, corners, most_overlap, most = inputs
        result = np.full((*keys.shape[:2], sizes.evaluate(self.room, bindings)), -1, INT64)
        for row in np.ndindex(keys.shape[:2]):
            low, high = np.split(corners[row[0]], 2, axis=1)
            areas, order = (high - low).prod(1), np.argsort(keys[row], kind="stable")
            order = order[keys[row][order] < np.iinfo(keys.dtype).max]
            for place in range(min(result.shape[2], int(most))):
                if not order.size:
                    break
                best, order = order[0], order[1:]
                result[*row, place] = best
                sides = np.minimum(high[order], high[best]) - np.maximum(low[order], low[best])
                common = np.maximum(sides, 0).prod(1)
                with np.errstate(all="ignore"):
                    order = order[~(common / (areas[order] + areas[best] - common) > most_overlap)]
        return [result]
