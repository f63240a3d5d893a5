"""Each library's usual way to ONNX."""

from __future__ import annotations

import contextlib
import copy
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from onnxjit.errors import InputError, OnnxJitError, UnsupportedError
from onnxjit.extras import needs
from onnxjit.runtime import tables
from onnxjit.schema import Schema


def library_of(estimator: Any) -> str | None:
    libraries = {kind.__module__.partition(".")[0] for kind in type(estimator).__mro__}
    return next((name for name in _CONVERTERS if name in libraries), None)


def convert(estimator: Any, rows: Any) -> onnx.ModelProto:
    name = type(estimator).__name__
    if not (library := library_of(estimator)):
        raise InputError(f"{name} is not a model of scikit-learn, LightGBM, XGBoost or CatBoost.")
    if not tables.is_frame(rows):
        rows = np.asarray(rows)
        if rows.ndim != 2 and not (rows.ndim == 1 and rows.dtype.kind in "OU"):
            raise InputError("example_rows must be a data frame, a dense matrix, or some texts.")
    if not len(rows):
        raise InputError("example_rows is empty. Pass some of the rows that the model was fit on.")
    with needs("estimators"):
        import onnxmltools  # noqa: F401
        import skl2onnx  # noqa: F401
    try:
        model = _CONVERTERS[library](estimator, rows)
    except OnnxJitError:
        raise
    except Exception as error:  # converters raise every kind
        raise UnsupportedError(f"{name} cannot be converted to ONNX: {error}") from error
    for node in model.graph.node:
        if node.op_type == "ZipMap":  # so that probabilities are a matrix, as the estimator's are
            node.CopyFrom(onnx.helper.make_node("Identity", node.input, node.output))
    names: list[str] = []
    if tables.is_frame(rows) and _width(model) == rows.shape[1]:
        names = _column_names(estimator, rows)
    schema = Schema(tuple(names), reads_values=library == "sklearn")
    for key, value in schema.properties().items():
        model.metadata_props.add(key=key, value=value)
    return model


def _width(model: onnx.ModelProto) -> int | None:
    """The columns of the model's one matrix, if it has just that."""
    (first, *others) = model.graph.input
    return None if others else first.type.tensor_type.shape.dim[-1].dim_value


def _column_names(estimator: Any, frame: Any) -> list[str]:
    """In the order of fitting, if the estimator knows it."""
    names = list(tables.as_table(frame).header)
    with contextlib.suppress(AttributeError, InputError):
        names = tables.find(estimator.feature_names_in_, names)
    return list(map(str, names))


def _matrix(rows: Any) -> list[tuple[str, Any]]:
    from onnxmltools.convert.common.data_types import FloatTensorType

    return [("X", FloatTensorType([None, rows.shape[1]]))]


def _lightgbm(estimator: Any, rows: Any) -> onnx.ModelProto:
    from onnxmltools import convert_lightgbm

    if getattr(estimator, "booster_", estimator).pandas_categorical:
        raise UnsupportedError(
            "LightGBM turned this model's pandas categories into codes, which its converter omits. "
            "Fit it on the codes, and name those columns in categorical_feature."
        )
    return convert_lightgbm(estimator, initial_types=_matrix(rows))


def _xgboost(estimator: Any, rows: Any) -> onnx.ModelProto:
    from onnxmltools import convert_xgboost

    estimator = copy.deepcopy(estimator)  # the converter reads only features with no name or type
    booster = estimator.get_booster() if hasattr(estimator, "get_booster") else estimator
    if "c" in (booster.feature_types or ()):
        raise UnsupportedError(
            "XGBoost's converter lacks categorical splits. Encode the categories."
        )
    booster.feature_names = booster.feature_types = None
    return convert_xgboost(estimator, initial_types=_matrix(rows))


def _catboost(estimator: Any, rows: Any) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        estimator.save_model(path := str(Path(folder, "model.onnx")), format="onnx")
        return onnx.load(path)


def _scikit_learn(estimator: Any, rows: Any) -> onnx.ModelProto:
    from skl2onnx import convert_sklearn, get_latest_tested_opset_version
    from skl2onnx.common.data_types import FloatTensorType, StringTensorType
    from sklearn.compose import ColumnTransformer

    def port(is_text: bool, *shape: int) -> Any:
        return (StringTensorType if is_text else FloatTensorType)([None, *shape])

    parts = [estimator, *estimator.get_params().values()]
    for part in parts:
        _teach_skl2onnx(part)
    if not tables.is_frame(rows):
        ports = [("X", port(_is_text(rows), *rows.shape[1:]))]
    else:
        texts = {name: _is_text(np.asarray(rows[name])) for name in tables.as_table(rows).header}
        if any(isinstance(part, ColumnTransformer) for part in parts):
            ports = [(str(name), port(is_text, 1)) for name, is_text in texts.items()]
        else:
            ports = [("X", port(all(texts.values()), len(texts)))]
    opsets = {"": get_latest_tested_opset_version(), "ai.onnx.ml": 3}  # as boosted parts need
    model = convert_sklearn(estimator, initial_types=ports, target_opset=opsets)
    read = {name for node in model.graph.node for name in node.input}
    for unused in [given for given in model.graph.input if given.name not in read]:
        model.graph.input.remove(unused)
    return model


def _is_text(values: Any) -> bool:
    return values.dtype.kind in "OU" and any(isinstance(item, str) for item in values.flat)


def _teach_skl2onnx(part: Any) -> None:
    """It converts a pipeline that holds a boosted model only once it is given that converter."""
    from skl2onnx import update_registered_converter
    from skl2onnx.common import shape_calculator

    if (library := library_of(part)) == "lightgbm":
        from onnxmltools.convert.lightgbm.operator_converters.LightGbm import (
            convert_lightgbm as converter,
        )
    elif library == "xgboost":
        from onnxmltools.convert.xgboost.operator_converters.XGBoost import (
            convert_xgboost as converter,
        )
    else:
        return
    shapes, options = shape_calculator.calculate_linear_regressor_output_shapes, None
    if hasattr(part, "predict_proba"):
        shapes = shape_calculator.calculate_linear_classifier_output_shapes
        options = {"nocl": [True, False], "zipmap": [True, False, "columns"]}
    if not _is_known(type(part)):
        alias = library + type(part).__name__
        update_registered_converter(type(part), alias, shapes, converter, options=options)


def _is_known(kind: type) -> bool:
    from skl2onnx import get_model_alias

    try:
        return bool(get_model_alias(kind))
    except RuntimeError:
        return False


# Boosted models derive from scikit-learn's classes too, so it comes last.
_CONVERTERS = {
    "lightgbm": _lightgbm,
    "xgboost": _xgboost,
    "catboost": _catboost,
    "sklearn": _scikit_learn,
}
