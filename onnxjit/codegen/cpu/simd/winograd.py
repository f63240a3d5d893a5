"""One line of the transforms of Winograd's F(4x4, 3x3), F(2x2, 5x5) and F(2x2, 3x3), on vectors.

They evaluate and interpolate polynomials at 0, infinity, and 1 and -1, or for a side of 6 at plus
and minus NEAR and FAR. These round less than the usual 1 and 2, which tells in a deep network.

A side of 5 is F(2x2, 3x3) at stride 2: F(2, 2) on the even inputs, and the odd ones as they are.
"""

from __future__ import annotations

from typing import Any

from numba import types

from onnxjit.codegen.cpu.simd.memory import masked_load
from onnxjit.codegen.cpu.simd.module import target_of
from onnxjit.codegen.llvm.builtin import Typed, builtin
from onnxjit.codegen.llvm.registers import Pointer, Reg

NEAR, FAR = 0.625, 1.5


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


def _outputs(m: list[Reg], count: int) -> list[Reg]:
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
