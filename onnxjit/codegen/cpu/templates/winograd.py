"""The transforms of Winograd's F(4x4, 3x3), F(2x2, 5x5) and F(2x2, 3x3), a vector at a time.

They evaluate and interpolate polynomials at 0, infinity, and 1 and -1, or for a side of 6 at plus
and minus NEAR and FAR. These round less than the usual 1 and 2, which tells in a deep network.

A side of 5 is F(2x2, 3x3) at stride 2: F(2, 2) on the even inputs, and the odd ones as they are.
"""

from typing import Any

from numba import njit

from onnxjit.codegen.cpu.simd import advance, first, load, local, multiply_add, store

SIDE = 6  # of a patch of inputs
OUT = 4  # and of its outputs
LANES = 16
NEAR, FAR = 0.625, 1.5
ROOM = 36 * 16  # for the largest patch of the widest vectors


@njit(inline="always")
def spread(d: Any, out: Any, step: int) -> None:
    if SIDE == 4:
        store(out, 0, d[2] - d[0])
        store(out, step, d[2] + d[1])
        store(out, 2 * step, d[2] - d[1])
        store(out, 3 * step, d[3] - d[1])
    elif SIDE == 5:
        store(out, 0, d[0] - d[2])
        store(out, step, d[1])
        store(out, 2 * step, d[2])
        store(out, 3 * step, d[3])
        store(out, 4 * step, d[4] - d[2])
    else:
        near, far = -NEAR * NEAR, -FAR * FAR
        u, v = multiply_add(d[2], far, d[4]), multiply_add(d[1], far, d[3])
        p, q = multiply_add(d[2], near, d[4]), multiply_add(d[1], near, d[3])
        store(out, 0, multiply_add(multiply_add(d[0], near, d[2]), far, p))
        store(out, step, multiply_add(v, NEAR, u))
        store(out, 2 * step, multiply_add(v, -NEAR, u))
        store(out, 3 * step, multiply_add(q, FAR, p))
        store(out, 4 * step, multiply_add(q, -FAR, p))
        store(out, 5 * step, multiply_add(q, far, multiply_add(d[3], near, d[5])))


@njit(inline="always")
def collect(m: Any, out: Any, step: int) -> None:
    u, v = m[1] + m[2], m[1] - m[2]
    if SIDE == 4:
        store(out, 0, m[0] + u)
        store(out, step, v + m[3])
        return
    if SIDE == 5:
        store(out, 0, m[0] + u)
        store(out, step, m[2] + m[3] + m[4])
        return
    p, q = m[3] + m[4], m[3] - m[4]
    store(out, 0, m[0] + u + p)
    if OUT == 2:
        store(out, step, multiply_add(q, FAR, multiply_add(v, NEAR, m[5])))
    else:
        store(out, step, multiply_add(q, FAR, v * NEAR))
        store(out, 2 * step, multiply_add(p, FAR * FAR, u * (NEAR * NEAR)))
        last = multiply_add(v, NEAR * NEAR * NEAR, m[5])
        store(out, 3 * step, multiply_add(q, FAR * FAR * FAR, last))


@njit(inline="always")
def six(source: Any, step: int, lanes: Any) -> Any:
    """For a shorter side, the loads that are not used vanish."""
    return (
        load(source, 0, lanes),
        load(source, step, lanes),
        load(source, 2 * step, lanes),
        load(source, 3 * step, lanes),
        load(source, 4 * step, lanes),
        load(source, 5 * step, lanes),
    )


def transform_input(
    top: int,
    left: int,
    channels: int,
    image: Any,
    height: int,
    width: int,
    pixel: int,
    planes: Any,
    pitch: int,
) -> int:
    """Spreads the patch at (`top`, `left`) over planes `pitch` apart, one for each of its points.

    Neighbours in the image are `pixel` apart.
    """
    patch, half = local(ROOM, image), local(ROOM, image)
    inside = top >= 0 and left >= 0 and top + SIDE <= height and left + SIDE <= width
    for channel in range(0, channels, LANES):
        active = first(channels - channel, LANES)
        corner = advance(image, (top * width + left) * pixel + channel)
        across, down = pixel, width * pixel
        if not inside:
            for y in range(SIDE):
                for x in range(SIDE):
                    seen = 0 <= top + y < height and 0 <= left + x < width
                    lanes = first(channels - channel if seen else 0, LANES)
                    store(patch, (y * SIDE + x) * LANES, load(corner, y * down + x * across, lanes))
            corner, across, down = patch, LANES, SIDE * LANES
        for x in range(SIDE):
            spread(
                six(advance(corner, x * across), down, active),
                advance(half, x * LANES),
                SIDE * LANES,
            )
        for y in range(SIDE):
            row = six(advance(half, y * SIDE * LANES), LANES, LANES)
            spread(row, advance(planes, y * SIDE * pitch + channel), pitch)
    return 0


def transform_output(columns: int, pitch: int, stride: int, planes: Any, patch: Any) -> int:
    """Collects one patch from its planes, with its pixels `stride` apart."""
    half = local(ROOM, patch)
    for column in range(0, columns, LANES):
        for x in range(SIDE):
            points = six(advance(planes, x * pitch + column), SIDE * pitch, LANES)
            collect(points, advance(half, x * LANES), SIDE * LANES)
        for y in range(OUT):
            row = six(advance(half, y * SIDE * LANES), LANES, LANES)
            collect(row, advance(patch, y * OUT * stride + column), stride)
    return 0
