"""A compiled graph: segments of kernels, and the host steps between them."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from onnxjit.ir import sizes
from onnxjit.ir.builder import make_node
from onnxjit.ir.graph import Graph, Literal, Node, Value, shape_binder, symbols
from onnxjit.ir.guard import Guard, Variant
from onnxjit.ir.jumps import needs_python
from onnxjit.ir.sizes import Bindings, Symbol
from onnxjit.ir.structure import BindSize, Control, GraphBreak, Host
from onnxjit.ir.text import Find, Recase, Split
from onnxjit.ir.types import TensorType
from onnxjit.runtime.engine import Engine
from onnxjit.runtime.partition import Kernels, partition
from onnxjit.runtime.segment import Runner
from onnxjit.support import limits
from onnxjit.support.compiling import compiling
from onnxjit.support.recent import remember

MAX_VARIANTS = 32


class Stage(ABC):
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    binds = False  # whether later stages need sizes that this one finds

    def __init__(self, needs: Iterable[Symbol]) -> None:
        self._needs = sorted(needs)
        self._runners: dict[tuple[int, ...], Runner] = {}

    def prepare(self, bindings: Bindings) -> Runner:
        """The function from this stage's inputs to its outputs, at these sizes."""
        key = tuple(map(bindings.__getitem__, self._needs))
        if not (run := self._runners.get(key)):
            own = dict(zip(self._needs, key, strict=True))
            run = remember(self._runners, key, self.new_runner(own))
        return run

    @abstractmethod
    def new_runner(self, bindings: Bindings) -> Runner: ...

    def run(self, bindings: Bindings, inputs: Sequence[Any]) -> Sequence[Any]:
        return self.prepare(bindings)(*inputs)


class KernelStage(Stage):
    def __init__(
        self, nodes: Sequence[Node], outputs: Sequence[Value], engine: Engine, on_host: bool = False
    ) -> None:
        """`on_host` is for kernels that the engine lacks."""
        self.nodes, self.on_host, self._engine = tuple(nodes), on_host, engine
        self.segment = (engine.host if on_host else engine).segment(nodes, outputs)
        self.inputs, self.outputs = self.segment.inputs, self.segment.outputs
        super().__init__(symbols(*nodes))

    def new_runner(self, bindings: Bindings) -> Runner:
        run = self.segment.runner(bindings)
        return self._engine.on_host(run) if self.on_host else run


class HostStage(Stage):
    def __init__(self, node: Node, engine: Engine) -> None:
        super().__init__(symbols(node).difference(node.op.binds()))
        self._shares_sizes = isinstance(
            node.op, Control | GraphBreak | BindSize
        )  # with the call itself
        self.node, self.inputs, self.outputs = node, node.inputs, node.outputs
        self.binds, self._engine = bool(node.op.binds()), engine
        self._evaluate = engine.evaluator(node.op)
        self.regions = {name: Program(graph, engine) for name, graph in node.op.regions().items()}
        self.rest = Specializer(node.op.lower, engine) if isinstance(node.op, GraphBreak) else None
        self._bytes = sum(
            value.tensor.nbytes
            for value in node.outputs
            if isinstance(value.type, TensorType) and symbols(value).isdisjoint(node.op.binds())
        )

    def prepare(self, bindings: Bindings) -> Runner:
        return self.new_runner(bindings) if self._shares_sizes else super().prepare(bindings)

    def new_runner(self, bindings: Bindings) -> Runner:
        limits.check_memory(sizes.evaluate(self._bytes, bindings))
        return self._engine.on_host(self._runner(bindings))

    def _runner(self, bindings: Bindings) -> Runner:
        op = self.node.op
        if self.rest:
            return partial(self.rest.run, bindings)
        if isinstance(op, Control):
            return partial(op.run, {name: p.run for name, p in self.regions.items()}, bindings)
        if isinstance(op, Host | Find | Recase | Split):
            return partial(self._evaluate, bindings)
        return lambda *inputs: [np.array(x, order="C") for x in self._evaluate(bindings, *inputs)]


class Program:
    """Takes C-ordered arrays of exactly its input types. Every output is a new object."""

    def __init__(self, graph: Graph, engine: Engine) -> None:
        graph = _with_own_outputs(graph)
        self.inputs, self.outputs = graph.inputs, graph.outputs
        self.is_remote = engine.is_remote
        self.stages = [_stage(part, engine) for part in partition(graph, engine.lacks)]

        # A call keeps its values in one list, which each stage extends with its outputs.
        slots = list(self.inputs)
        for stage in self.stages:
            slots += [*_literals(stage), *stage.outputs]
        place = {value: slot for slot, value in reversed(list(enumerate(slots)))}
        self._steps = [
            (s, _literals(s), _picker([place[v] for v in s.inputs]), shape_binder(s.outputs))
            for s in self.stages
        ]
        self._bind = shape_binder(self.inputs)
        self._results = _picker([place[value] for value in self.outputs])

    def run(self, outer: Bindings, *inputs: Any) -> Sequence[Any]:
        return self.run_with(Stage.run, outer, inputs)

    def run_with(
        self,
        run_stage: Callable[[Stage, Bindings, Sequence[Any]], Sequence[Any]],
        outer: Bindings,
        inputs: Sequence[Any],
    ) -> Sequence[Any]:
        bindings, values = dict(outer), list(inputs)
        self._bind(bindings, inputs)
        for stage, literals, pick, bind in self._steps:
            if literals:
                values += [literal.read(bindings) for literal in literals]
            results = run_stage(stage, bindings, pick(values))
            if stage.binds:
                bind(bindings, results)
            values += results
        return self._results(values)

    def prepare(self, bindings: Bindings) -> Runner:
        """`run`, with as much done in advance as these sizes allow."""
        if any(stage.binds for stage in self.stages):
            return partial(self.run, bindings)
        if len(self.stages) == 1:
            (only,) = self.stages
            if (only.inputs, only.outputs) == (self.inputs, self.outputs):
                return only.prepare(bindings)
        calls = [
            ([literal.read(bindings) for literal in literals], stage.prepare(bindings), pick)
            for stage, literals, pick, _ in self._steps
        ]
        results = self._results

        def run(*inputs: Any) -> Sequence[Any]:
            values = list(inputs)
            for literals, call, pick in calls:
                values += literals
                values += call(*pick(values))
            return results(values)

        return run


class Specializer:
    """The programs that one fragment has been compiled to, each under its guard."""

    def __init__(self, lower: Callable[[Sequence[Any], Bindings], Variant], engine: Engine) -> None:
        self._lower, self.engine = lower, engine
        self.variants: list[tuple[Guard, Program]] = []

    def add(self, graph: Graph, guard: Guard) -> Program:
        """Compiles a graph that has been through the passes."""
        program = Program(graph, self.engine)
        self.variants = [*self.variants[-MAX_VARIANTS + 1 :], (guard, program)]
        return program

    def select(self, inputs: Sequence[Any], outer: Bindings) -> tuple[Program, Bindings]:
        if found := self._find(inputs, outer):
            return found
        with compiling("optimising the graph for this call"):
            if found := self._find(inputs, outer):
                return found
            graph, guard = self._lower(inputs, outer)
            bindings = guard.bind(inputs, outer)
            assert bindings is not None, "a call fails the guard that was made for it"
            return self.add(self.engine.optimize(graph, set(bindings)), guard), bindings

    def run(self, outer: Bindings, *inputs: Any) -> Sequence[Any]:
        program, bindings = self.select(inputs, outer)
        return program.run(bindings, *inputs)

    def _find(self, inputs: Sequence[Any], outer: Bindings) -> tuple[Program, Bindings] | None:
        for guard, program in self.variants:
            if (bindings := guard.bind(inputs, outer)) is not None:
                return program, bindings
        return None


def _stage(part: Kernels | Node, engine: Engine) -> Stage:
    if isinstance(part, Kernels):
        return KernelStage(*part, engine)
    if engine.lacks(part) and not needs_python(part):
        return KernelStage([part], part.outputs, engine, on_host=True)
    return HostStage(part, engine)


def _with_own_outputs(graph: Graph) -> Graph:
    """Copies each output that is an input, a constant, or another output."""
    nodes, outputs = list(graph.nodes), []
    unclaimed = {value for node in nodes for value in node.outputs}
    for value in graph.outputs:
        if value not in unclaimed:
            nodes.append(make_node(Host("copy", copy.copy, (value.type,)), [value]))
        outputs.append(value if value in unclaimed else nodes[-1].output)
        unclaimed.discard(value)
    return Graph(graph.inputs, tuple(nodes), tuple(outputs))


def _literals(stage: Stage) -> list[Literal]:
    return [value for value in stage.inputs if isinstance(value, Literal)]


def _picker(slots: Sequence[int]) -> Callable[[list[Any]], Sequence[Any]]:
    if len(slots) > 1:
        return itemgetter(*slots)
    return itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))
