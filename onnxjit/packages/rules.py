"""What a package's metadata and model must say of each other."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from onnxjit.errors import ModelError
from onnxjit.frontend.model import OnnxGraph
from onnxjit.function.callable import Function
from onnxjit.ir.sizes import show
from onnxjit.ir.types import FLOAT32, FLOAT64, STRING
from onnxjit.packages.classes import classes_of
from onnxjit.packages.contents import Contents
from onnxjit.packages.images import AXES, Images
from onnxjit.packages.tasks import (
    ClusterDistance,
    ClusterProbability,
    Prediction,
    Ranking,
    Task,
    Values,
)
from onnxjit.ports import Declaration, Port

FUNCTIONS = "classification", "regression", "clustering", "feature_extraction"
LABEL, PROBABILITY = "classificationLabelOutput", "classificationProbOutput"
CLUSTERS: dict[str, type[ClusterDistance | ClusterProbability]] = {
    "clusteringDistanceOutput": ClusterDistance,
    "clusteringProbOutput": ClusterProbability,
}


def function_of(metadata: Mapping[str, Any]) -> str:
    if "function" not in metadata:
        raise ModelError(f"metadata.json needs 'function', one of {show(FUNCTIONS)}.")
    if (function := str(metadata["function"]).strip().lower()) not in FUNCTIONS:
        raise ModelError(f"'function' is {metadata['function']!r}, not one of {show(FUNCTIONS)}.")
    return function


def images_of(metadata: Mapping[str, Any], inputs: Sequence[Port]) -> Images | None:
    """Checks the inputs, and says how image files become one, if they can."""
    if not inputs:
        raise ModelError("the model has no input, so it cannot score rows.")
    for port in inputs:
        if port.shape is None or len(port.shape) not in (2, 4):
            shape = "no fixed rank" if port.shape is None else f"shape {show(port.shape)}"
            raise ModelError(
                f"input {port.name!r} has {shape}: it needs 2 dimensions, or 4 for images."
            )
    if all(len(port.shape or ()) == 2 for port in inputs):
        return None
    if (function := function_of(metadata)) not in ("classification", "feature_extraction"):
        raise ModelError(f"images are for classification and feature_extraction, not {function}.")
    port, *others = inputs
    if others or port.dtype == STRING:
        raise ModelError("a model of images must have one numeric input.")
    names = metadata.get("inputTensorDimNames")
    axes = tuple(str(name).strip().lower() for name in names) if isinstance(names, list) else ()
    if sorted(axes) != sorted(AXES) or axes[0] != "batch":
        raise ModelError(
            f"'inputTensorDimNames' must list {show(AXES)} in the order of the input's dimensions, "
            "batch first."
        )
    if metadata.get("channel", 3) != 3:
        raise ModelError(f"images must have 3 channels, but 'channel' is {metadata['channel']!r}.")
    sizes = dict(zip(axes, port.shape or (), strict=True))
    for axis in AXES[1:]:
        if type(size := metadata.get(axis)) is not int or size < 1:
            raise ModelError(f"a model of images needs {axis!r}, a whole number, in metadata.json.")
        if isinstance(sizes[axis], int) and sizes[axis] != size:
            raise ModelError(f"{axis!r} is {size}, but input {port.name!r} has {sizes[axis]}.")
    batch = sizes["batch"] if isinstance(sizes["batch"], int) else None
    unapplied = [field for field in ("mean", "scale", "inputChannel") if field in metadata]
    return Images(axes, metadata["height"], metadata["width"], batch, unapplied)


class Outputs:
    """The model's outputs as inferred, and the fields that name them."""

    def __init__(self, contents: Contents, graph: OnnxGraph, model: Function) -> None:
        self._contents, self._metadata, self._graph = contents, contents.metadata, graph
        self._batches = {port.shape[0] for port in model.inputs if port.shape}
        self._ports = {port.name: port for port in model.outputs}
        self._declared: dict[str, Declaration] = {port.name: port for port in graph.outputs}

    def task(self) -> Task:
        match function_of(self._metadata):
            case "regression":
                return Values(self._matrix("regressionOutput", "1"), is_single=True)
            case "feature_extraction":
                return Values(self._matrix("featureExtractionOutput", "length"), is_single=False)
            case "clustering":
                if len(fields := [field for field in CLUSTERS if self._metadata.get(field)]) != 1:
                    raise ModelError(f"clustering needs exactly one of {show(CLUSTERS)}.")
                return Ranking(self._matrix(fields[0], "clusters"), CLUSTERS[fields[0]])
        return self._classification()

    def _classification(self) -> Ranking:
        maps = [name for name, port in self._declared.items() if port.containers == ("seq", "map")]
        tensors = [name for name in self._ports if self._is_tensor(name)]
        label = None if tensors == list(self._ports) == tensors[:1] else self._named(LABEL)
        if label and label not in tensors:
            raise ModelError(f"{LABEL!r} must name a tensor, and {label!r} is not one.")
        if len(self._ports) == 2 and len(maps) == len(tensors) == 1:
            if self._named(PROBABILITY) not in (None, *maps):
                raise ModelError(f"{PROBABILITY!r} must name the sequence of maps, {maps[0]!r}.")
            return Ranking(maps[0], Prediction)
        name = self._required(PROBABILITY)
        if name in maps:
            return Ranking(name, Prediction)
        shape = self._ports[self._matrix(PROBABILITY, "classes", ones=2)].shape
        count = shape[1] if shape and isinstance(shape[1], int) else None
        if label:
            return self._labelled(name, self._ports[label], count)
        if not (labels := self._contents.labels):
            alternative = f" or {LABEL!r}" * (len(self._ports) > 1)
            raise ModelError(f"the classes have no names: it needs label.txt{alternative}.")
        if count not in (None, len(labels)):
            raise ModelError(
                f"label.txt has {len(labels)} labels, but {name!r} has {count} classes."
            )
        return Ranking(name, Prediction, labels)

    def _labelled(self, scores: str, label: Port, count: int | None) -> Ranking:
        """A label output names every class, or else each row's best."""
        shape = self._ports[scores].shape
        if not (shape and label.shape in (shape[:1], (shape[0], 1))):
            return Ranking(scores, Prediction, names_output=label.name)
        names = classes_of(self._graph, label, scores, count) if count else None
        return Ranking(scores, Prediction, names, best_output=label.name)

    def _is_tensor(self, name: str) -> bool:
        return not self._declared[name].containers

    def _named(self, field: str) -> str | None:
        name = self._metadata.get(field) or None
        if name is not None and name not in list(self._ports):
            raise ModelError(f"{field!r} is {name!r}, but the outputs are {list(self._ports)}.")
        return name

    def _required(self, field: str) -> str:
        first, *others = self._ports
        if not (name := self._named(field)) and others:
            raise ModelError(f"{field!r} is required, to choose among {list(self._ports)}.")
        return name or first

    def _matrix(self, field: str, columns: str, ones: int = 0) -> str:
        """The name of a float tensor [batch, columns], which so many sizes of 1 may follow."""
        port = self._ports[self._required(field)]
        subject = f"output {port.name!r}, the {field!r},"
        if not self._is_tensor(port.name):
            raise ModelError(f"{subject} must be a tensor.")
        if port.dtype is not None and port.dtype not in (FLOAT32, FLOAT64):
            raise ModelError(f"{subject} must hold float or double, not {port.dtype}.")
        if (shape := port.shape) is not None:
            singles = shape[1 if columns == "1" else 2 :]
            if not 2 <= len(shape) <= 2 + ones or any(
                isinstance(n, int) and n != 1 for n in singles
            ):
                raise ModelError(f"{subject} has shape {show(shape)}, not [batch, {columns}].")
            if isinstance(shape[0], int) and shape[0] not in self._batches:
                raise ModelError(
                    f"{subject} has shape {show(shape)}, but needs a row for each row of a batch."
                )
        return port.name
