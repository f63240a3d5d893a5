"""Evaluates a scalar expression over a whole iteration space with NumPy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxjit.ir import sizes
from onnxjit.ir.expr import Expr, walk
from onnxjit.ir.scalars import SCALARS, convert
from onnxjit.ir.sizes import Atom, Axis, Bindings, Quotient, Shape, Size
from onnxjit.ir.types import Array


def interpret(body: Expr, space: Shape, bindings: Bindings, operands: Sequence[Array]) -> Array:
    """The value of `body` at every point of `space`, as a read-only array."""
    shape = [sizes.evaluate(size, bindings) for size in space]
    if 0 in shape:
        return np.empty(shape, body.dtype)
    grid = np.indices(shape, sparse=True)

    def atom_value(atom: Atom) -> Any:
        if isinstance(atom, Quotient):
            return np.floor_divide(size_value(atom.top), size_value(atom.bottom))
        if isinstance(atom, Axis):
            return grid[atom.number]
        return sizes.evaluate(sizes.of(atom), bindings)

    def size_value(size: Size) -> Any:
        return sum(
            factor * math.prod(map(atom_value, atoms))
            for atoms, factor in sizes.terms(size).items()
        )

    values: dict[Expr, Array] = {}
    with np.errstate(all="ignore"):
        for part in walk(body):
            args = [values[arg] for arg in part.args]
            match part.op:
                case "const":
                    value = part.detail
                case "index":
                    value = size_value(part.detail)
                case "load":
                    if any((arg < 0).any() for arg in args):  # which NumPy would count from the end
                        raise IndexError("a load has a negative index")
                    value = operands[part.detail][tuple(args)]
                case "cast":
                    value = convert(args[0], part.dtype)
                case "view":
                    value = args[0].view(part.dtype)
                case _:
                    value = SCALARS[part.op].numpy(*args)
            values[part] = np.asarray(value, part.dtype)
    return np.broadcast_to(values[body], shape)
