"""The ai.onnx.ml operators that prepare a table's columns."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from onnxjit.errors import ModelError
from onnxjit.frontend.facts import Mismatch
from onnxjit.frontend.load import ML
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor, elementwise
from onnxjit.ir import sizes
from onnxjit.ir.expr import Expr, index, where
from onnxjit.ir.guard import equal
from onnxjit.ir.structure import Host
from onnxjit.ir.types import FLOAT32, FLOAT64, INT64, STRING, Array, TensorType


def as_table(x: Tensor) -> Tensor:
    """Rows and columns. These operators take a vector as one row."""
    if x.rank not in (1, 2):
        raise Mismatch(f"it needs rows and columns, not shape {sizes.show(x.shape)}")
    return x.reshape(1, x.size) if x.rank == 1 else x


def _per_column(x: Tensor, values: Array, name: str) -> Tensor:
    if values.size != 1:
        columns = x.shape[x.axis(-1)]
        x.facts.require(equal(columns, values.size), f"{values.size} {name} for {columns} columns")
    return x.tracer.constant(values.reshape(()) if values.size == 1 else values, x.dtype)


@operator("Scaler", domain=ML)
def scaler(x: Tensor, *, offset: Array | None = None, scale: Array | None = None) -> Tensor:
    x = x if x.dtype == FLOAT64 else x.cast(FLOAT32)
    if offset is not None:
        x = x - _per_column(x, offset, "offsets")
    if scale is not None:
        x = x * _per_column(x, scale, "scales")
    return x.cast(FLOAT32)


@operator("Normalizer", domain=ML)
def normalizer(x: Tensor, *, norm: str) -> Tensor:
    x = x.cast(FLOAT32)
    match norm:
        case "MAX":
            divisor = x.max(-1, keepdims=True)
        case "L1":
            divisor = abs(x).sum(-1, keepdims=True)
        case "L2":
            divisor = (x * x).sum(-1, keepdims=True).sqrt()
        case _:
            raise ModelError(f"{norm!r} is not a norm.")
    return x / divisor.map(lambda d: where(d.equals(0), 1, d))


@operator("Binarizer", domain=ML)
def binarizer(x: Tensor, *, threshold: float) -> Tensor:
    return x.map(lambda v: (v.cast(FLOAT64) > threshold).cast(x.dtype))


@operator("Imputer", domain=ML)
def imputer(x: Tensor, **attributes: Any) -> Tensor:
    kind = "float" if x.dtype.kind == "f" else "int64"
    missing = attributes[f"replaced_value_{kind}"]
    if f"imputed_value_{kind}s" not in attributes:
        raise ModelError(f"it has no imputed_value_{kind}s for its {x.dtype} input.")

    def impute(value: Expr, fill: Expr) -> Expr:
        return where(
            value.differs(value) if math.isnan(missing) else value.equals(missing), fill, value
        )

    return elementwise(impute, x, _per_column(x, attributes[f"imputed_value_{kind}s"], "values"))


@operator("LabelEncoder", since=2, domain=ML)
def label_encoder(x: Tensor, **attributes: Any) -> Tensor:
    keys, values = _encoder_list(attributes, "keys"), _encoder_list(attributes, "values")
    if len(keys) != len(values):
        raise ModelError(f"it has {len(keys)} keys for {len(values)} values.")
    if (keys.dtype == STRING) != (x.dtype == STRING):
        raise Mismatch(f"its keys are not of the type of its input {x.value.type}")
    kind = {"f": "float", "O": "string"}.get(values.dtype.kind, "int64")
    default = np.ravel(attributes.get("default_tensor", attributes[f"default_{kind}"]))[:1]
    table = np.concatenate([values, default.astype(values.dtype)])
    places = _places_of_strings(x, keys) if x.dtype == STRING else _places_of_numbers(x, keys)
    looked_up = x.tracer.constant(table)
    return places.map(lambda place: looked_up[place])


def _encoder_list(attributes: dict[str, Any], name: str) -> Array:
    for kind in "tensor", "strings", "int64s", "floats":
        if f"{name}_{kind}" in attributes:
            return attributes[f"{name}_{kind}"].ravel()
    raise ModelError(f"it has no {name}.")


def _places_of_strings(x: Tensor, keys: Array) -> Tensor:
    """Where each element last occurs in `keys`, or the number of keys."""
    places = {key: place for place, key in enumerate(keys)}

    def find(strings: Array) -> Array:
        found = [places.get(string, len(keys)) for string in strings.flat]
        return np.array(found, INT64).reshape(strings.shape)

    return x.tracer.apply(Host("find strings", find, TensorType(INT64, x.shape)), x)


def _places_of_numbers(x: Tensor, keys: Array) -> Tensor:
    """The same by binary search, unrolled. A NaN key matches every NaN."""
    absent = len(keys)
    distinct, from_end = np.unique(keys[::-1].astype(x.dtype), return_index=True)
    if not absent:
        return x.map(lambda _: index(absent))
    last = absent - 1 - from_end
    sorted_keys, places = x.tracer.constant(distinct), x.tracer.constant(last)
    nan_place = int(last[-1]) if distinct[-1] != distinct[-1] else absent

    def find(value: Expr) -> Expr:
        at, span = index(0), len(distinct)
        while span > 1:
            probe = at + span // 2
            at, span = where(sorted_keys[probe] <= value, probe, at), span - span // 2
        missed = where(value.differs(value), nan_place, absent)
        return where(sorted_keys[at].equals(value), places[at], missed)

    return x.map(find)
