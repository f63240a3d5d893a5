"""Renders scalar expressions as statements of a kernel, the same way for every target."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from onnxjit.codegen.source import Source, View
from onnxjit.ir import expr, scalars, sizes
from onnxjit.ir.expr import Expr
from onnxjit.ir.graph import Value
from onnxjit.ir.scalars import SCALARS
from onnxjit.ir.sizes import Atom, Axis, Monomial, Quotient, Size
from onnxjit.ir.types import DType, stored


def flatten(body: Expr, view: Callable[[Value], View]) -> Expr:
    """Makes each load of a value a load from a named pointer.

    Its first index is the symbolic part of the offset. A second, if any, is the part from data.
    """

    def flat(part: Expr) -> Expr:
        if part.op == "view":
            return part.args[0].view(stored(part.dtype))
        if part.op != "load" or not isinstance(part.detail, Value):
            return part
        return access(view(part.detail), part.dtype, part.args)

    return expr.rewrite(body, flat)


def access(view: View, dtype: DType, indices: Sequence[Expr | Size]) -> Expr:
    pointer, shape = view
    indices = indices[len(indices) - len(shape) :]
    symbolic: Size = 0
    from_data = []
    for index, step in zip(map(expr.index, indices), sizes.row_major_strides(shape), strict=True):
        if index.op == "index":
            symbolic += index.detail * step
        else:
            from_data.append(index if step == 1 else index * step)
    offsets = [symbolic, *([sum(from_data[1:], from_data[0])] if from_data else [])]
    return expr.load(pointer, stored(dtype), offsets)


def constant(value: Any, dtype: DType) -> str:
    """Typed, since numba takes a bare float for a float64. Targets define inf and nan."""
    return repr(bool(value)) if dtype.kind == "b" else f"{dtype.name}({value!r})"


def identity(operation: str, dtype: DType) -> str:
    """What a reduction starts from."""
    return constant(scalars.identity(operation, dtype).item(), dtype)


def operation(op: str, dtype: DType, operands: Sequence[str]) -> str:
    template = SCALARS[op].template
    text = template.format(*operands)
    widens = template.startswith("{") and dtype.kind in "iu" and dtype.itemsize < 8
    return f"{dtype.name}({text})" if widens else text  # numba does integer arithmetic in 64 bits


class Counters:
    """Names for loop counters that index expressions can mention."""

    def __init__(self) -> None:
        self.names: dict[Axis, str] = {}

    def __call__(self, name: str) -> Size:
        if name not in self.names.values():
            self.names[Axis(len(self.names))] = name
        return sizes.of(self.axis(name))

    def axis(self, name: str) -> Axis:
        return next(axis for axis, own in self.names.items() if own == name)


class Renderer:
    """Emits the statements of one loop body, each shared part once."""

    def __init__(self, source: Source, counters: Mapping[Axis, str]) -> None:
        self.source = source
        self.counters = counters
        self._names: dict[Expr | Quotient | str, str] = {}

    def value(self, part: Expr) -> str:
        """A name or literal for the value of a flattened expression."""
        if part not in self._names:
            text = self._text(part)
            bare = part.op == "const" or text.lstrip("-").isalnum()
            self._names[part] = text if bare else self.source.let("v", text)
        return self._names[part]

    def provide(self, part: Expr, name: str) -> None:
        """Says that a variable already holds the value of `part`."""
        self._names[part] = name

    def load(self, part: Expr) -> str:
        return f"load({part.detail}, {self.offset(part)})"

    def offset(self, part: Expr) -> str:
        symbolic, *from_data = part.args
        terms = [self.index(symbolic.detail)] if symbolic.detail != 0 or not from_data else []
        return " + ".join([*terms, *map(self.value, from_data)])

    def index(self, size: Size) -> str:
        """Whatever depends on no loop counter is worked out by the plan, and passed in."""
        factors: defaultdict[Monomial, Size] = defaultdict(int)
        for atoms, number in sizes.terms(size).items():
            moving = tuple(atom for atom in atoms if moves(atom))
            fixed = (sizes.of(atom) for atom in atoms if atom not in moving)
            factors[moving] += number * sizes.product(fixed)
        parts = []
        for moving, factor in sorted(
            factors.items(), key=lambda item: (not item[0], repr(item[0]))
        ):
            names = [self.atom(atom) for atom in moving]
            if not isinstance(factor, int):
                names.append(self.source.size(factor))
            parts.append((factor if isinstance(factor, int) else 1, " * ".join(names)))
        return sizes.signed_sum(parts)

    def atom(self, atom: Atom) -> str:
        if not isinstance(atom, Quotient):
            assert isinstance(atom, Axis)
            return self.counters[atom]
        if atom not in self._names:
            self._names[atom] = self.source.let("q", self.quotient(atom))
        return self._names[atom]

    def quotient(self, atom: Quotient) -> str:
        divide = "unsigned_divide" if sizes.is_nonnegative(atom.top) else "floor_divide"
        return f"{divide}({self.index(atom.top)}, {self.index(atom.bottom)})"

    def index_value(self, size: Size) -> str:
        """An index that is computed with, and not just loaded from."""
        return self.index(size)

    def _text(self, part: Expr) -> str:
        match part.op:
            case "const":
                return constant(part.detail, part.dtype)
            case "index":
                return self.index_value(part.detail)
            case "load":
                return self.load(part)
            case "cast":
                name = "boolean" if part.dtype.kind == "b" else part.dtype.name
                return f"{name}({self.value(part.args[0])})"
            case "view":
                return f"same_bits({self.value(part.args[0])}, {constant(0, part.dtype)})"
        return operation(part.op, part.dtype, [self.value(arg) for arg in part.args])


def moves(atom: Atom) -> bool:
    return any(isinstance(variable, Axis) for variable in sizes.variables(sizes.of(atom)))
