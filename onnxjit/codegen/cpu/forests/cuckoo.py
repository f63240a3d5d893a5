"""Builds hash tables in which a key lies in one of two slots, so that a search never branches."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from onnxjit.errors import ModelError
from onnxjit.ir.types import INT64, Array

GOLDEN = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio. Its powers are odd, and spread keys well
MAX_ATTEMPTS = 24  # at filling a table, each with another multiplier


class Cuckoo(NamedTuple):
    """A key's slot is the top bits of its product with the multiplier, or else the next bits."""

    multiplier: int
    bits: int
    places: Array  # of each slot's key among the keys, or -1
    products: Array  # of each slot's key


def cuckoo(keys: Array) -> Cuckoo:
    """The keys are distinct uint64."""
    bits = max((9 * len(keys) // 4).bit_length(), 1)  # a table cannot be more than half full
    for attempt in range(MAX_ATTEMPTS):
        multiplier = pow(GOLDEN, attempt + 1, 2**64)
        products = keys * multiplier
        choices = np.stack([products, products << bits]) >> 64 - bits
        if (places := _settled(choices.astype(INT64), bits)) is not None:
            return Cuckoo(multiplier, bits, places, np.pad(products, (0, 1))[places])
    raise ModelError("The keys of its counters cannot be spread over a hash table.")


def _settled(choices: Array, bits: int) -> Array | None:
    """Each slot's key, if that is soon found. All keys that lack a slot evict others at once."""
    held, waiting = np.full(1 << bits, -1), np.arange(choices.shape[1])
    side = np.zeros_like(waiting)
    for _ in range(16 * bits):
        if not waiting.size:
            return held
        wanted = choices[side[waiting], waiting]
        evicted, held[wanted] = held[wanted], waiting
        waiting = np.where(held[wanted] == waiting, evicted, waiting)
        waiting = waiting[waiting >= 0]
        side[waiting] ^= 1
    return None
