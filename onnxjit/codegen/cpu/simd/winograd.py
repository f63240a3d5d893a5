"""One line of the transforms of Winograd's method, on vectors.

They evaluate and interpolate polynomials at `finite_points` and infinity. A side of 5 is different:
it is F(2x2, 3x3) at stride 2, with F(2, 2) on the even inputs and the odd ones as they are.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numba import types

from onnxjit.codegen.cpu.simd.memory import masked_load
from onnxjit.codegen.cpu.simd.module import target_of
from onnxjit.codegen.llvm.builtin import Typed, builtin
from onnxjit.codegen.llvm.registers import Pointer, Reg
from onnxjit.ir.types import FLOAT64, Array

NEAR, FAR = 0.625, 1.5  # which round less than the usual 1 and 2, as tells in a deep network
_PAIRS = {4: [1.0], 6: [NEAR, FAR], 7: [0.5, 1.0, 1.75], 8: [0.5, 1.0, 2.0]}  # by a patch's side


def finite_points(side: int) -> list[float]:
    """0 if the side is even, and then pairs of opposites."""
    return [0.0] * (1 - side % 2) + [sign * p for p in _PAIRS[side] for sign in (1, -1)]


def weight_transform(taps: int, side: int) -> Array:
    """Along one axis, from the taps to the points of a patch, in float64."""
    if side == 5:
        return np.array([[1, 0, 0], [0, 1, 0], [1, 0, 1], [0, 1, 0], [0, 0, 1]], FLOAT64)
    points = finite_points(side)
    factors = [1 / math.prod(p - q for q in points if q != p) for p in points]
    return np.vstack([np.vander(points, taps, increasing=True) * np.c_[factors], np.eye(taps)[-1]])


@builtin
def spread(
    source: Any, step: Any, lanes: Any, out: Any, out_step: Any, side: Any, energy: Any
) -> Typed:
    """Transforms `side` inputs into as many points. Returns `energy` plus the inputs' squares."""

    def emit(
        base: Pointer, apart: Reg, mask: Reg, target: Pointer, pitch: Reg, _: Reg, total: Reg
    ) -> Reg:
        places = (base + apart * n for n in range(side.literal_value))
        inputs = [masked_load(at, mask) if mask.lanes else at.load(total.lanes) for at in places]
        for n, point in enumerate(_points(inputs)):
            (target + pitch * n).store(point)
        for x in inputs:
            total = x.times_plus(x, total)
        return total

    return energy, emit


@builtin
def collect(source: Any, step: Any, side: Any, out: Any, out_step: Any, count: Any) -> Typed:
    """Transforms `side` points into `count` outputs."""

    def emit(base: Pointer, apart: Reg, _: Reg, target: Pointer, pitch: Reg, __: Reg) -> None:
        lanes = target_of(base.builder).lanes
        points = [(base + apart * n).load(lanes) for n in range(side.literal_value)]
        for n, output in enumerate(_outputs(points, count.literal_value)):
            (target + pitch * n).store(output)

    return types.void, emit


def _points(d: list[Reg]) -> list[Reg]:
    if len(d) == 4:
        return [d[2] - d[0], d[2] + d[1], d[2] - d[1], d[3] - d[1]]
    if len(d) == 5:
        return [d[0] - d[2], d[1], d[2], d[3], d[4] - d[2]]
    if len(d) > 6:
        return _many_points(d)
    near, far = -NEAR * NEAR, -FAR * FAR
    u, v = d[2].times_plus(far, d[4]), d[1].times_plus(far, d[3])
    p, q = d[2].times_plus(near, d[4]), d[1].times_plus(near, d[3])
    return [
        d[0].times_plus(near, d[2]).times_plus(far, p),
        v.times_plus(NEAR, u),
        v.times_plus(-NEAR, u),
        q.times_plus(FAR, p),
        q.times_plus(-FAR, p),
        q.times_plus(far, d[3].times_plus(near, d[5])),
    ]


def _many_points(d: list[Reg]) -> list[Reg]:
    """Each point weighs the inputs by the polynomial whose roots are the other points."""
    points = finite_points(len(d))

    def weighed(inputs: list[Reg], *without: float) -> Reg:
        return _dot(inputs, np.poly([q for q in points if q not in without])[::-1])

    found = [weighed(d, 0)] if 0 in points else []
    for p in _PAIRS[len(d)]:
        u, v = weighed(d[1:], p, -p), weighed(d, p, -p)
        found += v.times_plus(p, u), v.times_plus(-p, u)
    return [*found, weighed(d)]


def _many_outputs(m: list[Reg], count: int) -> list[Reg]:
    pairs, has_zero = _PAIRS[len(m)], len(m) % 2 == 0
    plus, minus = m[has_zero:-1:2], m[has_zero + 1 : -1 : 2]
    halves = [*map(operator.add, plus, minus)], [*map(operator.sub, plus, minus)]
    return [
        _dot(
            [*halves[n % 2], m[0], m[-1]],
            [*np.power(pairs, n), has_zero and n == 0, n == count - 1],
        )
        for n in range(count)
    ]


def _dot(values: list[Reg], factors: Iterable[float]) -> Reg:
    """One of the factors is 1."""
    terms = [(x, float(f)) for x, f in zip(values, factors, strict=False) if f]
    (total, _), *others = sorted(terms, key=lambda term: term[1] != 1)
    for x, factor in others:
        total = x.times_plus(factor, total)
    return total


def _outputs(m: list[Reg], count: int) -> list[Reg]:
    if len(m) > 6:
        return _many_outputs(m, count)
    u, v = m[1] + m[2], m[1] - m[2]
    if len(m) == 4:
        return [m[0] + u, v + m[3]]
    if len(m) == 5:
        return [m[0] + u, m[2] + m[3] + m[4]]
    p, q = m[3] + m[4], m[3] - m[4]
    if count == 2:
        return [m[0] + u + p, q.times_plus(FAR, v.times_plus(NEAR, m[5]))]
    return [
        m[0] + u + p,
        q.times_plus(FAR, v * NEAR),
        p.times_plus(FAR**2, u * NEAR**2),
        q.times_plus(FAR**3, v.times_plus(NEAR**3, m[5])),
    ]
