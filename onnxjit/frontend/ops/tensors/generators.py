"""Operators that make tensors out of attributes and sizes."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnxjit.frontend.ops.tensors.shapes import new_shape, range_length
from onnxjit.frontend.protos import element_type
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor, extents
from onnxjit.ir.expr import const, index
from onnxjit.ir.types import FLOAT32, FLOAT64, INT64, STRING, Array, Mismatch


@operator("Constant")
def constant(**attributes: Any) -> Array:
    for kind, dtype in ("float", FLOAT32), ("int", INT64), ("string", STRING):
        for name in f"value_{kind}", f"value_{kind}s":
            if name in attributes:
                return np.array(attributes[name], dtype)
    if (value := attributes.get("value", attributes.get("sparse_value"))) is None:
        raise Mismatch("it has no value")
    return value


@operator("ConstantOfShape")
def constant_of_shape(shape: Tensor, *, value: Array | None = None) -> Tensor:
    fill = np.zeros(1, FLOAT32) if value is None else value
    if fill.size != 1:
        raise Mismatch(f"its value has {fill.size} elements, not one")
    return shape.tracer.build(new_shape(shape), lambda *_: const(fill.item(), fill.dtype))


@operator("Range")
def range_(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    if not start.size == limit.size == delta.size == 1:
        raise Mismatch("its start, limit and delta must be scalars")
    tracer, dtype = start.tracer, start.dtype
    if dtype.kind != "f":
        (first,), (end,), (step,) = map(extents, (start, limit, delta))
        length = range_length(tracer, first, end, step)
        return tracer.build([length], lambda i: index(first + i * step).cast(dtype))
    low, high, gap = (x.reshape().cast(FLOAT64) for x in (start, limit, delta))
    problem = "its delta is zero, or its start, limit and delta make no finite count"
    length = ((high - low) / gap).apply("ceil").counted("length", problem)
    steps = tracer.build([length], lambda i: index(i).cast(dtype))
    return steps * delta.reshape() + start.reshape()


@operator("EyeLike", since=9, raw=True)
def eye_like(x: Tensor, *, k: int, dtype: int = 0) -> Tensor:
    if x.rank != 2:
        raise Mismatch(f"it needs a matrix, not {x.value.type}")
    eye = x.tracer.build(x.shape, lambda row, column: index(column - row).equals(k))
    return eye.cast(element_type(dtype) if dtype else x.dtype)
