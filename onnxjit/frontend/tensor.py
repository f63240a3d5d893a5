"""Tensors as operator definitions see them: arithmetic on them appends primitives to a graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from onnxjit.frontend import formats
from onnxjit.frontend.recorder import Recorder
from onnxjit.frontend.shape_env import NeedsCall, ShapeEnv
from onnxjit.ir import builder, expr, folding, sizes
from onnxjit.ir.expr import Expr
from onnxjit.ir.graph import Constant, Literal, Primitive, Value, symbols
from onnxjit.ir.guard import at_least, equal
from onnxjit.ir.host import Host, name_of
from onnxjit.ir.sizes import Shape, Size
from onnxjit.ir.structure import BindSize
from onnxjit.ir.types import INT64, Array, DType, Mismatch, TensorType, Type, is_narrow, wide
from onnxjit.ir.views import BoundsCheck, Reshape

Body: TypeAlias = Callable[..., Expr]  # from loop indices to an element


class Tracer(Recorder):
    """A recorder whose operands and results are tensors."""

    def host(
        self, function: Callable[..., Any], inputs: Sequence[Tensor], kind: Type, **attributes: Any
    ) -> Tensor:
        """Calls a host function. A symbol in `kind` that no input has is found from the result."""
        fresh = tuple(sorted(symbols(Value(kind)) - symbols(*(x.value for x in inputs))))
        subject = "".join(self.origins[:1])
        return self.apply(Host(name_of(function), attributes, (kind,), fresh, subject), *inputs)

    def apply(self, op: Primitive, *inputs: Tensor) -> Tensor:
        (output,) = self.emit(op, *(x.value for x in inputs))
        return Tensor(self, output)

    def constant(self, array: Any, dtype: DType | None = None) -> Tensor:
        return Tensor(self, Constant.of(np.asarray(array, dtype)))

    def integers(self, contents: Any) -> Tensor:
        """A size, or a sequence of sizes, as a tensor."""
        return Tensor(self, folding.literal(TensorType(INT64, np.shape(contents)), contents))

    def build(self, shape: Iterable[Size], body: Body) -> Tensor:
        shape = tuple(shape)
        return Tensor(self, self.map(shape, body(*sizes.axes(len(shape)))))

    def fold(self, shape: Shape, extents: Shape, operation: str, body: Body) -> Tensor:
        element = body(*sizes.axes(len(shape) + len(extents)))
        expr.apply(operation, element, element)  # raises if the operation rejects the type
        return Tensor(self, self.reduce(shape, extents, operation, element))

    def positive_part(self, size: Size, likely: bool = True) -> Size:
        """`max(size, 0)`. The guard says which, unless the size depends on data."""
        try:
            return size if self.env.decide(at_least(size, 0), likely) else 0
        except NeedsCall:
            return sizes.positive(size)


class Tensor:
    """A value with NumPy's operators, each of which adds to the graph."""

    __array_ufunc__ = None  # so that NumPy leaves `array * tensor` to us

    def __init__(self, tracer: Tracer, value: Value) -> None:
        self.tracer = tracer
        self.value = value

    @property
    def env(self) -> ShapeEnv:
        return self.tracer.env

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Size:
        return self.value.tensor.size

    @property
    def known(self) -> Array | None:
        return self.value.array if isinstance(self.value, Constant) else None

    def __getitem__(self, indices: Size | Expr | Sequence[Size | Expr]) -> Expr:
        return builder.read(self.value, indices if isinstance(indices, Sequence) else [indices])

    def stretched(self, shape: Shape, indices: Sequence[Size]) -> Expr:
        """The element at `indices` when this is broadcast to `shape`."""
        if self.rank > len(shape):
            raise Mismatch(f"cannot broadcast {sizes.show(self.shape)} to {sizes.show(shape)}")
        own: list[Size] = []
        for axis, size in enumerate(self.shape, len(shape) - self.rank):
            if size != 1 and self.env.decide(equal(size, shape[axis]), likely=True):
                own.append(indices[axis])
            else:
                problem = f"cannot broadcast {sizes.show(self.shape)} to {sizes.show(shape)}"
                self.env.require(equal(size, 1), problem)
                own.append(0)
        return self[own]

    def axis(self, axis: int) -> int:
        if not -self.rank <= axis < self.rank:
            raise Mismatch(f"axis {axis} does not exist in shape {sizes.show(self.shape)}")
        return axis % self.rank

    def map(self, function: Body) -> Tensor:
        return elementwise(function, self)

    def apply(self, op: str) -> Tensor:
        return self.map(lambda x: expr.apply(op, x))

    def cast(self, dtype: DType) -> Tensor:
        if dtype == self.dtype:
            return self
        if is_narrow(dtype):
            return self.widened().map(lambda x: formats.encode(x, dtype))
        if is_narrow(self.dtype):
            return self.widened().cast(dtype)
        return self.map(lambda x: x.cast(dtype))

    def widened(self) -> Tensor:
        """In a type that kernels compute with."""
        if not is_narrow(self.dtype):
            return self
        if self.known is not None:
            return self.tracer.constant(self.known.astype(wide(self.dtype)))
        unrounded = self.tracer.unrounded.get(self.value)
        result = Tensor(self.tracer, unrounded) if unrounded else self.map(formats.decode)
        self.env.widened[result.value] = self.value
        return result

    def narrowed(self, dtype: DType) -> Tensor:
        """A cast whose rounding the next operator may skip."""
        result = self.cast(dtype)
        if is_narrow(dtype) and not self.tracer.strict:
            self.tracer.unrounded[result.value] = self.cast(wide(dtype)).value
        return result

    def scalar(self, role: str) -> Tensor:
        problem = f"its {role} has shape {sizes.show(self.shape)}, not one element"
        self.env.require(equal(self.size, 1), problem)
        return self.reshape()

    def require_shape(self, shape: Shape, role: str) -> None:
        problem = f"its {role} has shape {sizes.show(self.shape)}, not {sizes.show(shape)}"
        if self.rank != len(shape):
            raise Mismatch(problem)
        for own, size in zip(self.shape, shape, strict=True):
            self.env.require(equal(own, size), problem)

    def require(self, problem: str) -> None:
        """That this scalar is true. If only the call can tell, a kernel checks."""
        known = self.tracer.settled(self.value)
        if not isinstance(known, Constant):
            check = BoundsCheck(1, self.tracer.origins[0], is_assertion=True, problem=problem)
            self.tracer.apply(check, self.apply("not").cast(INT64))
        elif not known.array:
            raise Mismatch(problem)

    def measured(self, name: str) -> Size:
        """An integer scalar, or 0 if it is negative. It is a new symbol if it depends on data."""
        if isinstance(known := self.tracer.settled(self.value), Literal):
            return self.tracer.positive_part(self.env.elements(known)[0])
        symbol = self.env.fresh(name)
        self.tracer.emit(BindSize((symbol,)), self.value)
        return sizes.of(symbol)

    def counted(self, name: str, problem: str) -> Size:
        """`measured` for a float, which is rounded toward zero and must fit an integer."""
        whole = self.cast(INT64)
        whole.map(lambda n: n.differs(np.iinfo(INT64).min)).require(problem)
        return whole.measured(name)

    def reshape(self, *shape: Size) -> Tensor:
        return self if shape == self.shape else self.tracer.apply(Reshape(shape), self)

    def expand(self, shape: Shape) -> Tensor:
        if shape == self.shape:
            return self
        return self.tracer.build(shape, lambda *at: self.stretched(shape, at))

    def transpose(self, *order: int) -> Tensor:
        return self.tracer.build(
            (self.shape[axis] for axis in order),
            lambda *at: self[[at[order.index(axis)] for axis in range(self.rank)]],
        )

    def moved(self, source: int, target: int) -> Tensor:
        order = [axis for axis in range(self.rank) if axis != self.axis(source)]
        order.insert(self.axis(target), self.axis(source))
        return self if order == sorted(order) else self.transpose(*order)

    def reduce(self, operation: str, axes: int | Iterable[int], keepdims: bool) -> Tensor:
        reduced = sorted({self.axis(a) for a in ([axes] if isinstance(axes, int) else axes)})
        kept = [a for a in range(self.rank) if keepdims or a not in reduced]
        loops = {
            axis: number for number, axis in [*enumerate(kept), *enumerate(reduced, len(kept))]
        }
        return self.tracer.fold(
            tuple(1 if axis in reduced else self.shape[axis] for axis in kept),
            tuple(self.shape[axis] for axis in reduced),
            operation,
            lambda *at: self[[at[loops[axis]] for axis in range(self.rank)]],
        )

    def sum(self, axes: int | Iterable[int], keepdims: bool = False) -> Tensor:
        return self.reduce("add", axes, keepdims)

    def mean(self, axes: Iterable[int], keepdims: bool = False) -> Tensor:
        chosen = set(map(self.axis, axes))
        count = sizes.product(self.shape[axis] for axis in chosen)
        if self.dtype.kind in "iu":
            return _integer_mean(self, count, lambda terms: terms.sum(chosen, keepdims))
        return self.sum(chosen, keepdims) / count

    def max(self, axes: int | Iterable[int], keepdims: bool = False) -> Tensor:
        return self.reduce("max", axes, keepdims)

    def exp(self) -> Tensor:
        return self.apply("exp")

    def log(self) -> Tensor:
        return self.apply("log")

    def sqrt(self) -> Tensor:
        return self.apply("sqrt")

    def __abs__(self) -> Tensor:
        return self.apply("abs")

    def __add__(self, other: Operand) -> Tensor:
        return combine("add", self, other)

    def __sub__(self, other: Operand) -> Tensor:
        return combine("sub", self, other)

    def __mul__(self, other: Operand) -> Tensor:
        return combine("mul", self, other)

    def __truediv__(self, other: Operand) -> Tensor:
        return combine("div" if self.dtype.kind == "f" else "quotient", self, other)


Operand: TypeAlias = Tensor | Array | Size | float
Integers: TypeAlias = Tensor | list[int]  # an input in newer opsets, an attribute in older ones


def elementwise(function: Body, *operands: Tensor) -> Tensor:
    """Applies a scalar function under NumPy's broadcasting."""
    tracer = operands[0].tracer
    shape = tracer.broadcast(*(x.shape for x in operands))
    return tracer.build(shape, lambda *at: function(*(x.stretched(shape, at) for x in operands)))


def combine(op: str, x: Tensor, other: Operand) -> Tensor:
    if isinstance(other, np.ndarray):
        other = x.tracer.constant(other, x.dtype)
    if isinstance(other, Tensor):
        bound = other.known if op in ("max", "min") and other.dtype == x.dtype else None
        if bound is None or bound.shape or x.dtype.kind != "f":
            return elementwise(lambda a, b: expr.apply(op, a, b), x, other)
        other = bound.item()  # a literal needs no test for NaN, which triples the instructions
    return x.map(lambda a: expr.apply(op, a, other))


def _integer_mean(x: Tensor, count: Size, total: Callable[[Tensor], Tensor]) -> Tensor:
    """Exact and rounded toward zero, even where the sum does not fit the type."""
    if x.dtype.itemsize < 8:
        return (total(x.cast(INT64)) / count).cast(x.dtype)

    def joined(quotients: Expr, remainders: Expr) -> Expr:
        mean = quotients + expr.apply("quotient", remainders, count)
        rest = expr.apply("remainder", remainders, count)
        too_low, too_high = (mean < 0) & (rest > 0), (mean > 0) & (rest < 0)
        return mean + too_low.cast(x.dtype) - too_high.cast(x.dtype)

    # No type is wider, so each term is divided before it is added.
    return elementwise(joined, total(x / count), total(combine("remainder", x, count)))


def numbers(operand: Integers) -> list[int]:
    """Integers that shape the lowering itself, such as axes."""
    if isinstance(operand, Tensor):
        return operand.env.value(_integral(operand)).ravel().tolist()
    return operand


def extents(operand: Integers) -> list[Size]:
    """Integers that may stay symbolic, such as the sizes of a shape."""
    if isinstance(operand, Tensor):
        return operand.env.elements(_integral(operand))
    return list(operand)


def _integral(operand: Tensor) -> Value:
    if operand.dtype.kind not in "iu":
        raise Mismatch(f"needs integers where it has {operand.value.type}")
    return operand.tracer.settled(operand.value)
