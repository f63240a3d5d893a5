"""Operators that turn a dict into a row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from onnxjit.errors import ModelError
from onnxjit.frontend.ops.arithmetic.casts import convert
from onnxjit.frontend.ops.flow.containers import on_host
from onnxjit.frontend.protos import ML
from onnxjit.frontend.tensor import Tensor
from onnxjit.ir import sizes
from onnxjit.ir.host import maps
from onnxjit.ir.types import (
    FLOAT32,
    INT64,
    STRING,
    DType,
    MapType,
    Mismatch,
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

    kind = TensorType(held, (1, sizes.of(x.env.fresh("keys"))))
    return convert(x.tracer.host(maps.sorted_values, [x], kind, dtype=held), dtype)


def _held(x: Tensor) -> DType:
    if not isinstance(x.value.type, MapType):
        raise Mismatch(f"it needs a map, not a {x.value.type}")
    return x.value.type.values


def _values_at(x: Tensor, keys: Sequence[Any], blank: str = "") -> Tensor:
    kind = TensorType(_held(x), (1, len(keys)))
    return x.tracer.host(maps.Vectorize, [x], kind, keys=keys, dtype=kind.dtype, blank=blank)
