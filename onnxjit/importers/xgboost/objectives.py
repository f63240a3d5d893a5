"""Each objective's link function, and the margin that its base score stands for."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from onnxjit.errors import UnsupportedError
from onnxjit.importers import predictions
from onnxjit.importers.graph import Tensor
from onnxjit.importers.xgboost.file import File
from onnxjit.ir.types import FLOAT32, Array

MIN_PROBABILITY = 1e-6  # of a base score. Labels that are all alike would make its logit infinite


class Link(NamedTuple):
    """From margins to predictions, and from a base score to its margin."""

    apply: Callable[[Tensor], Tensor] = lambda margins: margins
    invert: Callable[[Array], Array] = lambda score: score


def _logit(score: Array) -> Array:
    """In float32, whose rounding shows near 1."""
    score = np.where(score == 0, MIN_PROBABILITY, np.where(score == 1, 1 - MIN_PROBABILITY, score))
    return -np.log(1 / score - 1)


_RAW = """binary:logitraw rank:map rank:ndcg rank:pairwise reg:absoluteerror reg:linear
    reg:pseudohubererror reg:quantileerror reg:squarederror reg:squaredlogerror"""
_LOGARITHMIC = "count:poisson reg:gamma reg:tweedie survival:aft survival:cox"
_LINKS = {
    **dict.fromkeys(_RAW.split(), Link()),
    **dict.fromkeys(_LOGARITHMIC.split(), Link(predictions.exp, np.log)),
    **dict.fromkeys(["binary:logistic", "reg:logistic"], Link(predictions.sigmoid, _logit)),
    **dict.fromkeys(["multi:softmax", "multi:softprob"], Link(predictions.softmax)),
    "binary:hinge": Link(lambda margins: (margins > 0).cast(FLOAT32)),
}
# These objectives make a classifier of a model that does not say what it is.
CLASSIFIERS = "binary:logistic", "binary:logitraw", "multi:softmax", "multi:softprob"


def link(file: File) -> Link:
    if file.objective not in _LINKS:
        raise UnsupportedError(f"XGBoost's objective {file.objective!r} is not known.")
    if file.objective == "binary:logitraw" and file.version < (1, 3, 1):
        return Link(invert=_logit)
    return _LINKS[file.objective]


def base_margin(file: File) -> Array:
    """gblinear starts every output from the first one's score, though it stores them all."""
    score = file.base_score[:1].repeat(file.targets) if file.is_linear else file.base_score
    with np.errstate(all="ignore"):
        return link(file).invert(score)
