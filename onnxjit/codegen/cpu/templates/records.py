"""The records that routines take.

A kernel's writer fills one with text and sizes, a routine's signature fills it with types, and the
routine gets its values. In generated source a record is a plain tuple.
"""

from __future__ import annotations

from typing import Any, NamedTuple


class Extent(NamedTuple):
    """The size of a block's product. Its sum runs over `taps` runs of `depth` adjacent terms."""

    rows: Any = None
    taps: Any = None
    depth: Any = None


class Rows(NamedTuple):
    """A product's left operand: numbers, or an indirection buffer of each row's address."""

    start: Any
    tap_pitch: Any = None
    stride: Any = None
    offset: Any = None  # of the first term within a row


class Matrix(NamedTuple):
    """Rows that lie `stride` elements apart."""

    start: Any
    stride: Any = None


class Operands(NamedTuple):
    """What a microkernel takes, to compute `product = a @ b`."""

    extent: Extent
    a: Rows
    b: Matrix
    product: Matrix
    # Rows that the epilogue will write and read, to fetch meanwhile. A stride of 0 is none.
    result: Matrix = Matrix(0, 0)
    other: Matrix = Matrix(0, 0)


class Patch(NamedTuple):
    """The inputs of one Winograd patch, from (`top`, `left`) of an image on."""

    image: Any
    height: Any = None
    width: Any = None
    channels: Any = None
    pixel: Any = None  # elements from one pixel to the next
    top: Any = None
    left: Any = None


class Filter(NamedTuple):
    """A convolution's weights as the model has them, and its window."""

    weights: Any
    tall: Any = None
    wide: Any = None
    stride: Any = None
    outputs: Any = None


class Sums(NamedTuple):
    """A `panel` of channels for `side` by `side` outputs, of which `lines` by `pixels` exist."""

    start: Any
    panel: Any = None
    side: Any = None
    lines: Any = None
    pixels: Any = None


class Line(NamedTuple):
    """The inputs of one run of Winograd's method along a line: every `step`th from `first` on."""

    start: Any
    length: Any = None
    channels: Any = None
    pixel: Any = None  # elements from one pixel to the next
    first: Any = None
    step: Any = None
