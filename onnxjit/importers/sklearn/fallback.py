"""Has skl2onnx convert one step, and joins its graph to ours."""

from __future__ import annotations

import sys
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from onnxjit.errors import UnsupportedError
from onnxjit.importers.features import Features
from onnxjit.importers.functions import ML, OPSETS
from onnxjit.importers.graph import Tensor
from onnxjit.importers.predictions import (
    Classification,
    Finished,
    Output,
    Prediction,
    Regression,
    as_labels,
)
from onnxjit.importers.sklearn.traits import CLASSIFIER_OUTPUTS, for_arrays, validated
from onnxjit.ir.types import FLOAT32, FLOAT64, INT64, DType
from onnxjit.support.extras import needs

# The attributes in which estimators keep rows like those that they were fit on.
_TYPICAL = "support_vectors_ _fit_X X_train_ cluster_centers_ means_ theta_ mean_".split()


def has_own_converter(kind: type) -> bool:
    """Whether the user has registered one with skl2onnx."""
    converters = sys.modules.get("skl2onnx._supported_operators")
    return converters is not None and kind in converters.sklearn_operator_name_map


def transform(step: Any, features: Features) -> Features:
    y = _outputs(twin := for_arrays(step), features)[-1]
    with warnings.catch_warnings(action="ignore"):
        sample = twin.transform(_ones(features))
    result = features.holding(_as_matrix(y, sample.shape[1], features.dtype), sample.shape[1])
    return replace(result, is_sparse=hasattr(sample, "tocoo"))


def predict(estimator: Any, features: Features) -> Prediction:
    twin, classes = for_arrays(estimator), getattr(estimator, "classes_", None)
    if is_plain := isinstance(classes, np.ndarray) and hasattr(estimator, "predict_proba"):
        vars(twin)["classes_"] = np.arange(len(estimator.classes_))  # its label is then its choice
    first, *others = outputs = _outputs(twin, features)
    if is_plain and others:
        choice = first.tensor.cast(INT64).reshape(-1)
        shares = _as_matrix(others[0], len(estimator.classes_), FLOAT64)
        return Classification(as_labels(classes), choice, shares, None, CLASSIFIER_OUTPUTS)
    if others:
        return Finished([y._replace(tensor=features.graph.guarded(y.tensor)) for y in outputs])
    with warnings.catch_warnings(action="ignore"):
        width = np.size(twin.predict(_ones(features)))
    return Regression(_as_matrix(first, width, features.dtype), width, first.name)


def _ones(features: Features) -> Any:
    from scipy import sparse

    row = np.ones((1, len(features)), features.dtype)
    return sparse.csr_matrix(row) if features.is_sparse else row


def _as_matrix(y: Output, width: int, dtype: DType) -> Tensor:
    return y.tensor.cast(dtype).reshape(-1, width)


def _outputs(step: Any, features: Features) -> list[Output]:
    for rows in (getattr(step, name, None) for name in _TYPICAL):
        if isinstance(rows, np.ndarray) and rows.shape[-1:] == (len(features),):
            features.note_typical(np.atleast_2d(rows)[:64])
    features.graph.is_approximate = True
    model = _in_float64(step, len(features)) if features.dtype == FLOAT64 else None
    x = validated(step, features).matrix(FLOAT64 if model else FLOAT32)
    return inline(model or convert(step, FLOAT32, len(features)), x)


def _in_float64(step: Any, width: int) -> onnx.ModelProto | None:
    """Unless the converter fails at that, mixes its types, or uses operators that hold float32."""
    try:
        model = convert(step, FLOAT64, width)
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except (UnsupportedError, onnx.shape_inference.InferenceError):
        return None
    return None if any(map(_rounds, model.graph.node)) else model


def _rounds(node: onnx.NodeProto) -> bool:
    return node.domain == ML and node.op_type not in ("ArrayFeatureExtractor", "ZipMap")


def convert(step: Any, dtype: DType, width: int, options: Any = None) -> onnx.ModelProto:
    with needs("estimators"):
        from skl2onnx import convert_sklearn
        from skl2onnx.common import data_types as types
    kinds = {FLOAT32: types.FloatTensorType, FLOAT64: types.DoubleTensorType}
    port = kinds.get(dtype, types.StringTensorType)([None, width])
    try:
        with warnings.catch_warnings(action="ignore"):
            return convert_sklearn(
                step, "step", [("X", port)], target_opset={"": OPSETS[""], ML: 3}, options=options
            )
    except Exception as error:  # converters raise every kind
        is_unknown = type(error).__name__ in ("MissingConverter", "MissingShapeCalculator")
        fault = (
            "has no converter, here or in skl2onnx."
            if is_unknown
            else f"fails in skl2onnx: {error}"
        )
        raise UnsupportedError(f"{type(step).__name__} {fault}") from error


def inline(model: onnx.ModelProto, x: Tensor) -> list[Output]:
    """Adds the model's nodes to the graph of `x`, which they then read."""
    graph, names = x.graph, [port.name for port in model.graph.output]
    own = onnx.compose.add_prefix_graph(model.graph, graph.fresh("skl2onnx") + "/")
    graph.functions.update({(body.domain, body.name): body for body in model.functions})
    graph.opsets = {entry.domain: entry.version for entry in model.opset_import} | graph.opsets
    graph.constants += own.initializer
    graph.nodes.append(onnx.helper.make_node("Identity", [x.name], [own.input[0].name]))
    for node in own.node:  # probabilities stay a matrix, as the estimator's are
        is_map = node.op_type == "ZipMap"
        graph.nodes.append(
            onnx.helper.make_node("Identity", node.input, node.output) if is_map else node
        )
    return [_output(x, name, port) for name, port in zip(names, own.output, strict=True)]


def _output(x: Tensor, name: str, port: onnx.ValueInfoProto) -> Output:
    kind = port.type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type) if kind.elem_type else FLOAT64
    shape = "N", *(size.dim_value or None for size in kind.shape.dim[1:])
    y = Tensor(x.graph, port.name, dtype)
    if dtype.kind == "f":  # some converters declare another type than their operators give
        y = y.apply("Cast", to=onnx.helper.np_dtype_to_tensor_dtype(dtype))
    return Output(name, y, shape)
