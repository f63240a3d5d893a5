"""Makes a text that CatBoost cannot tell from a category, given only the category's hash.

For a fixed second half, the CityHash of 16 bytes is a one-to-one function of the first, and each
of its steps can be undone. CatBoost drops the hash's high half, so that is varied until the first
half comes out as ASCII, which one try in 256 does.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from onnxjit.ir.types import Array

TRIES = 2048

_SECOND_HALF = b" (alias)"
_INVERSE = pow(0x9DDFEA08EB382D69, -1, 2**64)  # of CityHash's multiplier


def aliases(hashes: Sequence[int]) -> list[str]:
    """One for nearly every hash."""
    second = int.from_bytes(_SECOND_HALF, "little")
    seed = ((second + 16) >> 16 | (second + 16) << 48) % 2**64
    low = np.array(hashes, np.int32).view(np.uint32)
    mixed = (np.arange(TRIES, dtype=np.uint64) << 32 | low[:, None]) ^ second
    firsts = _unmixed(_unmixed(mixed * _INVERSE) ^ seed) ^ seed
    is_ascii = firsts & 0x8080808080808080 == 0
    found = (own[fits][0] for own, fits in zip(firsts, is_ascii, strict=True) if fits.any())
    return [(int(first).to_bytes(8, "little") + _SECOND_HALF).decode() for first in found]


def _unmixed(x: Array) -> Array:
    """Undoes `x *= multiplier; x ^= x >> 47`."""
    return (x ^ x >> 47) * _INVERSE
