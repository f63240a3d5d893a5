"""Has skl2onnx convert one step, and joins its graph to ours."""

from __future__ import annotations

import sys
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from onnxjit.errors import OnnxJitError, UnsupportedError
from onnxjit.extras import needs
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
from onnxjit.importers.sklearn.traits import CLASSIFIER_OUTPUTS, for_arrays, is_a, validated
from onnxjit.ir.types import FLOAT32, FLOAT64, INT64, STRING, DType

# The attributes in which estimators keep rows like those that they were fit on.
_TYPICAL = "support_vectors_ _fit_X X_train_ cluster_centers_ means_ theta_ mean_".split()
# scikit-learn's default pattern for words. RE2's own class for them is only ASCII.
_WORDS, _WORDS_IN_RE2 = r"(?u)\b\w\w+\b", r"[\pL\pN_]{2,}"


def has_own_converter(kind: type) -> bool:
    """Whether the user has registered one with skl2onnx."""
    converters = sys.modules.get("skl2onnx._supported_operators")
    return converters is not None and kind in converters.sklearn_operator_name_map


def transform(step: Any, features: Features) -> Features:
    is_text, twin = is_a(step, "_VectorizerMixin"), for_arrays(step)
    y = _convert(twin, features)[-1]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        sample = twin.transform(["a"] if is_text else _ones(features))
    result = features.holding(
        _as_floats(y, features.dtype).reshape(0, sample.shape[1]), sample.shape[1]
    )
    return replace(result, is_sparse=hasattr(sample, "tocoo"))


def predict(estimator: Any, features: Features) -> Prediction:
    twin, classes = for_arrays(estimator), getattr(estimator, "classes_", None)
    if isinstance(classes, np.ndarray) and hasattr(estimator, "predict"):
        vars(twin)["classes_"] = np.arange(len(classes))  # so that its label is its choice
    first, *others = outputs = _convert(twin, features)
    if isinstance(classes, np.ndarray) and len(outputs) == 2 and first.shape[1:] == ():
        return _classification(estimator, first.tensor, others[0])
    if not others:
        width = np.size(twin.predict(_ones(features)))
        return Regression(_as_floats(first, features.dtype).reshape(0, width), width, first.name)
    guard = features.graph.guarded
    return Finished([y._replace(tensor=guard(y.tensor)) for y in outputs])


def _classification(estimator: Any, choice: Tensor, scores: Output) -> Classification:
    classes, y = as_labels(estimator.classes_), _as_floats(scores, FLOAT64)
    if hasattr(estimator, "predict_proba"):
        return Classification(classes, choice.cast(INT64), y, None, CLASSIFIER_OUTPUTS)
    # skl2onnx's SVC scores the first of two classes, where scikit-learn's scores the second.
    decision = y.columns([0]) if len(classes) == 2 else y
    return _RawScores(classes, choice.cast(INT64), None, decision, CLASSIFIER_OUTPUTS)


class _RawScores(Classification):
    """A classifier whose two raw scores are in skl2onnx's order."""

    def scores(self) -> Tensor:
        return -super().scores() if len(self.classes) == 2 else super().scores()


def _ones(features: Features) -> Any:
    from scipy import sparse

    row = np.ones((1, len(features)), features.dtype)
    return sparse.csr_matrix(row) if features.is_sparse else row


def _as_floats(y: Output, dtype: DType) -> Tensor:
    """Some converters declare another type than their operators give."""
    return Tensor(y.tensor.graph, y.tensor.name, STRING).cast(dtype)


def _convert(step: Any, features: Features) -> list[Output]:
    if is_a(step, "_VectorizerMixin"):
        if source := features.columns[0].source:
            source.words += list(getattr(step, "vocabulary_", ()))
        return _joined(_model(step, STRING, 1), features.text(0))
    for rows in (getattr(step, name, None) for name in _TYPICAL):
        if isinstance(rows, np.ndarray) and rows.shape[-1:] == (len(features),):
            features.note_typical(np.atleast_2d(rows)[:64])
    dtype = features.dtype
    try:
        model = _model(step, dtype, len(features))
    except UnsupportedError:
        model = None
    # The operators of ai.onnx.ml hold float32, and onnxruntime runs few of them on anything else.
    if model is None or (dtype != FLOAT32 and any(map(_rounds, model.graph.node))):
        model = _model(step, dtype := FLOAT32, len(features))
    return _joined(model, validated(step, features).matrix(dtype))


def _rounds(node: onnx.NodeProto) -> bool:
    return node.domain == ML and node.op_type != "ArrayFeatureExtractor"


def _model(step: Any, dtype: DType, width: int) -> onnx.ModelProto:
    with needs("estimators"):
        from skl2onnx import convert_sklearn
        from skl2onnx.common import data_types as types
    kinds = {FLOAT32: types.FloatTensorType, FLOAT64: types.DoubleTensorType}
    port = kinds.get(dtype, types.StringTensorType)([None, width])
    options = {"tokenexp": _WORDS_IN_RE2} if getattr(step, "token_pattern", "") == _WORDS else None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return convert_sklearn(
                step, "step", [("X", port)], target_opset={"": OPSETS[""], ML: 3}, options=options
            )
    except OnnxJitError:
        raise
    except Exception as error:  # converters raise every kind
        cause = str(error).split(". It usually means")[0]
        raise UnsupportedError(f"skl2onnx cannot convert {type(step).__name__}: {cause}") from error


def _joined(model: onnx.ModelProto, x: Tensor) -> list[Output]:
    """Adds the model's nodes to the graph of `x`, which they then read."""
    graph, names = x.graph, [port.name for port in model.graph.output]
    own = onnx.compose.add_prefix_graph(model.graph, graph.fresh("skl2onnx") + "/")
    graph.is_approximate = True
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
    dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type) if kind.elem_type else x.dtype
    shape = "N", *(size.dim_value or None for size in kind.shape.dim[1:])
    y = Output(name, Tensor(x.graph, port.name, dtype), shape)
    return y._replace(tensor=_as_floats(y, dtype)) if dtype.kind == "f" else y
