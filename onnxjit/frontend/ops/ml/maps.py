"""Operators that turn a dict into a row."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from onnxjit.errors import ModelError
from onnxjit.frontend.ops.arithmetic.casts import convert
from onnxjit.frontend.ops.flow.containers import at_call, on_host
from onnxjit.frontend.protos import ML
from onnxjit.frontend.shape_env import Mismatch
from onnxjit.frontend.tensor import Tensor
from onnxjit.ir import sizes
from onnxjit.ir.types import (
    FLOAT32,
    INT64,
    STRING,
    Array,
    DType,
    MapType,
    TensorType,
)


@on_host("DictVectorizer", domain=ML)
def dict_vectorizer(x: Tensor, **attributes: Any) -> Tensor:
    keys = attributes.get("string_vocabulary", attributes.get("int64_vocabulary"))
    if keys is None:
        raise ModelError("it has no vocabulary.")
    return _values_at(x, keys.tolist())


@on_host("CastMap", domain=ML)
def cast_map(x: Tensor, *, cast_to: str, map_form: str, max_map: int) -> Tensor:
    held, dtype = _held(x), {"TO_INT64": INT64, "TO_STRING": STRING}.get(cast_to, FLOAT32)
    if map_form == "SPARSE":
        return convert(_values_at(x, range(max_map), blank="0"), dtype)

    def ordered(mapping: dict[Any, Any]) -> Array:
        return np.array([[mapping[key] for key in sorted(mapping)]], held)

    kind = TensorType(held, (1, sizes.of(x.env.fresh("keys"))))
    return convert(at_call("values", ordered, kind, x), dtype)


def _held(x: Tensor) -> DType:
    if not isinstance(x.value.type, MapType):
        raise Mismatch(f"it needs a map, not a {x.value.type}")
    return x.value.type.values


def _values_at(x: Tensor, keys: Sequence[Any], blank: str = "") -> Tensor:
    """One row. An absent number is 0, and an absent string `blank`."""
    dtype, columns = _held(x), {key: column for column, key in enumerate(keys)}
    empty = np.full(len(keys), blank if dtype == STRING else 0, dtype)
    key_type, named = (
        (str, "strings") if any(isinstance(k, str) for k in keys) else (Integral, "integers")
    )

    def row(mapping: dict[Any, Any]) -> Array:
        result = empty.copy()
        for key, value in mapping.items():
            if key in columns:
                result[columns[key]] = value
            elif not isinstance(key, key_type):
                raise Mismatch(f"it has the key {key!r}, but its keys are {named}")
        return result[None]

    return at_call("values", row, TensorType(dtype, (1, len(keys))), x)
