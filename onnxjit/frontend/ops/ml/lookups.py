"""The ai.onnx.ml operators that look categories up."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnxjit.errors import ModelError
from onnxjit.frontend.hashing import look_up
from onnxjit.frontend.protos import ML
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor
from onnxjit.ir.text import Find
from onnxjit.ir.types import FLOAT32, INT64, STRING, Array, Mismatch
from onnxjit.ir.views import BoundsCheck


@operator("LabelEncoder", since=2, domain=ML)
def label_encoder(x: Tensor, **attributes: Any) -> Tensor:
    keys, values = _listed(attributes, "keys"), _listed(attributes, "values")
    kind = {"f": "float", "O": "string"}.get(values.dtype.kind, "int64")
    return _mapped(x, keys, values, attributes.get("default_tensor", attributes[f"default_{kind}"]))


@operator("LabelEncoder", domain=ML)
def class_encoder(x: Tensor, *, classes_strings: Array, **attributes: Any) -> Tensor:
    numbers = np.arange(len(classes_strings), dtype=INT64)
    return category_mapper(x, cats_strings=classes_strings, cats_int64s=numbers, **attributes)


@operator("CategoryMapper", domain=ML)
def category_mapper(
    x: Tensor, *, cats_strings: Array, cats_int64s: Array, **attributes: Any
) -> Tensor:
    if x.dtype == STRING:
        return _mapped(x, cats_strings, cats_int64s, attributes["default_int64"])
    return _mapped(x, cats_int64s, cats_strings, attributes["default_string"])


@operator("OneHotEncoder", domain=ML)
def one_hot_encoder(x: Tensor, *, zeros: int, **attributes: Any) -> Tensor:
    categories, tracer = _listed(attributes, "cats"), x.tracer
    found = places(x.cast(INT64) if x.dtype != STRING else x, categories)
    if not zeros:
        subject = f"{tracer.origins[0]} was given an unknown category"
        found = tracer.apply(BoundsCheck(len(categories), subject, is_assertion=True), found)
    return tracer.build(
        (*x.shape, len(categories)), lambda *at: found[at[:-1]].equals(at[-1]).cast(FLOAT32)
    )


def _listed(attributes: dict[str, Any], name: str) -> Array:
    for kind in "tensor", "strings", "int64s", "floats":
        if np.size(attributes.get(f"{name}_{kind}", ())):
            return attributes[f"{name}_{kind}"].ravel()
    raise ModelError(f"it has no {name}.")


def _mapped(x: Tensor, keys: Array, values: Array, default: Any) -> Tensor:
    if len(keys) != len(values):
        raise ModelError(f"it has {len(keys)} keys for {len(values)} values.")
    table = np.concatenate([values, np.ravel(default)[:1].astype(values.dtype)])
    if STRING not in (x.dtype, keys.dtype):
        return look_up(x, keys, table)
    found = x.tracer.constant(table)
    return places(x, keys).map(lambda place: found[place])


def places(x: Tensor, keys: Array) -> Tensor:
    """Where each element last occurs in `keys`, or the number of keys. NaN matches every NaN."""
    if (keys.dtype == STRING) != (x.dtype == STRING):
        raise Mismatch(f"its keys are not of the type of its input {x.value.type}")
    if x.dtype != STRING:
        return look_up(x, keys, np.arange(len(keys) + 1))
    return x.tracer.apply(Find({key: place for place, key in enumerate(keys)}, len(keys)), x)
