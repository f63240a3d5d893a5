"""The routines of Winograd's method along one axis. `winograd_repair` explains energies."""

from typing import Any

from onnxjit.codegen.cpu.simd import (
    add_lanes,
    advance,
    first,
    float32,
    load,
    local,
    minimum,
    multiply_add,
    prefetch,
    splat,
    spread,
    store,
)
from onnxjit.codegen.cpu.templates.records import Line

RUN = 4  # outputs of a patch
AHEAD = 64  # pixels, at which distance inputs are fetched
SIDE = 8  # inputs of a patch
LANES = 16
ROOM = 8 * 16  # for the longest patch of the widest vectors
MIN_ENERGY = 1e-30  # where sums of squares start, since subnormal results are slow


def transform(line: Line, planes: Any, pitch: int, gains: Any, energies: Any) -> int:
    """Spreads a patch over planes `pitch` apart.

    It stores the patch's energy, and the lesser of its second and fourth pixels'. Every window of
    the four outputs that start here holds one of those.
    """
    start, length, channels, pixel, begin, step = line
    total = second = fourth = quiet = splat(float32(MIN_ENERGY), LANES)
    patch, inside = local(ROOM, start), begin >= 0 and begin + (SIDE - 1) * step < length
    for channel in range(0, channels, LANES):
        active = first(channels - channel, LANES)
        inputs, apart = advance(start, begin * pixel + channel), step * pixel
        if not inside:
            for n in range(SIDE):
                lanes = first(channels - channel if 0 <= begin + n * step < length else 0, LANES)
                store(patch, n * LANES, load(inputs, n * apart, lanes))
            inputs, apart = patch, LANES
        for n in range(RUN):
            prefetch(start, (begin + AHEAD + n * step) * pixel + channel)
        gain, out = load(gains, channel, LANES), advance(planes, channel)
        total = multiply_add(spread(inputs, apart, active, out, pitch, SIDE, quiet), gain, total)
        x, y = load(inputs, apart, active), load(inputs, 3 * apart, active)
        second = multiply_add(multiply_add(x, x, quiet), gain, second)
        fourth = multiply_add(multiply_add(y, y, quiet), gain, fourth)
    energies[0], energies[1] = add_lanes(total), minimum(add_lanes(second), add_lanes(fourth))
    return 0


def gather(line: Line, count: int, copy: Any) -> int:
    """Lays `count` pixels end to end, with zeros for those in the padding."""
    start, length, channels, pixel, begin, step = line
    for n in range(count):
        at = begin + n * step
        for channel in range(0, channels, LANES):
            lanes = first(channels - channel if 0 <= at < length else 0, LANES)
            store(copy, n * channels + channel, load(start, at * pixel + channel, lanes))
    return 0
