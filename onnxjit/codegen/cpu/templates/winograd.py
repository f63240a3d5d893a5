"""The transforms of Winograd's method, for one patch and a vector of channels at a time.

The transforms mix a patch's inputs, so each output rounds at the size of the largest of them. The
input transform therefore screens the patch, and `winograd_repair` looks into those that fail.
"""

from typing import Any

from onnxjit.codegen.cpu.simd import (
    add_lanes,
    advance,
    collect,
    first,
    float32,
    load,
    local,
    maximum,
    minimum,
    multiply_add,
    splat,
    spread,
    store,
)
from onnxjit.codegen.cpu.templates.records import Patch

SIDE = 6  # of a patch of inputs
OUT = 4  # and of its outputs
LANES = 16
ROOM = 36 * 16  # for the largest patch of the widest vectors
PROBES_ROOM = 4 * 16
MAX_CONTRAST = 1024  # as in `winograd_repair`
MIN_ENERGY = 1e-30  # where sums of squares start, since subnormal results are slow


def transform_input(inputs: Patch, planes: Any, pitch: int, gains: Any) -> int:
    """Spreads a patch over planes `pitch` apart, one for each of its points.

    Returns 1 if the patch may need repair.
    """
    image, height, width, channels, pixel, top, left = inputs
    # Every window holds one of four probes, which move to the image's edge if they lie past it. If
    # none of them is faint beside the whole patch, then no window is.
    lowest = minimum(maximum(height - 1 - top, 0), SIDE - 1)
    rightmost = minimum(maximum(width - 1 - left, 0), SIDE - 1)
    total = quiet = splat(float32(MIN_ENERGY), LANES)
    probes = local(PROBES_ROOM, image)
    store(probes, 0, float32(MIN_ENERGY), PROBES_ROOM)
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
        gain = load(gains, channel, LANES)
        for x in range(SIDE):
            column, out = advance(corner, x * across), advance(half, x * LANES)
            energy = spread(column, down, active, out, SIDE * LANES, SIDE, quiet)
            total = multiply_add(energy, gain, total)
        for n in range(4):
            y = minimum(maximum(SIDE // 2 - (n >> 1) * (OUT // 2), -top), lowest)
            x = minimum(maximum(SIDE // 2 - (n & 1) * (OUT // 2), -left), rightmost)
            probe = load(corner, y * down + x * across, active)
            energy = multiply_add(probe, probe, quiet)
            store(probes, n * LANES, multiply_add(energy, gain, load(probes, n * LANES, LANES)))
        for y in range(SIDE):
            row, out = advance(half, y * SIDE * LANES), advance(planes, y * SIDE * pitch + channel)
            spread(row, LANES, LANES, out, pitch, SIDE, quiet)
    faint, is_even = add_lanes(total) / MAX_CONTRAST, True
    for n in range(4):
        is_even &= add_lanes(load(probes, n * LANES, LANES)) > faint  # which NaN fails
    return 1 - is_even


def transform_output(columns: int, pitch: int, stride: int, planes: Any, patch: Any) -> int:
    """Collects one patch from its planes, with its pixels `stride` apart."""
    half = local(ROOM, patch)
    for column in range(0, columns, LANES):
        for x in range(SIDE):
            points = advance(planes, x * pitch + column)
            collect(points, SIDE * pitch, SIDE, advance(half, x * LANES), SIDE * LANES, OUT)
        for y in range(OUT):
            row = advance(half, y * SIDE * LANES)
            collect(row, LANES, SIDE, advance(patch, y * OUT * stride + column), stride, OUT)
    return 0
