"""Asks XGBoost for its own predictions, in the ways that avoid its faults."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnxjit.importers.xgboost import frames
from onnxjit.importers.xgboost.file import File


def of_wrapper(wrapper: Any, file: File, rows: Any) -> list[Any]:
    rows, options = _as_trained(file, rows), {"validate_features": False}
    y = wrapper.predict(rows, **options)
    if not hasattr(wrapper, "predict_proba"):
        return [y]
    is_one_hot = y.ndim == 2 and file.objective == "multi:softprob"  # as it is for two classes
    return [y.argmax(axis=1) if is_one_hot else y, wrapper.predict_proba(rows, **options)]


def of_booster(booster: Any, file: File, is_classifier: bool, rows: Any) -> list[Any]:
    from xgboost import DMatrix

    rows = _as_trained(file, rows)
    if file.is_linear:
        y = booster.predict(DMatrix(rows), validate_features=False)
    else:
        y = booster.inplace_predict(rows, validate_features=False)
    if not is_classifier:
        return [y]
    if file.objective == "multi:softmax":
        return [y, None]
    return [None, np.c_[1 - y, y] if y.ndim == 1 else y]


def _as_trained(file: File, rows: Any) -> Any:
    """A pandas frame with the columns of training, and their lists of categories.

    XGBoost means to refuse a new category, but takes one for the next that it knows, if there is
    one. It also compares `missing` with a code before it has translated that.
    """
    if not hasattr(rows, "iloc"):
        return rows
    rows = rows.rename(columns=str)[file.names] if file.names else rows.copy()
    known = frames.categories(file)
    takes_names = len(known) == len(file.categorical)
    for place, names in known.items():
        cells = rows.iloc[:, place].astype("category")
        if not {*cells.dropna()} <= {*names}:
            raise ValueError(f"column {rows.columns[place]!r} holds a new category")
        cells = cells.cat.set_categories(names)
        rows.isetitem(place, cells if takes_names else cells.cat.codes.where(cells.notna()))
    return rows if takes_names else rows.to_numpy(float)
