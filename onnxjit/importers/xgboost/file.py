"""Reads the document that XGBoost has saved since 1.0, in JSON or UBJSON."""

from __future__ import annotations

import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from onnxjit.errors import UnsupportedError
from onnxjit.importers.xgboost import ubjson
from onnxjit.ir.types import FLOAT32, FLOAT64, INT64, Array

Fields: TypeAlias = Mapping[str, Any]

# Only a number vouches for the count of columns or outputs, and each one costs memory.
MAX_WIDTH = 1 << 20


class File(NamedTuple):
    """The parts of an XGBoost model that predictions depend on."""

    version: tuple[int, ...]
    width: int
    names: list[str]
    categorical: list[int]  # the columns of that type
    targets: int
    objective: str
    base_score: Array  # for each target, as a prediction and not as a margin
    is_linear: bool
    model: Fields  # the booster's trees or weights
    attributes: Fields


def read(contents: bytes) -> File:
    is_binary = contents.startswith((b"{L", b"{i", b"{U"))
    document = ubjson.loads(contents) if is_binary else json.loads(contents, parse_float=str)
    document = document.get("Model", document)  # a snapshot holds its training options too
    learner = document["learner"]
    sizes, booster = learner["learner_model_param"], learner["gradient_booster"]
    if booster["name"] not in ("gbtree", "dart", "gblinear"):
        raise UnsupportedError(f"XGBoost's booster {booster['name']!r} is not known.")
    model = {**booster, **booster.get("gbtree", booster)["model"]}
    width, names = int(sizes["num_feature"]), list(map(str, learner.get("feature_names", ())))
    targets = max(int(sizes["num_class"]), int(sizes.get("num_target", 1)))
    base_score = floats(sizes["base_score"].strip("[]").split(","))
    kinds = learner.get("feature_types", ())
    widths = {int(tree["tree_param"]["num_feature"]) for tree in model.get("trees", ())}
    if (
        min(width, targets) < 1
        or not {len(names), len(kinds)} <= {0, width}
        or width > max(widths, default=width)
        or ("weights" in model and len(model["weights"]) != (width + 1) * targets)
        or len(base_score) not in (1, targets)
    ):
        raise ValueError("its sizes contradict each other")
    if max(width, targets) > MAX_WIDTH:
        raise UnsupportedError(f"it has more than {MAX_WIDTH:,} columns or outputs.")
    return File(
        tuple(map(int, document["version"])),
        width,
        names,
        [place for place, kind in enumerate(kinds) if kind == "c"],
        targets,
        learner["objective"]["name"],
        np.resize(base_score, targets),
        booster["name"] == "gblinear",
        model,
        learner["attributes"],
    )


def integers(items: Any) -> Array:
    return np.asarray(items, INT64).reshape(len(items))


def floats(items: Any) -> Array:
    """The nearest float32s. JSON's decimals are still text, so that each is rounded only once."""
    wide = np.asarray(items, FLOAT64).reshape(len(items))
    with np.errstate(all="ignore"):
        narrow = wide.astype(FLOAT32)
        beyond = 2 * wide - narrow
        is_tie = (beyond != narrow) & (beyond == beyond.astype(FLOAT32)) & np.isfinite(narrow)
    for at in np.flatnonzero(is_tie):  # halfway as a float64, though the decimal may not be
        if side := Decimal(items[at]).compare(Decimal(wide[at])):
            narrow[at] = (max if side > 0 else min)(narrow[at], beyond[at])
    return narrow
