"""Primitives that leave elements as they are. A strided view is a Map of a single load."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from onnxjit.errors import InputError
from onnxjit.ir import sizes
from onnxjit.ir.graph import Node, Primitive, concrete
from onnxjit.ir.sizes import Bindings, Shape, Size
from onnxjit.ir.types import Array, TensorType, Type


@dataclass(frozen=True)
class Reshape(Primitive):
    """The same elements in another shape."""

    shape: Shape

    def infer(self, *inputs: TensorType) -> tuple[Type, ...]:
        return (TensorType(inputs[0].dtype, self.shape),)

    def evaluate(self, bindings: Bindings, /, *inputs: Array) -> list[Array]:
        return [inputs[0].reshape(concrete(self.shape, bindings))]


@dataclass(frozen=True)
class Concat(Primitive):
    """Its operands, joined along an axis."""

    axis: int

    def infer(self, *inputs: TensorType) -> tuple[Type, ...]:
        shape = list(inputs[0].shape)
        shape[self.axis] = sum(part.shape[self.axis] for part in inputs)
        return (TensorType(inputs[0].dtype, tuple(shape)),)

    def evaluate(self, bindings: Bindings, /, *inputs: Array) -> list[Array]:
        return [np.concatenate(inputs, self.axis)]

    def describe(self) -> str:
        return f"axis {self.axis}"


@dataclass(frozen=True)
class BoundsCheck(Primitive):
    """Passes indices on if all lie in `[-limit, limit)`. Loads use no unchecked index from data."""

    limit: Size
    subject: str  # whose indices they are, for the error
    reasons: tuple[str, ...] = ()  # if given, index `limit + k` refuses its row for reason `k`
    is_assertion: bool = False  # it runs even if nothing reads its indices
    problem: str = ""  # if given, what any index that is out of range means

    def infer(self, *inputs: TensorType) -> tuple[Type, ...]:
        return (inputs[0],)

    def evaluate(self, bindings: Bindings, /, *inputs: Array) -> list[Array]:
        (indices,) = inputs
        limit = sizes.evaluate(self.limit, bindings)
        outside = indices[(indices < -limit) | (indices >= limit)]
        if outside.size and self.problem:
            raise InputError(f"{self.subject}: {self.problem}.")
        if outside.size and self.reasons:
            row = np.flatnonzero(indices >= limit)[0]
            raise InputError(f"In row {row}, {self.reasons[outside[0] - limit]}.")
        if outside.size:
            raise InputError(
                f"{self.subject}: index {outside[0]} is out of range for an axis of size {limit}. "
                "Check the inputs that the index comes from."
            )
        return [indices]

    def fail(self, bindings: Bindings, indices: Array) -> NoReturn:
        """A kernel only says that the check failed. The same check here says why."""
        self.evaluate(bindings, indices)
        raise InputError(f"{self.subject}: an input changed while the model was reading it.")

    def describe(self) -> str:
        return f"within {self.limit}"


def is_assertion(node: Node) -> bool:
    return isinstance(node.op, BoundsCheck) and node.op.is_assertion
