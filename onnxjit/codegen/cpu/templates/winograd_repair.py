"""Puts right the patches that Winograd's method would spoil. One routine serves every layer.

The energy of some pixels is the sum of their squares, each times its channel's gain. Winograd's
error in an output follows the energy of the whole patch, and that of direct convolution only the
energy of the output's window. Where the two are far apart, the patch is convolved directly.

A window of zeros is as far apart as can be, but is common in padded and sparse images. Its output
is simply cleared.
"""

from typing import Any

from onnxjit.codegen.cpu.simd import (
    add_lanes,
    advance,
    first,
    float64,
    invoke,
    load,
    local,
    maximum,
    multiply_add,
    splat,
    store,
)
from onnxjit.codegen.cpu.templates.records import Filter, Patch, Sums

LANES = 16
POINTS = 36  # of the largest patch
# A window is faint if the patch has this many times its energy. An even patch has four times.
MAX_CONTRAST = 1024
MAX_ENERGY = 1e30  # of a patch, well short of where a transform would overflow


def repair(inputs: Patch, taps: Filter, out: Sums, gains: Any, copy: Any, multiply: int) -> int:
    """Returns 0 if the patch needed nothing. `multiply` is the layer's microkernel."""
    image, height, width, channels, pixel, top, left = inputs
    weights, tall, wide, stride, outputs = taps
    sums, panel, side, lines, pixels = out
    span = (side - 1) * stride + (tall if tall > wide else wide)
    energies, total = local(POINTS, 0.0), 0.0
    for at in range(span * span):
        y, x = top + at // span, left + at % span
        count = channels * ((y >= 0) & (y < height) & (x >= 0) & (x < width))
        corner, energy = advance(image, (y * width + x) * pixel), splat(0.0, LANES)
        for channel in range(0, channels, LANES):
            value = load(corner, channel, first(maximum(count - channel, 0), LANES))
            store(copy, at * channels + channel, value)
            square = float64(value) * float64(value)  # which neither overflows nor vanishes
            energy = multiply_add(square, load(gains, channel, LANES), energy)
        energies[at] = add_lanes(energy)
        total += energies[at]

    # A few marks may lie in every window. Then it is most of the pixels that are faint.
    faint, majority = total / MAX_CONTRAST, 0
    for at in range(span * span):
        majority += (energies[at] > 0) * (1 - 2 * (energies[at] * tall * wide >= faint))
    is_wild, has_zeros = (majority > 0) | (not total < MAX_ENERGY), False
    for at in range(lines * pixels):
        y, x, window = at // pixels, at % pixels, 0.0
        for line in range(y * stride, y * stride + tall):
            for tap in range(wide):
                window += energies[line * span + x * stride + tap]
        is_wild |= (window > 0) & (window < faint)
        has_zeros |= window == 0
        for lane in range(0, panel * (window == 0), LANES):
            store(sums, (y * side + x) * panel + lane, 0, LANES)

    for y in range(lines * is_wild):
        extent = pixels, tall, wide * channels
        a = advance(copy, y * stride * span * channels), span * channels, stride * channels, 0
        product = advance(sums, y * side * panel), panel
        invoke(multiply, extent, a, (weights, outputs), product, (0, 0), (0, 0))
    return is_wild | has_zeros
