"""Builds one graph of primitives, folding small results as it goes."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from onnxjit.errors import UnsupportedError
from onnxjit.frontend.shape_env import NeedsCall, ShapeEnv
from onnxjit.frontend.tensor import Body, Tensor
from onnxjit.ir import builder, expr, folding, sizes
from onnxjit.ir.graph import Constant, Literal, Node, Primitive, Value, symbols
from onnxjit.ir.guard import at_least, equal
from onnxjit.ir.host import Host, name_of
from onnxjit.ir.loops import Reduce
from onnxjit.ir.sizes import Shape, Size
from onnxjit.ir.types import INT64, DType, Mismatch, TensorType, Type
from onnxjit.support import limits

_EAGER_FOLD = 256  # elements; enough for the shapes and axes that later operators ask for


class Tracer(builder.Builder):
    def __init__(self, env: ShapeEnv, strict: bool) -> None:
        super().__init__()
        self.env, self.strict = env, strict
        self.unrounded: dict[Value, Value] = {}  # what each narrow result was rounded from
        self.items: dict[Value, list[Value]] = {}  # of the sequences whose length is known
        self._of_sizes: dict[Value, Node] = {}  # results that depend on no tensor's contents
        self._settled: dict[Value, Value] = {}

    def emit(self, op: Primitive, *inputs: Value) -> tuple[Value, ...]:
        outputs, node = super().emit(op, *inputs), self.nodes[-1]
        for shape in (v.shape for v in outputs if isinstance(v.type, TensorType)):
            _check_shape(op.space if isinstance(op, Reduce) else shape)
        if all(v.array.size <= _EAGER_FOLD for v in inputs if isinstance(v, Constant)):
            if folded := folding.fold(node, _EAGER_FOLD):
                self.nodes.pop()
                return (folded,)
            if all(isinstance(v, Literal) or v in self._of_sizes for v in inputs):
                self._of_sizes |= dict.fromkeys(outputs, node)
        return outputs

    def settled(self, value: Value) -> Value:
        """As a literal, if only comparisons of sizes stood in the way. The guard takes those on."""
        waiting = [value]  # a stack, since such a chain may be as long as the graph
        while waiting:
            if waiting[-1] in self._settled or not (node := self._of_sizes.get(waiting[-1])):
                waiting.pop()
            elif operands := [
                v for v in node.inputs if v in self._of_sizes and v not in self._settled
            ]:
                waiting += operands
            else:
                folded = None
                with contextlib.suppress(NeedsCall):
                    folded = folding.fold(node.reading(self._settled), _EAGER_FOLD, self.env.guess)
                self._settled[waiting[-1]] = folded or waiting[-1]
        return self._settled.get(value, value)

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
        """`max(size, 0)`. The guard says which, but a size that depends on data is measured."""
        try:
            return size if self.env.decide(at_least(size, 0), likely) else 0
        except NeedsCall:
            return self.integers(size).measured("size")

    def broadcast(self, *shapes: Shape) -> Shape:
        result: list[Size] = [1] * max(map(len, shapes))
        problem = f"cannot broadcast shapes {' and '.join(map(sizes.show, shapes))}"
        for shape in shapes:
            for axis, size in enumerate(shape, len(result) - len(shape)):
                held = result[axis]
                if size == 1 or held == size:
                    continue
                if held != 1 and self.env.decide(equal(held, size), likely=True):
                    result[axis] = size if isinstance(size, int) else held
                elif self.env.decide(equal(held, 1), likely=True):
                    result[axis] = size
                else:
                    self.env.require(equal(size, 1), problem)
        return tuple(result)


def _check_shape(shape: Shape) -> None:
    fixed = [size for size in shape if isinstance(size, int)]
    if min(fixed, default=0) < 0:
        raise Mismatch(f"it would make the impossible shape {sizes.show(shape)}")
    if len(shape) > limits.RANK or len(shape) - fixed.count(1) > limits.LOOPS:
        raise UnsupportedError(f"its shape {sizes.show(shape)} has too many axes.")
    if math.prod(filter(None, fixed)) > limits.SIZE:
        raise Mismatch(f"the shape {sizes.show(shape)} is too large to allocate or loop over")
