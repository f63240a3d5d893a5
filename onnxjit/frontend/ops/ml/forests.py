"""The three tree-ensemble operators."""

from __future__ import annotations

from typing import Any, TypeVar

from onnxjit.errors import ModelError
from onnxjit.frontend import trees
from onnxjit.frontend.ops.ml import classifiers
from onnxjit.frontend.ops.ml.preprocessing import as_table
from onnxjit.frontend.protos import ML
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor
from onnxjit.ir.expr import where
from onnxjit.ir.forest import Forest
from onnxjit.ir.guard import at_least
from onnxjit.ir.types import FLOAT32, FLOAT64, STRING, Array, Mismatch

Choice = TypeVar("Choice")

# These names are in the order of TreeEnsemble's numeric codes.
_AGGREGATES = {"AVERAGE": "add", "SUM": "add", "MIN": "min", "MAX": "max"}
_TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]


@operator("TreeEnsemble", since=5, domain=ML)
def tree_ensemble(
    x: Tensor, *, aggregate_function: int, post_transform: int, n_targets: int, **attributes: Any
) -> Tensor:
    aggregate = _choose(dict(enumerate(_AGGREGATES)), aggregate_function, "aggregate_function")
    transform = _choose(dict(enumerate(_TRANSFORMS)), post_transform, "post_transform")
    forest = trees.read_by_position(attributes, n_targets, _AGGREGATES[aggregate])
    return classifiers.transform(totals(x, forest, aggregate).cast(x.dtype), transform)


@operator("TreeEnsembleRegressor", domain=ML)
def tree_regressor(
    x: Tensor,
    *,
    aggregate_function: str = "SUM",
    post_transform: str = "NONE",
    n_targets: int = 1,
    **attributes: Any,
) -> Tensor:
    operation = _choose(_AGGREGATES, aggregate_function, "aggregate_function")
    forest = trees.read_by_id(attributes, "target", n_targets, operation)
    scores = _scores(totals(x, forest, aggregate_function), trees.listed(attributes, "base_values"))
    return classifiers.transform(scores, post_transform)


@operator("TreeEnsembleClassifier", domain=ML)
def tree_classifier(
    x: Tensor, *, post_transform: str = "NONE", **attributes: Any
) -> tuple[Tensor, Tensor]:
    labels, base = classifiers.class_labels(attributes), trees.listed(attributes, "base_values")
    # Exporters file a two-class model's only score under class 0, though it scores class 1.
    one_score = len(labels) == 2 and not trees.listed(attributes, "class_ids").any()
    forest = trees.read_by_id(attributes, "class", 1 if one_score else len(labels), "add")
    scores = _scores(totals(x, forest, "SUM"), base[:1] if one_score else base)
    if one_score:
        margin = post_transform == "LOGISTIC" or (forest.leaves.values < 0).any()
        scores = classifiers.with_complement(scores, total=0 if margin else 1)
    return classifiers.winner(scores, labels), classifiers.transform(scores, post_transform)


def _choose(choices: dict[Any, Choice], key: Any, attribute: str) -> Choice:
    if key not in choices:
        raise ModelError(f"{attribute} is {key!r}, not one of {list(choices)}.")
    return choices[key]


def totals(x: Tensor, forest: Forest, aggregate: str) -> Tensor:
    if x.dtype == STRING:
        raise Mismatch("its input holds strings, not numbers")
    x = as_table(x if x.dtype.kind == "f" else x.cast(FLOAT64))
    last = int(forest.trees.feature.max(initial=-1))
    problem = f"its trees read feature {last}, but its input has {x.shape[1]} columns"
    x.env.require(at_least(x.shape[1], last + 1), problem)
    y = x.tracer.apply(forest, x)
    if forest.operation != "add":
        return y.map(lambda total: where(total.differs(total), 0, total))
    return y / max(len(forest.trees.roots), 1) if aggregate == "AVERAGE" else y


def _scores(totals: Tensor, base: Array) -> Tensor:
    """Rounded once, at the end, and to float32 whatever the input's type."""
    if base.size not in (0, 1, totals.shape[1]):
        raise ModelError(f"it has {base.size} base_values for {totals.shape[1]} targets.")
    return (totals + base if base.size else totals).cast(FLOAT32)
