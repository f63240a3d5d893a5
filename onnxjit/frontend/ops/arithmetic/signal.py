"""Fourier transforms, as products with small matrices in float64, and the mel filter bank.

A complex tensor has a last axis of 2, and a real one of 1.
"""

from __future__ import annotations

import math

import numpy as np

from onnxjit.frontend.ops.arithmetic.linear import matmul
from onnxjit.frontend.ops.tensors.padding import pad_axis
from onnxjit.frontend.ops.tensors.shapes import flipped, strided
from onnxjit.frontend.protos import element_type
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor, extents, numbers
from onnxjit.ir import sizes
from onnxjit.ir.expr import Expr, apply, index, where
from onnxjit.ir.guard import at_least
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import FLOAT64, Array, Mismatch
from onnxjit.support import limits

LONGEST_DIRECT = 64  # a longer transform is split into two of about its square root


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
    given = x.shape[axis]
    n = _number(length) if length else x.env.number(2 * given - 2 if to_real else given)
    if n < 1 or x.env.number(x.shape[-1]) not in (1, 2):
        raise Mismatch(f"cannot take a transform of length {n} of shape {sizes.show(x.shape)}")
    limits.check_table(8 * n, "a transform's table")
    rows = signal.reshape(sizes.product(signal.shape[:-2]), given, x.env.number(x.shape[-1]))
    rows = pad_axis(rows, 1, 0, (n // 2 + 1 if to_real else n) - given)
    if inverse:
        y = _inverse(_mirrored(_complex(rows), n) if to_real else _complex(rows), n)
    else:
        y = _forward(rows, n)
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
    hop, samples = _number(step), x.shape[x.axis(-2)]
    n = _number(length) if length else x.env.number(window.size if window else samples)
    problem = f"frames of {n} every {hop} do not fit shape {sizes.show(x.shape)}"
    if x.rank != 3 or hop < 1:
        raise Mismatch(problem)
    x.env.require(at_least(samples, n), problem)
    shape = x.shape[0], (samples - n) // hop + 1, n, x.shape[2]
    frames = x.tracer.build(shape, lambda b, frame, k, part: x[b, frame * hop + k, part])
    if window is not None:
        window.require_shape((n,), "window")
        frames *= window.reshape(n, 1)
    return dft(frames, inverse=0, onesided=onesided)


def _number(x: Tensor) -> int:
    if x.size != 1:
        raise Mismatch(f"it needs one number, not shape {sizes.show(x.shape)}")
    return numbers(x)[0]


def _forward(x: Tensor, n: int) -> Tensor:
    """Of `[rows, n, parts]`."""
    rows, _, parts = x.shape
    if n <= LONGEST_DIRECT:
        turns = _turns(np.outer(range(n), range(n)), n)
        matrix = _pairs(np.stack([turns] if parts == 1 else [turns, 1j * turns], axis=1))
        matrix = matrix.reshape(-1, 2 * n)
        return matmul(x.reshape(rows, n * parts), x.tracer.constant(matrix)).reshape(rows, n, 2)
    a = max(k for k in range(1, math.isqrt(n) + 1) if n % k == 0)
    if a == 1:
        return _by_convolution(_complex(x), n)
    b = n // a  # Cooley and Tukey's split
    columns = x.reshape(rows, a, b, parts).transpose(0, 2, 1, 3).reshape(rows * b, a, parts)
    y = _forward(columns, a).reshape(rows, b, a, 2).transpose(0, 2, 1, 3)
    y = _times(y, _turns(np.outer(range(a), range(b)), n))
    y = _forward(y.reshape(rows * a, b, 2), b).reshape(rows, a, b, 2)
    return y.transpose(0, 2, 1, 3).reshape(rows, n, 2)


def _inverse(x: Tensor, n: int) -> Tensor:
    return flipped(_forward(flipped(x, 2), n), 2) / n


def _by_convolution(x: Tensor, n: int) -> Tensor:
    """Bluestein's method, for a prime length."""
    chirp, padded = _turns(np.arange(n) ** 2, 2 * n), 1 << (2 * n - 2).bit_length()
    kernel = np.concatenate([chirp, np.zeros(padded - 2 * n + 1), chirp[:0:-1]]).conj()
    spectrum = _forward(pad_axis(_times(x, chirp), 1, 0, padded - n), padded)
    y = _inverse(_times(spectrum, np.fft.fft(kernel)), padded)
    return _times(strided(y, {1: (0, 1, n)}), chirp)


def _turns(steps: Array, n: int) -> Array:
    """exp(-2 pi i steps / n), exact at the quarter turns."""
    return np.exp(-2j * np.pi * (steps % n) / n).round(15)


def _pairs(values: Array) -> Array:
    return np.stack([values.real, values.imag], axis=-1)


def _complex(x: Tensor) -> Tensor:
    return pad_axis(x, 2, 0, 2 - x.shape[2])


def _times(x: Tensor, factors: Array) -> Tensor:
    real, imaginary = (strided(x, {x.rank - 1: (part, 1, 1)}) for part in (0, 1))
    return real * _pairs(factors) + imaginary * _pairs(1j * factors)


def _mirrored(half: Tensor, n: int) -> Tensor:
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
