"""Symbolic integers: polynomials over symbols, loop axes, floor quotients and positive parts.

One algebra serves both tensor sizes and loop indices. The form is canonical, so equal expressions
compare equal, and a remainder is written `a - b * (a // b)`, so it cancels against its quotient.
An expression with no atoms left is a plain `int`.
"""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias


class Symbol(NamedTuple):
    """An integer that only the call knows."""

    name: str
    serial: int = 0  # tells apart the symbols that the compiler invents
    signed: bool = False  # a tensor's element may be negative; a size may not

    def __str__(self) -> str:
        return f"{self.name}{self.serial or ''}"


class Axis(NamedTuple):
    """The counter of a loop, from zero."""

    number: int

    def __str__(self) -> str:
        return f"i{self.number}"


class Quotient(NamedTuple):
    """A division that rounds down."""

    top: Size
    bottom: Size

    def __str__(self) -> str:
        top, bottom = (f"({size})" if " " in str(size) else size for size in self)
        return f"({top} // {bottom})"


class Positive(NamedTuple):
    """`max(size, 0)`. It holds no loop axis, so indices stay linear."""

    size: Size

    def __str__(self) -> str:
        return f"max({self.size}, 0)"


Variable: TypeAlias = Symbol | Axis
Atom: TypeAlias = Variable | Quotient | Positive
Monomial: TypeAlias = tuple[Atom, ...]
Bindings: TypeAlias = dict[Symbol, int]


class Poly:
    """A sum of products of atoms, with integer coefficients."""

    __slots__ = ("_hash", "terms")

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = terms
        self._hash = hash(frozenset(terms.items()))

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[type[Poly], tuple[Mapping[Monomial, int]]]:
        return Poly, (self.terms,)  # the hash holds in this process only

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Poly) and self.terms == other.terms

    def __add__(self, other: Size) -> Size:
        if not isinstance(other, int | Poly):
            return NotImplemented
        if other == 0:
            return self
        return from_terms([*self.terms.items(), *terms(other).items()])

    def __mul__(self, other: Size) -> Size:
        if not isinstance(other, int | Poly):
            return NotImplemented
        if other in (0, 1):
            return self if other else 0
        return from_terms(
            (tuple(sorted(left + right, key=repr)), a * b)
            for left, a in self.terms.items()
            for right, b in terms(other).items()
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return floor_divide(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return floor_divide(other, self)

    def __mod__(self, other: Size) -> Size:
        return self - other * (self // other)

    def __rmod__(self, other: Size) -> Size:
        return other - self * (other // self)

    def __repr__(self) -> str:
        return f"Poly({sorted(self.terms.items(), key=repr)})"

    def __str__(self) -> str:
        return signed_sum(
            (factor, " * ".join(map(str, atoms)))
            for atoms, factor in sorted(self.terms.items(), key=lambda t: (not t[0], repr(t[0])))
        )


Size: TypeAlias = int | Poly
Shape: TypeAlias = tuple[Size, ...]


def signed_sum(parts: Iterable[tuple[int, str]]) -> str:
    """Writes (coefficient, factors) pairs as `2 * a - b + 1`."""
    text = ""
    for factor, atoms in parts:
        magnitude = [] if abs(factor) == 1 and atoms else [str(abs(factor))]
        sign = (" - " if factor < 0 else " + ") if text else "-" * (factor < 0)
        text += sign + " * ".join(magnitude + [atoms] * bool(atoms))
    return text or "0"


def of(atom: Atom) -> Poly:
    return Poly({(atom,): 1})


def axes(count: int, first: int = 0) -> tuple[Poly, ...]:
    return tuple(of(Axis(first + number)) for number in range(count))


def terms(size: Size) -> Mapping[Monomial, int]:
    if isinstance(size, Poly):
        return size.terms
    return {(): size} if size else {}


def from_terms(pairs: Iterable[tuple[Monomial, int]]) -> Size:
    total: dict[Monomial, int] = {}
    for atoms, factor in pairs:
        total[atoms] = total.get(atoms, 0) + factor
    total = {atoms: factor for atoms, factor in total.items() if factor}
    return Poly(total) if any(total) else total.get((), 0)


def as_atom(size: Size) -> Atom | None:
    """The atom that `size` consists of, if it is nothing more."""
    match list(terms(size).items()):
        case [((atom,), 1)]:
            return atom
    return None


def product(sizes: Iterable[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        total = total * size
    return total


def positive(size: Size) -> Size:
    if is_nonnegative(size):
        return size
    return 0 if is_nonnegative(-size) else of(Positive(size))


def ceil_divide(top: Size, bottom: Size) -> Size:
    return floor_divide(top + bottom - 1, bottom)


def floor_divide(top: Size, bottom: Size) -> Size:
    """Moves out of the quotient whatever divides exactly. Dividing by zero gives zero."""
    if bottom == 0:
        return 0
    if isinstance(bottom, int):
        return top // bottom if isinstance(top, int) else _divide_by_number(top, bottom)
    (lead, scale), *others = bottom.terms.items()
    whole = from_terms(
        (tuple((Counter(atoms) - Counter(lead)).elements()), factor // scale)
        for atoms, factor in terms(top).items()
        if factor % scale == 0 and Counter(lead) <= Counter(atoms)
    )
    rest = top - whole * bottom
    if rest == 0:
        return whole
    return of(Quotient(top, bottom)) if others else whole + of(Quotient(rest, bottom))


def _divide_by_number(top: Poly, bottom: int) -> Size:
    if bottom < 0:
        return -top // -bottom
    whole = from_terms(
        (atoms, factor // bottom)
        for atoms, factor in top.terms.items()
        if factor % bottom == 0 or not atoms
    )
    rest = top - whole * bottom
    if isinstance(rest, int):
        return whole
    offset = rest.terms.get((), 0)
    inner = as_atom(rest - offset)
    if isinstance(inner, Quotient) and isinstance(inner.bottom, int):
        return whole + (inner.top + offset * inner.bottom) // (inner.bottom * bottom)
    common = math.gcd(bottom, *(factor for atoms, factor in rest.terms.items() if atoms))
    reduced = from_terms((atoms, factor // common) for atoms, factor in rest.terms.items())
    return whole + of(Quotient(reduced, bottom // common))


def variables(size: Size) -> set[Variable]:
    found: set[Variable] = set()
    for atoms in terms(size):
        for atom in atoms:
            found |= {atom} if isinstance(atom, Variable) else set().union(*map(variables, atom))
    return found


def substitute(size: Size, values: Mapping[Variable, Size] | Mapping[Symbol, Size]) -> Size:
    """Replaces the given variables all at once, and leaves the others."""
    if isinstance(size, int):
        return size

    def replace(atom: Atom) -> Size:
        if isinstance(atom, Quotient):
            return floor_divide(substitute(atom.top, values), substitute(atom.bottom, values))
        if isinstance(atom, Positive):
            return positive(substitute(atom.size, values))
        return values[atom] if atom in values else of(atom)  # type: ignore[index]

    if (lone := as_atom(size)) is not None:
        return replace(lone)
    return from_terms(
        (new, factor * own)
        for atoms, factor in size.terms.items()
        for new, own in terms(product(map(replace, atoms))).items()
    )


def evaluate(size: Size, bindings: Bindings) -> int:
    """`substitute` for when every variable is bound. Each new plan does this for all its sizes."""
    if isinstance(size, int):
        return size
    total = 0
    for atoms, factor in size.terms.items():
        for atom in atoms:
            if type(atom) is Quotient:
                bottom = evaluate(atom.bottom, bindings)
                factor *= bottom and evaluate(atom.top, bindings) // bottom
            elif type(atom) is Positive:
                factor *= max(evaluate(atom.size, bindings), 0)
            else:
                factor *= bindings[atom]  # type: ignore[index]
        total += factor
    return total


@functools.lru_cache(1 << 12)
def stride(index: Size, variable: Variable) -> Size | None:
    """How far `index` moves when `variable` grows by one, if that is the same everywhere."""
    if variable not in variables(index):
        return 0
    step = substitute(index, {variable: of(variable) + 1}) - index
    return None if variable in variables(step) else step


def is_nonnegative(size: Size) -> bool:
    """True only where the form alone proves it."""

    def proven(atom: Atom) -> bool:
        if isinstance(atom, Quotient):
            return is_nonnegative(atom.top) and is_nonnegative(atom.bottom)
        return not (isinstance(atom, Symbol) and atom.signed)

    return all(factor > 0 and all(map(proven, atoms)) for atoms, factor in terms(size).items())


def row_major_strides(shape: Shape) -> Shape:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


def unravel(position: Size, shape: Shape) -> Shape:
    """The row-major indices of a flat position."""
    passed = [floor_divide(position, step) for step in row_major_strides(shape)]
    return tuple(
        count - passed[axis - 1] * shape[axis] if axis else count
        for axis, count in enumerate(passed)
    )


def show(shape: Iterable[object]) -> str:
    return f"[{', '.join(map(str, shape))}]"
