"""Moves what precedes a forest into its thresholds: casts, monotone steps and picks of columns.

    %1: float32[N, 4] = map { float32(%0[i0, i1]) }          %3 = forest(%0)
    %2: float32[N, 4] = map { %1[i0, i1] * <scales>[i1] }
    %3 = forest(%2)

For a monotone `f`, `f(x) <= t` holds exactly when `x` is at most the last float that `f` takes to
at most `t`. That float is found by bisecting `f` itself, rounding included.

A cast to float32 enters the thresholds together with a float64 step before it. Alone, it is left to
the forest to do as it reads, since float64 thresholds take three times as long to bin.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np

from onnxjit.ir import ordinals
from onnxjit.ir.builder import make_node, merged_origins
from onnxjit.ir.forest import Forest, Thresholds
from onnxjit.ir.graph import Graph, Node, Value
from onnxjit.ir.loops import Map
from onnxjit.ir.scalars import convert
from onnxjit.ir.types import FLOAT32, Array, DType
from onnxjit.passes.columnwise import column_pick, column_step, whole_source
from onnxjit.passes.rewriting import Producers, body_of, rewrite

Step = Callable[[Array, Array], Array]  # from values and their features to new values


def absorb_into_thresholds(graph: Graph) -> Graph:
    return rewrite(graph, _absorb_all)


def _absorb_all(node: Node, producers: Producers) -> list[Node]:
    while isinstance(node.op, Forest) and (before := producers.get(node.inputs[0])):
        absorbed = _absorb(node.op, before)
        if absorbed is None:
            break
        forest, source = absorbed
        node = make_node(forest, [source], merged_origins(before, node))
    return [node]


def _absorb(forest: Forest, before: Node) -> tuple[Forest, Value] | None:
    if not isinstance(before.op, Map):
        return None
    body = body_of(before)
    if step := column_step(before):
        return _through(forest, step.apply, step.source.dtype), step.source
    if body.op == "cast" and (source := whole_source(body.args[0], before)):
        if source.dtype.kind != "f":
            return None
        assert isinstance(forest.tests, Thresholds)
        if body.dtype == forest.tests.dtype == FLOAT32:
            return forest, source
        return _through(forest, lambda x, _: convert(x, body.dtype), source.dtype), source
    if picked := column_pick(before):
        source, columns = picked
        trees = dataclasses.replace(forest.trees, feature=columns[forest.trees.feature])
        return dataclasses.replace(forest, trees=trees), source
    return None


def _through(forest: Forest, step: Step, dtype: DType) -> Forest:
    """The forest that does on `x` what `forest` does on `step(x)`."""
    trees, tests = forest.trees, forest.tests
    assert isinstance(tests, Thresholds)

    def as_read(x: Array, features: Array) -> Array:
        return step(x, features).astype(tests.dtype)

    threshold, reversed_ = preimage(as_read, dtype, tests.threshold, trees.feature)
    low, high = (
        preimage(as_read, dtype, bound, trees.feature[tests.owner])[0]
        for bound in (tests.low, tests.high)
    )
    return dataclasses.replace(
        forest,
        trees=trees.swapped(reversed_ & ~tests.is_set()),
        tests=Thresholds(
            dtype, threshold, tests.owner, np.minimum(low, high), np.maximum(low, high)
        ),
    )


def preimage(step: Step, dtype: DType, thresholds: Array, features: Array) -> tuple[Array, Array]:
    """Thresholds that part `x` as these part `step(x)`, and whether the sides trade places."""
    infinity = ordinals.infinity(dtype)
    with np.errstate(all="ignore"):
        falling = step(np.full(len(thresholds), np.inf, dtype), features) < 0
        low, high = np.full(len(thresholds), -infinity - 1), np.full(len(thresholds), infinity + 1)
        for _ in range(8 * dtype.itemsize):
            middle = (low >> 1) + (high >> 1) + ((low | high) & 1)  # rounded up, without overflow
            above = (
                ordinals.ordinal(step(ordinals.from_ordinal(middle, dtype), features)) > thresholds
            )
            crossed = (above != falling) | (middle == high)
            low, high = np.where(crossed, low, middle), np.where(crossed, middle, high)
    return low, falling
