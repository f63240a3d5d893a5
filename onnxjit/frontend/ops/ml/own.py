"""The operators that onnxjit's importers write where the standard has none."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from onnxjit.errors import ModelError
from onnxjit.frontend import trees
from onnxjit.frontend.ops.ml.forests import totals
from onnxjit.frontend.protos import OURS
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor
from onnxjit.ir.expr import index, where
from onnxjit.ir.forest import Leaves
from onnxjit.ir.types import Mismatch
from onnxjit.ir.views import BoundsCheck


@operator("Refuse", domain=OURS)
def refuse(x: Tensor, is_bad: Tensor, *, reasons: Any) -> Tensor:
    """`x`, unless a row has a flag in `is_bad`. The reason for its first is then the error."""
    rows, count, tracer = x.shape[0], len(reasons), x.tracer
    is_bad.require_shape((rows, count), "matrix of flags")
    # Counted from the end, so that the greatest is the first, and 0 is none.
    first = tracer.fold(
        (rows,), (count,), "max", lambda row, at: where(is_bad[row, at], index(count - at), 0)
    )
    tracer.apply(BoundsCheck(1, "Refuse", tuple(reasons[::-1]), is_assertion=True), first)
    return x


@operator("VectorTreeEnsemble", domain=OURS)
def vector_tree_ensemble(
    x: Tensor, vectors: Tensor, *, n_targets: int, **attributes: Any
) -> Tensor:
    """A TreeEnsemble whose leaves name rows of `vectors`, and whose result is their sum."""
    forest, table = trees.read_by_position(attributes, n_targets, "add"), vectors.known
    if table is None or table.ndim != 2 or not table.size:
        raise Mismatch("its vectors must be a constant matrix")
    rows = forest.leaves.values
    if rows.shape[1] != 1 or not ((rows >= 0) & (rows < len(table))).all():
        raise ModelError("a leaf names no row of its vectors.")
    leaves = Leaves(
        trees.narrowed(table[rows[:, 0].astype(int)]), np.zeros_like(forest.trees.roots)
    )
    forest = dataclasses.replace(forest, leaves=leaves, targets=table.shape[1])
    return totals(x, forest, "SUM").cast(vectors.dtype)
