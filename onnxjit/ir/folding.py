"""Computes a node at compile time, from constants or from the symbolic contents of shapes."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from onnxjit.errors import InputError
from onnxjit.ir import guard, sizes
from onnxjit.ir.expr import Expr, walk
from onnxjit.ir.forest import Forest
from onnxjit.ir.graph import Constant, Literal, Node, Sizes, concrete, symbols
from onnxjit.ir.loops import Map, Reduce
from onnxjit.ir.matmul import Product
from onnxjit.ir.sequential import Accumulate, NonZero, Sort
from onnxjit.ir.sizes import Axis, Size, Variable
from onnxjit.ir.text import Find
from onnxjit.ir.types import Array, TensorType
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


class _NotSymbolic(Exception):
    """A result cannot be written as sizes."""


def _proven(condition: guard.Condition) -> bool:
    truth = condition.truth({})
    if truth is None:
        raise _NotSymbolic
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
    array = value.read({})
    return (array.astype(np.int64) if array.dtype.kind == "f" else array).astype(object)


def _fold_sizes(node: Node, holds: Judge) -> Literal | None:
    op, kind = node.op, node.output.tensor
    if any(v.dtype.kind not in "bif" for v in (*node.inputs, node.output)):
        return None
    if any(sizes.evaluate(value.tensor.size, {}) > MAX_SYMBOLIC for value in node.inputs):
        return None
    arrays = [value.array for value in node.inputs if isinstance(value, Constant)]
    if not all(_is_whole(array) for array in arrays if array.dtype.kind == "f"):
        return None
    operands = [contents(value) for value in node.inputs if isinstance(value, Literal)]
    if isinstance(op, Reshape | Concat):
        return literal(kind, op.evaluate({}, *operands)[0])
    if not isinstance(op, Map | Reduce):
        return None
    elements = np.empty(concrete(op.space, {}), object)
    try:
        for point in np.ndindex(elements.shape):
            at: dict[Variable, Size] = {Axis(n): i for n, i in enumerate(point)}
            elements[point] = _element(op.body, at, operands, holds)
    except _NotSymbolic:
        return None
    if isinstance(op, Map):
        return literal(kind, elements)
    if op.operation not in ("add", "mul"):
        return None
    combine = np.sum if op.operation == "add" else np.prod
    return literal(kind, combine(elements, axis=tuple(range(len(op.shape), len(op.space)))))


def _is_whole(array: Array) -> bool:
    """Exporters scale sizes in floats. Small whole factors keep that exact for sizes of images."""
    return bool(((np.abs(array) <= 1024) & (array == np.rint(array))).all())


def _element(body: Expr, at: dict[Variable, Size], operands: list[Array], holds: Judge) -> Any:
    values: dict[Expr, Any] = {}
    for part in walk(body):
        args = [values[arg] for arg in part.args]
        if part.op == "index":
            values[part] = sizes.substitute(part.detail, at)
        elif part.op == "const" and part.dtype.kind in "bi":
            values[part] = part.detail
        elif part.op == "load" and all(isinstance(arg, int) for arg in args):
            values[part] = operands[part.detail][tuple(args)]
        elif part.op == "cast" and part.dtype.kind in "if" and part.dtype.itemsize >= 4:
            values[part] = args[0] + 0
        elif part.op in _RULES:
            values[part] = _RULES[part.op](*args)
        elif part.op in _COMPARISONS:
            values[part] = _COMPARISONS[part.op](holds, *args)
        else:
            raise _NotSymbolic
    return values[body]


def _unsigned(rule: Callable[[Any, Any], Size]) -> Callable[[Size, Size], Size]:
    """Rounding toward zero is rounding down only where nothing is negative."""

    def checked(a: Size, b: Size) -> Size:
        if b == 0 or not (sizes.is_nonnegative(a) and sizes.is_nonnegative(b)):
            raise _NotSymbolic
        return rule(a, b)

    return checked


_RULES: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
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
