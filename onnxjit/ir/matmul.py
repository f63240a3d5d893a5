"""The matrix product, which stays whole so that each target can tile it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from onnxjit.ir import expr, sizes
from onnxjit.ir.expr import Expr
from onnxjit.ir.graph import Primitive
from onnxjit.ir.interpret import interpret
from onnxjit.ir.sizes import Bindings
from onnxjit.ir.types import FLOAT64, Array, DType, TensorType, Type

PRODUCT = "product"  # the operand under which an epilogue finds the element that it finishes


@dataclass(frozen=True)
class MatMul(Primitive):
    """`epilogue` of `a @ b`, for floats. Operands after the first two belong to the epilogue.

    `b` is one matrix, or has the rank of `a`; then a leading size of 1 in either is broadcast.
    """

    epilogue: Expr

    @staticmethod
    def plain(dtype: DType, rank: int) -> MatMul:
        return MatMul(expr.load(PRODUCT, dtype, sizes.axes(rank)))

    def infer(self, *inputs: TensorType) -> tuple[Type, ...]:
        a, b = inputs[0].shape, inputs[1].shape
        b = (1,) * (len(a) - len(b)) + b
        batch = (y if x == 1 else x for x, y in zip(a[:-2], b[:-2], strict=True))
        return (TensorType(self.epilogue.dtype, (*batch, a[-2], b[-1])),)

    def evaluate(self, bindings: Bindings, /, *inputs: Array) -> list[Array]:
        a, b = inputs[:2]
        with np.errstate(all="ignore"):
            product = np.matmul(a, b, dtype=FLOAT64).astype(a.dtype)
        body = expr.map_operands(self.epilogue, lambda key: -1 if key == PRODUCT else key)
        return [interpret(body, product.shape, bindings, [*inputs, product]).copy()]
