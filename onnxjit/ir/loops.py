"""Primitives that loop over an index space."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from onnxjit.ir import scalars, sizes
from onnxjit.ir.expr import Expr
from onnxjit.ir.graph import Graph, Primitive
from onnxjit.ir.interpret import interpret
from onnxjit.ir.sizes import Bindings, Shape
from onnxjit.ir.types import FLOAT64, Array, TensorType, Type


@dataclass(frozen=True)
class Map(Primitive):
    """`out[i0, i1, ...] = body`, whose loads name operands by position."""

    shape: Shape
    body: Expr

    @property
    def space(self) -> Shape:
        return self.shape

    def infer(self, *inputs: TensorType) -> tuple[Type, ...]:
        return (TensorType(self.body.dtype, self.shape),)

    def evaluate(self, bindings: Bindings, /, *inputs: Array) -> list[Array]:
        return [interpret(self.body, self.shape, bindings, inputs).copy()]


@dataclass(frozen=True)
class Reduce(Primitive):
    """Like Map, with further axes over `extents` whose values `operation` combines."""

    shape: Shape
    extents: Shape
    operation: str  # add, mul, max or min
    body: Expr

    @property
    def space(self) -> Shape:
        return self.shape + self.extents

    def infer(self, *inputs: TensorType) -> tuple[Type, ...]:
        return (TensorType(self.body.dtype, self.shape),)

    def evaluate(self, bindings: Bindings, /, *inputs: Array) -> list[Array]:
        dtype = self.body.dtype
        with np.errstate(all="ignore"):
            total = scalars.SCALARS[self.operation].numpy.reduce(  # type: ignore[attr-defined]
                interpret(self.body, self.space, bindings, inputs),
                axis=tuple(range(len(self.shape), len(self.space))),
                dtype=FLOAT64 if dtype.kind == "f" else dtype,
                initial=scalars.identity(self.operation, dtype),
            )
            return [np.asarray(total, dtype, order="C")]

    def describe(self) -> str:
        return f"{self.operation} over {sizes.show(self.extents)}"


@dataclass(frozen=True)
class RowwiseFusion(Primitive):
    """Loops that run together, a block of rows at a time, so that what they pass stays in cache.

    A row is one point of the first `rank` axes, which all the loops share. Each loop reads the
    results of the others only in the row that it is writing.
    """

    rank: int
    stages: Graph

    def infer(self, *inputs: TensorType) -> tuple[Type, ...]:
        return tuple(value.type for value in self.stages.outputs)

    def evaluate(self, bindings: Bindings, /, *inputs: Array) -> list[Array]:
        return self.stages.evaluate(bindings, *inputs)

    def describe(self) -> str:
        return f"over {sizes.show(self.stages.outputs[0].shape[: self.rank])}"
