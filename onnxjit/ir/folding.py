"""Computes a node at compile time, from constants or from the symbolic contents of shapes."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from onnxjit.errors import InputError
from onnxjit.ir import guard, ratios, sizes
from onnxjit.ir.expr import Expr, walk
from onnxjit.ir.forest import Forest
from onnxjit.ir.graph import Constant, Literal, Node, Sizes, concrete, symbols
from onnxjit.ir.loops import Map, Reduce
from onnxjit.ir.matmul import Product
from onnxjit.ir.ratios import NotSymbolic, Ratio
from onnxjit.ir.sequential import Accumulate, NonZero, Sort
from onnxjit.ir.sizes import Axis, Size, Variable
from onnxjit.ir.text import Find
from onnxjit.ir.types import Array, DType, TensorType
from onnxjit.ir.views import BoundsCheck, Concat, Reshape

MAX_SYMBOLIC = 64  # elements; shapes are shorter than this
_FOLDABLE = (
    Map,
    Reduce,
    NonZero,
    Accumulate,
    Sort,
    Reshape,
    Concat,
    BoundsCheck,
    Product,
    Forest,
    Find,
)

Judge = Callable[[guard.Condition], bool]


def _proven(condition: guard.Condition) -> bool:
    truth = condition.truth({})
    if truth is None:
        raise NotSymbolic
    return truth


def fold(node: Node, growth: int, holds: Judge = _proven) -> Literal | None:
    """The node's result, if it is known and has at most `growth` more elements than its inputs.

    `holds` answers comparisons of sizes.
    """
    if not isinstance(node.op, _FOLDABLE) or not all(isinstance(v, Literal) for v in node.inputs):
        return None
    space = node.op.space if isinstance(node.op, Reduce) else node.output.shape
    if not all(isinstance(size, int) for size in space):
        return None
    work = sizes.evaluate(sizes.product(space), {})
    if symbols(node):
        return _fold_sizes(node, holds) if work <= MAX_SYMBOLIC else None
    arrays = [value.array for value in node.inputs if isinstance(value, Constant)]
    if work > growth + sum({id(array): array.size for array in arrays}.values()):
        return None
    try:
        return Constant.of(node.op.evaluate({}, *arrays)[0])
    except InputError:  # a failed check belongs to the call that reaches it
        return None


def literal(kind: TensorType, contents: Any) -> Literal:
    """A small integer tensor, which is a constant unless it holds a symbol."""
    flat = tuple(np.asarray(contents, object).ravel())
    if all(isinstance(size, int) for size in flat):
        return Constant.of(np.array(flat).astype(kind.dtype).reshape(concrete(kind.shape, {})))
    return Sizes(kind, flat)


def contents(value: Literal) -> Array:
    """The elements of a literal as Python numbers and sizes."""
    if isinstance(value, Sizes):
        return np.array(value.contents, object).reshape(concrete(value.shape, {}))
    return value.read({}).astype(object)


def _fold_sizes(node: Node, holds: Judge) -> Literal | None:
    if any(v.dtype.kind not in "bif" for v in (*node.inputs, node.output)):
        return None
    if any(sizes.evaluate(value.tensor.size, {}) > MAX_SYMBOLIC for value in node.inputs):
        return None
    try:
        return literal(node.output.tensor, _elements(node, holds))
    except NotSymbolic:
        return None


def _elements(node: Node, holds: Judge) -> Array:
    op, operands = node.op, [contents(v) for v in node.inputs if isinstance(v, Literal)]
    if isinstance(op, Reshape | Concat):
        return _each(lambda x: _whole(_number(x)), op.evaluate({}, *operands)[0])
    if not isinstance(op, Map | Reduce):
        raise NotSymbolic
    elements = np.empty(concrete(op.space, {}), object)
    for point in np.ndindex(elements.shape):
        at: dict[Variable, Size] = {Axis(n): i for n, i in enumerate(point)}
        elements[point] = _whole(_element(op.body, at, operands, holds))
    if isinstance(op, Map):
        return elements
    if op.operation not in ("add", "mul"):
        raise NotSymbolic
    combine = np.sum if op.operation == "add" else np.prod
    return combine(elements, axis=tuple(range(len(op.shape), len(op.space))))


def _each(function: Callable[[Any], Any], array: Array) -> Array:
    return np.fromiter(map(function, array.flat), object, array.size).reshape(array.shape)


def _number(x: Any) -> Any:
    return ratios.constant(x) if isinstance(x, float) else x


def _whole(x: Any) -> Any:
    if isinstance(x, Ratio):
        raise NotSymbolic
    return x


def _element(body: Expr, at: dict[Variable, Size], operands: list[Array], holds: Judge) -> Any:
    values: dict[Expr, Any] = {}
    for part in walk(body):
        args = [values[arg] for arg in part.args]
        if part.op == "index":
            value = sizes.substitute(part.detail, at)
        elif part.op == "const" and part.dtype.kind in "bif":
            value = _number(part.detail)
        elif part.op == "load" and all(isinstance(arg, int) for arg in args):
            value = _number(operands[part.detail][tuple(args)])
        elif part.op == "cast" and part.dtype.kind in "if" and part.dtype.itemsize >= 4:
            value = _cast(args[0], part.dtype, holds)
        elif part.op in _RULES:
            value = _RULES[part.op](*args)
        elif part.op in _COMPARISONS:
            value = _COMPARISONS[part.op](holds, *map(_whole, args))
        else:
            raise NotSymbolic
        values[part] = _within_precision(value, part.dtype, holds)
    return values[body]


def _cast(x: Any, dtype: DType, holds: Judge) -> Any:
    if not isinstance(x, Ratio):
        return x + 0
    if dtype.kind == "f":
        return x
    return ratios.floor(x) if holds(guard.at_least(x.top, 0)) else ratios.ceil(x)


def _within_precision(x: Any, dtype: DType, holds: Judge) -> Any:
    if not isinstance(x, Ratio) or (isinstance(x.top, int) and abs(x.top) <= ratios.MAX_PART):
        return x
    limit = 1 << np.finfo(dtype).nmant
    if not (holds(guard.at_least(limit, x.top)) and holds(guard.at_least(x.top, -limit))):
        raise NotSymbolic
    return x.top if x.bottom == 1 else x


def _unsigned(rule: Callable[[Any, Any], Size]) -> Callable[[Size, Size], Size]:
    """Rounding toward zero is rounding down only where nothing is negative."""

    def checked(a: Size, b: Size) -> Size:
        if b == 0 or not (sizes.is_nonnegative(a) and sizes.is_nonnegative(b)):
            raise NotSymbolic
        return rule(a, b)

    return checked


_RULES: dict[str, Callable[..., Any]] = {
    "add": ratios.add,
    "sub": ratios.subtract,
    "mul": ratios.multiply,
    "div": ratios.divide,
    "neg": lambda x: ratios.multiply(x, -1),
    "floor": ratios.floor,
    "ceil": ratios.ceil,
    "quotient": _unsigned(operator.floordiv),
    "remainder": _unsigned(operator.mod),
    "where": lambda condition, a, b: a if condition else b,
}
_COMPARISONS: dict[str, Callable[[Judge, Size, Size], Any]] = {
    "eq": lambda holds, a, b: holds(guard.equal(a, b)),
    "ne": lambda holds, a, b: not holds(guard.equal(a, b)),
    "lt": lambda holds, a, b: not holds(guard.at_least(a, b)),
    "le": lambda holds, a, b: holds(guard.at_least(b, a)),
    "max": lambda holds, a, b: a if holds(guard.at_least(a, b)) else b,
    "min": lambda holds, a, b: b if holds(guard.at_least(a, b)) else a,
}
