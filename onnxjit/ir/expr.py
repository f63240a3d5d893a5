"""Scalar expressions: the bodies of loops.

An expression is a constant, a symbolic integer, a load from a tensor, a cast, a view of bits as
another type, or a row of the scalar table applied to other expressions. Expressions are interned,
so equal ones are identical and a body is a graph whose shared parts are computed once.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, ClassVar, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from onnxjit.ir import sizes
from onnxjit.ir.scalars import SCALARS
from onnxjit.ir.sizes import Poly, Size, Variable
from onnxjit.ir.types import BOOL, INT64, DType, Mismatch, dtype_name, is_narrow, stored


class Expr:
    """`detail` is a constant's value, an index's size, or the operand that a load reads."""

    __slots__ = ("__weakref__", "args", "detail", "dtype", "op")
    _interned: ClassVar[WeakValueDictionary[Hashable, Expr]] = WeakValueDictionary()

    op: str
    dtype: DType
    args: tuple[Expr, ...]
    detail: Any

    def __new__(
        cls, op: str, dtype: DType, args: tuple[Expr, ...] = (), detail: Any = None
    ) -> Expr:
        self = super().__new__(cls)
        self.op, self.dtype, self.args, self.detail = op, dtype, args, detail
        # Constants go by their text, under which NaN equals itself and 0.0 differs from -0.0.
        key = op, dtype, args, repr(detail) if op == "const" else detail
        return cls._interned.setdefault(key, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Expr, (self.op, self.dtype, self.args, self.detail)

    def __add__(self, other: Operand) -> Expr:
        return apply("add", self, other)

    def __radd__(self, other: Operand) -> Expr:
        return apply("add", other, self)

    def __sub__(self, other: Operand) -> Expr:
        return apply("sub", self, other)

    def __rsub__(self, other: Operand) -> Expr:
        return apply("sub", other, self)

    def __mul__(self, other: Operand) -> Expr:
        return apply("mul", self, other)

    def __rmul__(self, other: Operand) -> Expr:
        return apply("mul", other, self)

    def __truediv__(self, other: Operand) -> Expr:
        return apply("div", self, other)

    def __rtruediv__(self, other: Operand) -> Expr:
        return apply("div", other, self)

    def __neg__(self) -> Expr:
        return apply("neg", self)

    def __lt__(self, other: Operand) -> Expr:
        return apply("lt", self, other)

    def __le__(self, other: Operand) -> Expr:
        return apply("le", self, other)

    def __gt__(self, other: Operand) -> Expr:
        return apply("lt", other, self)

    def __ge__(self, other: Operand) -> Expr:
        return apply("le", other, self)

    def __and__(self, other: Operand) -> Expr:
        return apply("and", self, other)

    def __or__(self, other: Operand) -> Expr:
        return apply("or", self, other)

    def __xor__(self, other: Operand) -> Expr:
        return apply("xor", self, other)

    def __invert__(self) -> Expr:
        return apply("not", self)

    def __lshift__(self, other: Operand) -> Expr:
        return apply("shl", self, other)

    def __rshift__(self, other: Operand) -> Expr:
        return apply("shr", self, other)

    def within(self, limit: Operand) -> Expr:
        return (self >= 0) & (self < limit)

    def clip(self, low: Operand, high: Operand) -> Expr:
        return apply("min", apply("max", self, low), high)

    def equals(self, other: Operand) -> Expr:
        return apply("eq", self, other)

    def differs(self, other: Operand) -> Expr:
        return apply("ne", self, other)

    def cast(self, dtype: DType) -> Expr:
        return self if dtype == self.dtype else Expr("cast", dtype, (self,))

    def view(self, dtype: DType) -> Expr:
        return self if dtype == self.dtype else Expr("view", dtype, (self,))


Operand: TypeAlias = Expr | Poly | int | float


def const(value: Any, dtype: DType) -> Expr:
    if isinstance(value, Poly):
        return index(value).cast(dtype)
    if dtype == INT64:
        return index(int(value))
    if is_narrow(dtype):
        return const(np.array(value).astype(dtype).view(stored(dtype)), stored(dtype)).view(dtype)
    return Expr("const", dtype, detail=np.array(value, dtype).item())


def index(size: Size | Expr) -> Expr:
    return size if isinstance(size, Expr) else Expr("index", INT64, detail=size)


def load(operand: Hashable, dtype: DType, indices: Iterable[Size | Expr]) -> Expr:
    return Expr("load", dtype, tuple(map(index, indices)), operand)


def apply(op: str, *operands: Operand) -> Expr:
    """Applies a row of the scalar table. Bare numbers take the type of the other operands."""
    conditions, values = (operands[:1], operands[1:]) if op == "where" else ((), operands)
    dtype = next((value.dtype for value in values if isinstance(value, Expr)), INT64)
    args = [value if isinstance(value, Expr) else const(value, dtype) for value in values]
    if dtype.kind not in SCALARS[op].kinds or any(arg.dtype != dtype for arg in args):
        names = " and ".join(dtype_name(arg.dtype) for arg in args)
        raise Mismatch(f"'{op}' does not apply to {names}")
    for condition in conditions:
        if not isinstance(condition, Expr) or condition.dtype != BOOL:
            raise Mismatch("a condition must be bool")
        args.insert(0, condition)
    if op in _INDEX_ARITHMETIC and all(arg.op == "index" for arg in args):
        return index(_INDEX_ARITHMETIC[op](*(arg.detail for arg in args)))
    return Expr(op, SCALARS[op].result or dtype, tuple(args))


_INDEX_ARITHMETIC: dict[str, Callable[..., Size]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
}


def where(condition: Expr, then: Operand, otherwise: Operand) -> Expr:
    return apply("where", condition, then, otherwise)


def walk(root: Expr) -> list[Expr]:
    """Every distinct part of `root`, operands first."""
    seen: dict[Expr, None] = {}

    def visit(expr: Expr) -> None:
        if expr not in seen:
            for arg in expr.args:
                visit(arg)
            seen[expr] = None

    visit(root)
    return list(seen)


def loads(root: Expr) -> list[Expr]:
    return [part for part in walk(root) if part.op == "load"]


def variables(root: Expr) -> set[Variable]:
    return set().union(*(sizes.variables(e.detail) for e in walk(root) if e.op == "index"))


def rewrite(root: Expr, rule: Callable[[Expr], Expr]) -> Expr:
    """Applies `rule` once to each part, from the leaves up."""
    done: dict[Expr, Expr] = {}
    for part in walk(root):
        args = tuple(done[arg] for arg in part.args)
        same = args == part.args
        done[part] = rule(part if same else Expr(part.op, part.dtype, args, part.detail))
    return done[root]


def replace(root: Expr, parts: Mapping[Expr, Expr]) -> Expr:
    return rewrite(root, lambda part: parts.get(part, part))


def map_sizes(root: Expr, change: Callable[[Size], Size]) -> Expr:
    return rewrite(root, lambda e: index(change(e.detail)) if e.op == "index" else e)


def substitute(root: Expr, values: Mapping[Variable, Size]) -> Expr:
    return map_sizes(root, lambda size: sizes.substitute(size, values))


def map_operands(root: Expr, change: Callable[[Any], Hashable]) -> Expr:
    return rewrite(root, lambda e: load(change(e.detail), e.dtype, e.args) if e.op == "load" else e)


def position(access: Expr) -> tuple[Size, ...] | None:
    """A load's indices, unless one of them comes from data."""
    if all(arg.op == "index" for arg in access.args):
        return tuple(arg.detail for arg in access.args)
    return None
