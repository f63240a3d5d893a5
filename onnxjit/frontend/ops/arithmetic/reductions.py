"""The Reduce family, ArgMax and ArgMin."""

from __future__ import annotations

import math
from collections.abc import Callable

from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Integers, Tensor, elementwise, numbers
from onnxjit.ir.expr import Expr, apply, index, where
from onnxjit.ir.guard import at_least
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import FLOAT64

Reduction = Callable[[Tensor, list[int], bool], Tensor]

_MAX_UNROLLED = 4  # candidates that an arg-max compares directly, in one pass


def _log_sum_exp(x: Tensor, axes: list[int], keepdims: bool) -> Tensor:
    peak = x.max(axes, keepdims=True).map(lambda v: where(apply("abs", v) < math.inf, v, 0))
    total = (x - peak).exp().sum(axes, keepdims).log()
    return total + peak.reshape(*total.shape)


def _in_floats(reduction: Reduction) -> Reduction:
    def converted(x: Tensor, axes: list[int], keepdims: bool) -> Tensor:
        return reduction(x if x.dtype.kind == "f" else x.cast(FLOAT64), axes, keepdims).cast(
            x.dtype
        )

    return converted


_REDUCTIONS: dict[str, Reduction] = {
    "Sum": lambda x, axes, keep: x.sum(axes, keep),
    "Prod": lambda x, axes, keep: x.reduce("mul", axes, keep),
    "Max": lambda x, axes, keep: x.max(axes, keep),
    "Min": lambda x, axes, keep: x.reduce("min", axes, keep),
    "Mean": Tensor.mean,
    "SumSquare": lambda x, axes, keep: (x * x).sum(axes, keep),
    "L1": lambda x, axes, keep: abs(x).sum(axes, keep),
    "L2": _in_floats(lambda x, axes, keep: (x * x).sum(axes, keep).sqrt()),
    "LogSum": _in_floats(lambda x, axes, keep: x.sum(axes, keep).log()),
    "LogSumExp": _in_floats(_log_sum_exp),
}


def _define_reduction(name: str, reduction: Reduction) -> None:
    @operator(f"Reduce{name}")
    def reduce(
        x: Tensor, axes: Integers | None = None, *, keepdims: int, noop_with_empty_axes: int = 0
    ) -> Tensor:
        empty = axes is None or (isinstance(axes, Tensor) and axes.size == 0)
        chosen = [] if empty or axes is None else sorted({x.axis(a) for a in numbers(axes)})
        if not chosen and not noop_with_empty_axes:
            chosen = list(range(x.rank))
        return reduction(x, chosen, bool(keepdims))


for _row in _REDUCTIONS.items():
    _define_reduction(*_row)


@operator("ArgMax")
def arg_max(x: Tensor, *, axis: int, keepdims: int, select_last_index: int = 0) -> Tensor:
    return arg_extreme("max", x, axis, bool(keepdims), bool(select_last_index))


@operator("ArgMin")
def arg_min(x: Tensor, *, axis: int, keepdims: int, select_last_index: int = 0) -> Tensor:
    return arg_extreme("min", x, axis, bool(keepdims), bool(select_last_index))


def arg_extreme(
    operation: str, x: Tensor, axis: int, keepdims: bool = False, last: bool = False
) -> Tensor:
    """The first or last position of the extreme. NaN counts as the extreme, as in NumPy."""
    axis = x.axis(axis)
    count = x.shape[axis]
    x.env.require(at_least(count, 1), f"axis {axis} is empty")
    shape = (*x.shape[:axis], *[1] * keepdims, *x.shape[axis + 1 :])

    def is_extreme(value: Expr, extreme: Expr) -> Expr:
        return value.equals(extreme) | value.differs(value)

    if isinstance(count, int) and count <= _MAX_UNROLLED:

        def unrolled(*at: Size) -> Expr:
            values = [x[*at[:axis], k, *at[axis + keepdims :]] for k in range(count)]
            extreme = values[0]
            for value in values[1:]:
                extreme = apply(operation, extreme, value)
            fallback, *preferred = range(count) if last else reversed(range(count))
            found = index(fallback)
            for k in preferred:
                found = where(is_extreme(values[k], extreme), k, found)
            return found

        return x.tracer.build(shape, unrolled)

    hits = elementwise(is_extreme, x, x.reduce(operation, axis, keepdims=True))
    other = 0 if last else count - 1
    positions = x.tracer.build(x.shape, lambda *at: where(hits[at], at[axis], other))
    return positions.reduce("max" if last else "min", axis, keepdims)
