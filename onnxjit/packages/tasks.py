"""Turns a model's outputs into what a package's function promises."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from onnxjit.errors import InputError, ModelError
from onnxjit.ir.sizes import show
from onnxjit.ir.types import Array
from onnxjit.scores import Scores


class Prediction(NamedTuple):
    """A label that a classifier gives to a row."""

    label: Any
    probability: float


class ClusterDistance(NamedTuple):
    """How far a row is from a cluster."""

    cluster: int
    distance: float


class ClusterProbability(NamedTuple):
    """How likely a row is to be in a cluster."""

    cluster: int
    probability: float


@dataclass(frozen=True)
class Values:
    """A regression's value or a feature vector for each row."""

    output: str
    is_single: bool

    def finish(self, outputs: Mapping[str, Any], rows: int, top: int | None) -> Array:
        matrix = _matrix(self.output, outputs[self.output], rows, 1 if self.is_single else None)
        return matrix[:, 0] if self.is_single else matrix


@dataclass(frozen=True)
class Ranking:
    """The best columns of each row, the first on ties."""

    output: str
    kind: type[Prediction | ClusterDistance | ClusterProbability]
    names: Sequence[Any] | None = None  # of the columns
    names_output: str | None = None  # which holds them instead
    best_output: str | None = None  # which holds the name of each row's best column only

    def finish(self, outputs: Mapping[str, Any], rows: int, top: int | None) -> list[list[Any]]:
        columns = None if self.names is None else len(self.names)
        scores = _matrix(self.output, outputs[self.output], rows, columns)
        keys = scores if self.kind is ClusterDistance else -scores
        order = np.argsort(keys, axis=1, kind="stable")[:, :top]
        if (names := self._names(outputs, scores)) is not None:
            chosen = np.take_along_axis(names, order, 1)
        else:
            order, chosen = order[:, :1], self._best(outputs, rows, top)
        pairs = zip(chosen.tolist(), np.take_along_axis(scores, order, 1).tolist(), strict=True)
        return [list(map(self.kind, *row)) for row in pairs]

    def _best(self, outputs: Mapping[str, Any], rows: int, top: int | None) -> Array:
        """The one label of each row, which is all that can be given."""
        assert self.best_output
        if top not in (None, 1):
            raise InputError(
                f"{self.best_output!r} names only the best class. Pass top=1, or name the classes "
                "in label.txt and take 'classificationLabelOutput' out of metadata.json."
            )
        return _matrix(self.best_output, outputs[self.best_output].reshape(-1, 1), rows, 1)

    def _names(self, outputs: Mapping[str, Any], scores: Array) -> Array | None:
        names: Any = self.names
        if isinstance(outputs[self.output], Scores):
            names = outputs[self.output].classes
        elif self.names_output:
            names = outputs[self.names_output]
        elif self.kind is not Prediction:
            names = range(scores.shape[1])
        if names is None:
            return None
        if np.shape(names) not in (scores.shape, scores.shape[1:], (1, scores.shape[1])):
            raise ModelError(
                f"{self.names_output!r} has shape {show(np.shape(names))}, which does not name "
                f"{scores.shape[1]} classes."
            )
        return np.broadcast_to(np.array(names, object), scores.shape)


Task: TypeAlias = Values | Ranking


def _matrix(name: str, output: Any, rows: int, columns: int | None) -> Array:
    """Some shapes are known only now."""
    y = np.asarray(output)
    if y.ndim < 2 or set(y.shape[2:]) - {1} or columns not in (None, y.shape[1]):
        raise ModelError(f"{name!r} has shape {show(y.shape)}, not [batch, {columns or 'length'}].")
    if len(y) != rows:
        raise ModelError(f"{name!r} has {len(y):,} rows, but needs one for each of {rows:,}.")
    return y.reshape(y.shape[:2])
