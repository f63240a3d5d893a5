"""Fourier transforms, as products with small matrices in float64, and the mel filter bank.

A complex tensor has a last axis of 2, and a real one of 1.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

from onnxjit.frontend.ops.arithmetic.linear import matmul
from onnxjit.frontend.ops.tensors.padding import pad_axis
from onnxjit.frontend.ops.tensors.shapes import flipped, strided
from onnxjit.frontend.protos import element_type
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor, Tracer, extents, numbers
from onnxjit.ir import sizes
from onnxjit.ir.expr import Expr, apply, index, where
from onnxjit.ir.guard import at_least, equal
from onnxjit.ir.interpret import interpret
from onnxjit.ir.sizes import Shape, Size
from onnxjit.ir.types import FLOAT64, INT64, Mismatch
from onnxjit.support import limits

LONGEST_DIRECT = 64  # a longer transform is split into its factors


@operator("DFT", since=17)
def dft(
    x: Tensor,
    length: Tensor | None = None,
    axis: Tensor | int | None = None,
    *,
    inverse: int,
    onesided: int,
) -> Tensor:
    axis = x.axis(numbers(axis)[0] if isinstance(axis, Tensor) else -2 if axis is None else axis)
    if axis == x.rank - 1:
        raise Mismatch("its last axis holds the parts of a number, and cannot be transformed")
    signal, to_real = x.moved(axis, -2).cast(FLOAT64), inverse and onesided
    given, parts = x.shape[axis], x.env.number(x.shape[-1])
    n = _size(length) if length else 2 * given - 2 if to_real else given
    problem = f"cannot take a transform of length {n} of shape {sizes.show(x.shape)}"
    x.env.require(at_least(n, 1), problem)
    if parts not in (1, 2):
        raise Mismatch(problem)
    if isinstance(n, int):
        limits.check_table(8 * n, "a transform's table")
    rows = signal.reshape(sizes.product(signal.shape[:-2]), given, parts)
    rows = pad_axis(rows, 1, 0, (n // 2 + 1 if to_real else n) - given)
    if inverse:
        y = _inverse(_mirrored(_complex(rows), n) if to_real else _complex(rows), _forward)
    else:
        y = _forward(rows)
    if onesided:
        y = strided(y, {2: (0, 1, 1)} if inverse else {1: (0, 1, n // 2 + 1)})
    return y.reshape(*signal.shape[:-2], *y.shape[1:]).moved(-2, axis).cast(x.dtype)


@operator("STFT", since=17)
def stft(
    x: Tensor,
    step: Tensor,
    window: Tensor | None = None,
    length: Tensor | None = None,
    *,
    onesided: int,
) -> Tensor:
    x = x.reshape(*x.shape, 1) if x.rank == 2 else x
    hop, samples = _size(step), x.shape[x.axis(-2)]
    n = _size(length) if length else window.size if window else samples
    problem = f"frames of {n} every {hop} do not fit shape {sizes.show(x.shape)}"
    if x.rank != 3:
        raise Mismatch(problem)
    x.env.require(at_least(hop, 1), problem)
    x.env.require(at_least(n, 1), problem)
    x.env.require(at_least(samples, n), problem)
    shape = x.shape[0], (samples - n) // hop + 1, n, x.shape[2]
    frames = x.tracer.build(shape, lambda b, frame, k, part: x[b, frame * hop + k, part])
    if window is not None:
        window.require_shape((n,), "window")
        frames *= window.reshape(n, 1)
    return dft(frames, inverse=0, onesided=onesided)


def _size(x: Tensor) -> Size:
    x.env.require(equal(x.size, 1), f"it needs one number, not shape {sizes.show(x.shape)}")
    return extents(x)[0]


def _forward(x: Tensor) -> Tensor:
    """Of `[rows, n, parts]`."""
    n = x.shape[1]
    if isinstance(n, int):
        if max(factors := _factors(n)) > LONGEST_DIRECT:
            return _by_convolution(x, _factors(1 << (2 * n - 2).bit_length()))
        return _by_factors(x, factors)
    # Factors that only the call knows still make three products, so one kernel serves any length.
    root = x.tracer.integers(2 * n).cast(FLOAT64).map(lambda v: apply("pow", v, 1 / 3))
    return _by_convolution(x, [root.cast(INT64).measured("side") + 1] * 3)


def _factors(n: int) -> list[int]:
    """Each is prime, or short enough for one product."""
    a = max(k for k in range(1, math.isqrt(n) + 1) if n % k == 0)
    return [n] if n <= LONGEST_DIRECT or a == 1 else _factors(a) + _factors(n // a)


def _by_factors(x: Tensor, factors: Sequence[Size]) -> Tensor:
    """Cooley and Tukey's method."""
    (rows, n, parts), tracer, (a, *others) = x.shape, x.tracer, factors
    if not others:
        # An imaginary part is a quarter turn further on.
        matrix = _turns(tracer, (n, parts, n), lambda j, part, k: 4 * j * k - part * n, 4 * n)
        y = matmul(x.reshape(rows, n * parts), matrix.reshape(n * parts, 2 * n))
        return y.reshape(rows, n, 2)
    b = sizes.product(others)
    columns = x.reshape(rows, a, b, parts).transpose(0, 2, 1, 3).reshape(rows * b, a, parts)
    y = _by_factors(columns, [a]).reshape(rows, b, a, 2).transpose(0, 2, 1, 3)
    y = _times(y, _turns(tracer, (a, b), lambda j, k: j * k, n))
    y = _by_factors(y.reshape(rows * a, b, 2), others).reshape(rows, a, b, 2)
    return y.transpose(0, 2, 1, 3).reshape(rows, n, 2)


def _inverse(x: Tensor, forward: Callable[[Tensor], Tensor]) -> Tensor:
    return flipped(forward(flipped(x, 2)), 2) / x.shape[1]


def _by_convolution(x: Tensor, factors: Sequence[Size]) -> Tensor:
    """Bluestein's method, through transforms of at least `2 * n - 1`, which `factors` make up."""
    tracer, n, length = x.tracer, x.shape[1], sizes.product(factors)
    chirp = _turns(tracer, (n,), lambda k: k * k, 2 * n)
    forward = functools.partial(_by_factors, factors=factors)

    def kernel(_: Size, k: Size, part: Size) -> Expr:
        distance = apply("min", index(k), length - k)
        value = chirp[apply("min", distance, n - 1), part] * (1 - 2 * part)
        return where(distance < n, value, 0)

    turned = _times(_complex(x), chirp)

    def padded(row: Size, k: Size, part: Size) -> Expr:
        return where(index(k) < n, turned[row, apply("min", index(k), n - 1), part], 0)

    response = forward(tracer.build((1, length, 2), kernel)).reshape(length, 2)
    spectrum = forward(tracer.build((x.shape[0], length, 2), padded))
    y = _inverse(_times(spectrum, response), forward)
    return _times(strided(y, {1: (0, 1, n)}), chirp)


def _turns(tracer: Tracer, shape: Shape, steps: Callable[..., Size], n: Size) -> Tensor:
    """exp(-2 pi i steps / n). A fixed table is made now.

    Quarter turns keep their rounding error. Exporters write a phase as `atan(imaginary / real)`,
    which an exact cancellation in a constant frame would make NaN.
    """

    def element(*at: Size) -> Expr:
        angle = apply("remainder", index(steps(*at[:-1])), n).cast(FLOAT64) / n * (-2 * math.pi)
        return where(index(at[-1]) > 0, apply("sin", angle), apply("cos", angle))

    body, shape = element(*sizes.axes(len(shape) + 1)), (*shape, 2)
    if all(isinstance(size, int) for size in (*shape, n)):
        return tracer.constant(interpret(body, shape, {}, ()))
    return tracer.build(shape, element)


def _complex(x: Tensor) -> Tensor:
    return pad_axis(x, 2, 0, 2 - x.shape[2])


def _times(x: Tensor, factors: Tensor) -> Tensor:
    """`factors` has the last axes of `x`."""

    def element(*at: Size) -> Expr:
        (*place, part), shared = at, at[-factors.rank : -1]
        crossed = factors[*shared, 1 - part] * (2 * part - 1)
        return x[*place, 0] * factors[*shared, part] + x[*place, 1] * crossed

    return x.tracer.build(x.shape, element)


def _mirrored(half: Tensor, n: Size) -> Tensor:
    """The whole spectrum of a real signal."""

    def element(row: Size, k: Size, part: Size) -> Expr:
        value = half[row, apply("min", index(k), n - k), part]
        return where((index(2 * k) > n) & (index(part) > 0), -value, value)

    return half.tracer.build((half.shape[0], n, 2), element)


@operator("MelWeightMatrix", since=17)
def mel_weights(
    bands: Tensor, length: Tensor, rate: Tensor, low: Tensor, high: Tensor, *, output_datatype: int
) -> Tensor:
    if not bands.size == length.size == 1:
        raise Mismatch("its sizes must be scalars")
    tracer, ((count,), (n,)) = bands.tracer, map(extents, (bands, length))
    for size in count, n:
        tracer.env.require(at_least(size, 0), f"it has a size of {size}")
    first, last = ((x.scalar("edge").cast(FLOAT64) / 700).apply("log1p")[()] for x in (low, high))
    per_hertz = (n + 1) / rate.scalar("sample_rate").cast(FLOAT64)[()]

    def corner(k: Size) -> Expr:
        hertz = apply("expm1", first + (last - first) / (count + 2) * k) * 700
        return apply("floor", hertz * per_hertz)

    corners = tracer.build([count + 2], corner)

    def weight(frequency: Size, band: Size) -> Expr:
        at, (left, peak, right) = (
            index(frequency).cast(FLOAT64),
            (corners[band + k] for k in range(3)),
        )
        slope = where(at < peak, (at - left) / (peak - left), (right - at) / (right - peak))
        return where(at.equals(peak), 1, apply("max", slope, 0))

    return tracer.build((n // 2 + 1, count), weight).cast(element_type(output_datatype))
