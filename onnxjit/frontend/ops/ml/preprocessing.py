"""The ai.onnx.ml operators that prepare a table's columns."""

from __future__ import annotations

import math
from typing import Any

from onnxjit.errors import ModelError
from onnxjit.frontend.ops.layers.normalizations import lp_normalization, over_nonzero
from onnxjit.frontend.ops.tensors.padding import pad_axis
from onnxjit.frontend.ops.tensors.shapes import concat, flatten
from onnxjit.frontend.protos import ML
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor, elementwise
from onnxjit.ir import sizes
from onnxjit.ir.expr import Expr, where
from onnxjit.ir.guard import equal
from onnxjit.ir.types import FLOAT32, FLOAT64, Array, Mismatch


def as_table(x: Tensor) -> Tensor:
    """Rows and columns. These operators take a vector as one row."""
    if x.rank not in (1, 2):
        raise Mismatch(f"it needs rows and columns, not shape {sizes.show(x.shape)}")
    return x.reshape(1, x.size) if x.rank == 1 else x


def as_floats(x: Tensor) -> Tensor:
    return x if x.dtype == FLOAT64 else x.cast(FLOAT32)


def _per_column(x: Tensor, values: Array, name: str) -> Tensor:
    if values.size != 1:
        columns = x.shape[x.axis(-1)]
        x.env.require(equal(columns, values.size), f"{values.size} {name} for {columns} columns")
    return x.tracer.constant(values.reshape(()) if values.size == 1 else values, x.dtype)


@operator("Scaler", domain=ML)
def scaler(x: Tensor, *, offset: Array | None = None, scale: Array | None = None) -> Tensor:
    x = as_floats(x)
    if offset is not None:
        x = x - _per_column(x, offset, "offsets")
    if scale is not None:
        x = x * _per_column(x, scale, "scales")
    return x.cast(FLOAT32)


@operator("Normalizer", domain=ML)
def normalizer(x: Tensor, *, norm: str) -> Tensor:
    x = x.cast(FLOAT32)
    if norm == "MAX":
        return over_nonzero(x, x.max(-1, keepdims=True))
    if norm not in ("L1", "L2"):
        raise ModelError(f"{norm!r} is not a norm.")
    return lp_normalization(x, axis=-1, p=int(norm[1]))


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


@operator("FeatureVectorizer", domain=ML)
def feature_vectorizer(*parts: Tensor, inputdimensions: Array) -> Tensor:
    """Each part is cut or filled with zeros to its stated width."""
    if len(parts) != len(inputdimensions):
        raise Mismatch(f"it has {len(inputdimensions)} widths for {len(parts)} inputs")
    tables = (flatten(x.cast(FLOAT32), axis=int(x.rank > 1)) for x in parts)
    pairs = zip(tables, inputdimensions.tolist(), strict=True)
    return concat(*(pad_axis(x, 1, 0, width - x.shape[1]) for x, width in pairs), axis=1)
