"""Looks numbers up by a perfect hash, so that tables of every size share one kernel.

A first hash deals the keys into buckets. Each bucket has a multiplier of its own, found by trial,
with which a second hash takes its keys to slots that no other key has.
"""

from __future__ import annotations

import numpy as np

from onnxjit.frontend.tensor import Tensor
from onnxjit.ir.expr import Expr, where
from onnxjit.ir.types import FLOAT64, INT64, Array

UINT64 = np.dtype(np.uint64)
MAX_ROUNDS = 100  # of trials, before the first hash is blamed for a crowded bucket
_NAN_BITS = -1  # which stand for every NaN


def look_up(x: Tensor, keys: Array, values: Array) -> Tensor:
    """The value of each element's last key. One more value is for an element that has none."""
    distinct, from_end = np.unique(_bits_of_array(keys.astype(x.dtype))[::-1], return_index=True)
    order = max(2 * len(distinct) - 1, 1).bit_length()
    first, seconds, slots = _perfect_hash(distinct.view(UINT64), order)
    # An empty slot gives the default, whatever its key.
    stored, places = np.zeros(1 << order, INT64), np.full((1 << order) + 1, len(keys))
    stored[slots], places[slots] = distinct, len(keys) - 1 - from_end
    # Even the scalars are operands, since a literal would be part of the kernel.
    tables = first, seconds, stored, values[places], np.uint64(64 - order), 1 << order
    mixer, multiplier, key, value, shift, absent = map(x.tracer.constant, tables)

    def find(element: Expr) -> Expr:
        bits = _bits(element)
        bucket = (bits.view(UINT64) * mixer[()] >> shift[()]).view(INT64)
        slot = (bits.view(UINT64) * multiplier[bucket] >> shift[()]).view(INT64)
        return value[where(key[slot].equals(bits), slot, absent[()])]

    return x.map(find)


def _bits(x: Expr) -> Expr:
    """Equal for equal numbers, as the two zeros are, and for all NaNs."""
    if x.dtype.kind != "f":
        return x.cast(INT64)
    return where(x.differs(x), _NAN_BITS, where(x.equals(0), 0, x.cast(FLOAT64).view(INT64)))


def _bits_of_array(x: Array) -> Array:
    if x.dtype.kind != "f":
        return x.astype(INT64)
    return np.select([np.isnan(x), x == 0], [_NAN_BITS, 0], x.astype(FLOAT64).view(INT64))


def _perfect_hash(keys: Array, order: int) -> tuple[Array, Array, Array]:
    """The first multiplier, one for each of `2**order` buckets, and each key's slot."""
    random = np.random.default_rng(0)

    def odd(*shape: int) -> Array:
        return random.integers(1 << 64, size=shape, dtype=UINT64) | np.uint64(1)

    def hashed(keys: Array, multiplier: Array) -> Array:
        return (keys * multiplier >> np.uint64(64 - order)).astype(INT64)

    while True:
        first, seconds, is_taken = odd(), odd(1 << order), np.zeros(1 << order, bool)
        bucket, waiting = hashed(keys, first), np.arange(len(keys))
        for _ in range(MAX_ROUNDS):
            own = bucket[waiting]
            seconds[own] = odd(len(own))
            tried = hashed(keys[waiting], seconds[own])
            _, slot, claims = np.unique(tried, return_inverse=True, return_counts=True)
            again = np.isin(own, own[is_taken[tried] | (claims[slot] > 1)])
            is_taken[tried[~again]], waiting = True, waiting[again]
            if not waiting.size:
                return first, seconds, hashed(keys, seconds[bucket])
