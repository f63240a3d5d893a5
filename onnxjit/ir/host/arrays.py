"""Host functions on numbers, for work that has no kernel or whose rank only the call knows."""

from __future__ import annotations

import copy as copying
from typing import Any, ClassVar

import numpy as np

from onnxjit.ir.sizes import show
from onnxjit.ir.types import UINT64, Array, Mismatch


def copy(item: Any) -> Any:
    return copying.copy(item)


def determinant(matrices: Array) -> Array:
    return np.array(np.linalg.det(matrices), matrices.dtype)


def reverse(stack: Array) -> Array:
    return stack[::-1].copy()


def move_axis(stack: Array, *, to: int) -> Array:
    if not -stack.ndim <= to < stack.ndim:
        raise Mismatch(f"axis {to} is not in shape {show(stack.shape)}")
    return np.moveaxis(stack, 0, to).copy()


def select(holds: Array, new: Array, old: Array | None = None) -> Array:
    return np.where(holds, new, np.zeros_like(new) if old is None else old)


class RandomKey:
    """A new key for each call. With a seed, each loaded model gives the same series."""

    default_seeds: ClassVar[np.random.SeedSequence | None] = None  # for nodes that have none

    def __init__(self, seed: int | None) -> None:
        source = self.default_seeds if seed is None else None
        self._keys = np.random.default_rng(source.spawn(1)[0] if source else seed)

    def __call__(self) -> Array:
        return self._keys.integers(0, 1 << 64, (), UINT64)
