"""Primitives that steer a run: control flow, and what only the call can tell."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from onnxjit.errors import InputError
from onnxjit.ir.graph import Graph, Primitive, concrete
from onnxjit.ir.guard import Variant
from onnxjit.ir.sizes import Bindings, Shape, Symbol
from onnxjit.ir.types import INT64, UNKNOWN, Array, TensorType, Type
from onnxjit.support.sealed import Sealed

Region: TypeAlias = Callable[..., Sequence[Any]]  # (bindings, *inputs) to outputs


@dataclass(frozen=True)
class BindSize(Primitive):
    """Makes computed counts, one in each operand, into sizes that later shapes may use."""

    symbols: tuple[Symbol, ...]

    def infer(self, *inputs: Type) -> tuple[Type, ...]:
        return ()

    def evaluate(self, bindings: Bindings, /, *inputs: Any) -> list[Any]:
        for symbol, count in zip(self.symbols, inputs, strict=True):
            bindings[symbol] = max(count.item(), 0)
        return []

    def binds(self) -> tuple[Symbol, ...]:
        return self.symbols

    def describe(self) -> str:
        return ", ".join(map(str, self.symbols))


@dataclass(frozen=True)
class Control(Primitive):
    """Runs regions. `run` holds the logic, so evaluated and compiled regions share it."""

    types: tuple[Type, ...]
    fresh: tuple[Symbol, ...]  # the sizes in `types` that depend on which way control went

    def infer(self, *inputs: Type) -> tuple[Type, ...]:
        return self.types

    def binds(self) -> tuple[Symbol, ...]:
        return self.fresh

    def evaluate(self, bindings: Bindings, /, *inputs: Any) -> Sequence[Any]:
        regions = {name: graph.evaluate for name, graph in self.regions().items()}
        return self.run(regions, bindings, *inputs)

    def run(self, regions: Mapping[str, Region], bindings: Bindings, *inputs: Any) -> Sequence[Any]:
        raise NotImplementedError


@dataclass(frozen=True)
class If(Control):
    """Runs one of two regions. Operands: the condition, then the inputs of both branches."""

    then: Graph
    otherwise: Graph

    def run(self, regions: Mapping[str, Region], bindings: Bindings, *inputs: Any) -> Sequence[Any]:
        return regions["then" if inputs[0].item() else "otherwise"](bindings, *inputs[1:])


@dataclass(frozen=True)
class Loop(Control):
    """Runs a region again and again.

    Operands: the most trips, the condition, the carried values, then those that stay fixed.
    The body takes the same with the trip's number first. It gives the condition, the carried
    values, and slices that are stacked into the remaining results.
    """

    carried: int
    body: Graph
    subject: str  # for errors
    empty: tuple[TensorType, ...]  # the stacked results of no trips

    def run(self, regions: Mapping[str, Region], bindings: Bindings, *inputs: Any) -> Sequence[Any]:
        split = 1 + self.carried
        state, fixed = inputs[1 : 1 + split], inputs[1 + split :]
        state = tuple(map(copy.copy, state))  # results never alias operands
        slices = []
        for trip in range(inputs[0].item()):
            if not state[0].item():
                break
            results = regions["body"](bindings, np.array(trip, INT64), *state, *fixed)
            state = tuple(results[:split])
            slices.append(results[split:])
        if slices:
            return [*state[1:], *map(self._stack, zip(*slices, strict=True))]
        return [*state[1:], *(np.empty(concrete(y.shape, bindings), y.dtype) for y in self.empty)]

    def _stack(self, slices: Sequence[Array]) -> Array:
        if len({piece.shape for piece in slices}) > 1:
            raise InputError(f"{self.subject}: a stacked output changes shape between trips.")
        return np.stack(slices)


class Rest(Protocol):
    """The nodes that follow a graph break, as the frontend keeps them."""

    def lower(self, arrays: Sequence[Any], outer: Bindings) -> Variant: ...


@dataclass(frozen=True, eq=False)
class BreakPoint:
    """The place where a graph breaks. A runtime hands it to the compiler to get the rest."""

    reason: str
    rest: Sealed[Rest]


@dataclass(frozen=True)
class GraphBreak(Primitive):
    """The rest of a graph, which can be lowered only with a fact that the call has."""

    point: BreakPoint
    results: int
    needs: Shape  # the outer sizes that the rest may mention

    def infer(self, *inputs: Type) -> tuple[Type, ...]:
        return (UNKNOWN,) * self.results

    def evaluate(self, bindings: Bindings, /, *inputs: Any) -> list[Any]:
        graph, guard = self.point.rest.open().lower(inputs, bindings)
        inner = guard.bind(inputs, bindings)
        assert inner is not None
        return graph.evaluate(inner, *inputs)

    def describe(self) -> str:
        return f"until {self.point.reason} is known"
