"""Converts a scikit-learn transformer to a graph with an operator that ONNX lacks, and runs it."""

from typing import Any

import numpy as np
from skl2onnx import to_onnx, update_registered_converter
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.datasets import load_iris

import onnxjit

OPSET = 17


class Decorrelate(TransformerMixin, BaseEstimator):
    """Whitens each batch by the eigenvectors of that batch's own covariance."""

    def fit(self, x: Any, y: Any = None) -> "Decorrelate":
        self.n_features_in_ = x.shape[1]
        return self

    def transform(self, x: Any) -> Any:
        centred = x - x.mean(axis=0)
        values, vectors = np.linalg.eigh(centred.T @ centred / len(x))
        return centred @ (vectors / np.sqrt(values)) @ vectors.T


def same_shape(operator: Any) -> None:
    operator.outputs[0].type = operator.inputs[0].type


def convert(scope: Any, operator: Any, container: Any) -> None:
    def node(kind: str, *inputs: str, **attributes: Any) -> str:
        name = scope.get_unique_variable_name(kind)
        container.add_node(kind, list(inputs), name, op_version=OPSET, **attributes)
        return name

    x = operator.inputs[0].full_name
    centred = node("Sub", x, node("ReduceMean", x, axes=[0]))
    rows = node("CastLike", node("Shape", x, end=1), x)
    covariance = node("Div", node("MatMul", node("Transpose", centred), centred), rows)

    values, vectors = map(scope.get_unique_variable_name, ("values", "vectors"))
    container.add_node("Eig", covariance, [values, vectors], "onnxcustom", 1, eigv=1)

    whitened = node("MatMul", centred, node("Div", vectors, node("Sqrt", values)))
    back = node("Transpose", vectors)
    container.add_node("MatMul", [whitened, back], operator.outputs[0].full_name, op_version=OPSET)


@onnxjit.custom_op("onnxcustom", "Eig", overwrite=True)
def eig(x: Any, *, eigv: bool = False) -> Any:
    values, vectors = np.linalg.eig(x)
    return (values.real, vectors.real) if eigv else values.real


update_registered_converter(Decorrelate, "Decorrelate", same_shape, convert)
flowers = load_iris().data
transformer = Decorrelate().fit(flowers)
f = onnxjit.compile(to_onnx(transformer, flowers[:1], target_opset={"": OPSET, "onnxcustom": 1}))

error = np.abs(f(flowers) - transformer.transform(flowers)).max()
print(f.explain(), end="\n\n")
print(f"The largest difference from scikit-learn is {error:.1e}")
