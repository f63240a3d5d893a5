"""Running totals."""

from __future__ import annotations

from onnxjit.frontend.ops.tensors.shapes import flipped
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor, numbers
from onnxjit.ir import scalars, sizes
from onnxjit.ir.expr import Expr, apply, const, index, where
from onnxjit.ir.sequential import Accumulate
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import Mismatch


def running(operation: str, x: Tensor, axis: int) -> Tensor:
    around = x.reshape(
        sizes.product(x.shape[:axis]), x.shape[axis], sizes.product(x.shape[axis + 1 :])
    )
    return x.tracer.apply(Accumulate(operation), around).reshape(*x.shape)


def _define(name: str, operation: str, since: int) -> None:
    @operator(name, since)
    def cumulative(x: Tensor, along: Tensor, *, exclusive: int, reverse: int) -> Tensor:
        if along.size != 1 or x.dtype.kind not in "iuf":
            raise Mismatch("it needs numbers, and one axis")
        axis = x.axis(numbers(along)[0])
        totals = running(operation, flipped(x, axis) if reverse else x, axis)

        def earlier(*at: Size) -> Expr:
            total = totals[*at[:axis], apply("max", index(at[axis] - 1), 0), *at[axis + 1 :]]
            nothing = const(scalars.identity(operation, x.dtype), x.dtype)
            return where(index(at[axis]) > 0, total, nothing)

        y = x.tracer.build(x.shape, earlier) if exclusive else totals
        return flipped(y, axis) if reverse else y


_define("CumSum", "add", since=11)
_define("CumProd", "mul", since=26)
