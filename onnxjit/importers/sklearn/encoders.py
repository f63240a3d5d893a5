"""Encoders of categories, and bins.

An encoder is a finite function of each column, so it is asked for its answer to every category.
Rare, dropped, missing and unknown ones then need no rules of their own here.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from onnxjit.importers import trees
from onnxjit.importers.categories import Lookup, is_null, is_text, look_up
from onnxjit.importers.features import Features
from onnxjit.importers.graph import Tensor
from onnxjit.importers.sklearn.preprocessing import flags
from onnxjit.importers.sklearn.registry import transformer
from onnxjit.importers.sklearn.traits import for_arrays, validated
from onnxjit.importers.trees import Tree
from onnxjit.ir.types import FLOAT32, FLOAT64, INT64, Array, DType


@transformer("OneHotEncoder")
def one_hot_encoder(step: Any, features: Features) -> Features:
    twin, widths = for_arrays(step), step._n_features_outs
    twin.sparse_output, twin.dtype = True, FLOAT64
    answers, owners = _answers(twin).tocoo(), np.repeat(np.arange(len(widths)), widths)
    hot = np.full((answers.shape[0], len(widths)), -1, INT64)  # the column that is 1, if any is
    hot[answers.row, owners[answers.col]] = answers.col
    places = look_up(features, _lookups(step, hot, range(len(widths))), type(step).__name__)
    result = _one_hot(features, places, owners, _float(step.dtype))
    return replace(result, is_sparse=step.sparse_output)


@transformer("OrdinalEncoder TargetEncoder")
def numbering_encoder(step: Any, features: Features) -> Features:
    answers = _answers(for_arrays(step)).astype(FLOAT64)
    owners = np.repeat(np.arange(len(features)), answers.shape[1] // len(features))
    y = look_up(features, _lookups(step, answers, owners), type(step).__name__)
    y = y.cast(_float(getattr(step, "dtype", FLOAT64)))
    result = features.pick(owners).mapped(y, line=None, limit=np.nanmax(abs(answers), initial=0))
    has_nan = np.isnan(answers).any(axis=0).tolist()
    columns = [c._replace(may_be_nan=nan) for c, nan in zip(result.columns, has_nan, strict=True)]
    return Features(features.inputs, columns)


@transformer("KBinsDiscretizer")
def bins(step: Any, features: Features) -> Features:
    dtype = features.dtype if step.dtype is None else _float(step.dtype)
    is_ordinal, counts = step.encode == "ordinal", step.n_bins_
    edges = [own[1:-1] - features.leeway(at, own) for at, own in enumerate(step.bin_edges_)]
    features.note_thresholds(np.repeat(range(len(edges)), counts - 1), np.concatenate(edges))
    found = count_edges(validated(step, features, dtype).matrix(dtype), edges)
    if is_ordinal:
        return features.mapped(found.cast(dtype), line=None, may_be_nan=False, limit=counts.max())
    owners = np.repeat(np.arange(len(counts)), counts)
    result = _one_hot(features, found.cast(INT64) + (np.cumsum(counts) - counts), owners, dtype)
    return replace(result, is_sparse=step.encode == "onehot")


def count_edges(x: Tensor, edges: Sequence[Array]) -> Tensor:
    """How many of each column's sorted edges lie at or below its value, by a balanced tree."""
    return trees.total(x, [_search(*pair) for pair in enumerate(edges)], len(edges))


def _search(feature: int, edges: Array) -> Tree:
    nodes: list[list[Any]] = []

    def grow(low: int, high: int) -> int:
        if low == high:
            return ~low
        middle, number = (low + high) // 2, len(nodes)
        nodes.append(node := [np.nextafter(float(edges[middle]), -np.inf)])
        node += grow(low, middle), grow(middle + 1, high)
        return number

    grow(0, len(edges))
    threshold, left, right = np.reshape(nodes, (-1, 3)).T
    values, zeros = np.arange(len(edges) + 1.0)[:, None], np.zeros(len(nodes), INT64)
    return Tree(
        zeros + feature, threshold, left.astype(INT64), right.astype(INT64), zeros, values, feature
    )


def _one_hot(features: Features, places: Tensor, owners: Array, dtype: DType) -> Features:
    """`places` holds the column that is 1 among those of each owner. A pass avoids building it."""
    is_hot = places.columns(owners).equals(np.arange(len(owners)))
    return flags(features.pick(owners), is_hot, dtype)


def _answers(encoder: Any) -> Any:
    """Row `r` is for each column's category `r`. Past its last, it is for an unknown one."""
    lists = encoder.categories_
    questions = np.empty((max(map(len, lists)) + 1, len(lists)), object)
    for place, categories in enumerate(lists):
        known = categories.tolist()
        questions[:, place] = known[0] if _is_strict(encoder) else _unknown(known)
        questions[: len(known), place] = known
    with warnings.catch_warnings(action="ignore"):  # of the unknown ones
        return encoder.transform(questions)


def _lookups(encoder: Any, answers: Array, owners: Sequence[int] | Array) -> list[Lookup]:
    lookups = []
    for column, owner in zip(answers.T, owners, strict=True):
        categories = list(encoder.categories_[owner])
        default = None if _is_strict(encoder) else column[-1]
        lookups.append(Lookup(owner, categories, column[: len(categories)], default))
    return lookups


def _is_strict(encoder: Any) -> bool:
    return getattr(encoder, "handle_unknown", "ignore") == "error"


def _unknown(categories: Sequence[Any]) -> Any:
    present = [item for item in categories if not is_null(item)]
    if is_text(categories):
        return max(present, key=len) + "?"
    return 2 * max(map(abs, present), default=0) + 1


def _float(dtype: Any) -> DType:
    return FLOAT32 if np.dtype(dtype) == FLOAT32 else FLOAT64
