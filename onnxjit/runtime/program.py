"""Loads a program and runs its stages in turn, and picks the variant that a call needs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from onnxjit.executable.program import Break, Executable, HostStep, Program, Segment, Stage
from onnxjit.ir.graph import Literal, shape_binder
from onnxjit.ir.sizes import Bindings
from onnxjit.runtime.backend import Backend
from onnxjit.runtime.stage import LoadedStage, Runner
from onnxjit.support.compiling import compiling

if TYPE_CHECKING:
    from onnxjit.ir.structure import BreakPoint

MAX_VARIANTS = 32


class LoadedProgram:
    """Takes C-ordered arrays of exactly its input types. Every output is a new object."""

    def __init__(self, program: Program, backend: Backend) -> None:
        self.inputs, self.outputs = program.inputs, program.outputs
        self.stages = [_load(stage, backend) for stage in program.stages]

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
        ports = [(stage.inputs, stage.outputs) for stage in self.stages if not stage.binds]
        is_whole = len(self.stages) == 1 and ports == [(self.inputs, self.outputs)]
        self._only = self.stages[0] if is_whole else None

    def walk(self) -> Iterator[LoadedStage]:
        """Every stage, at any depth."""
        for stage in self.stages:
            yield stage
            for _, program in inner_programs(stage):
                yield from program.walk()

    def run(self, outer: Bindings, *inputs: Any) -> Sequence[Any]:
        return self.run_with(LoadedStage.run, outer, inputs)

    def run_with(
        self,
        run_stage: Callable[[LoadedStage, Bindings, Sequence[Any]], Sequence[Any]],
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
        """`run`, with as much done in advance as these sizes allow. The caller keeps it."""
        if only := self._only:
            return only.new_runner(bindings) if only.is_quick_to_plan else only.prepare(bindings)
        if any(stage.binds for stage in self.stages):
            return partial(self.run, bindings)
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


class Variant(NamedTuple):
    """An executable, and its program as loaded."""

    executable: Executable
    program: LoadedProgram


class Variants:
    """What a model, or its rest after a graph break, has been compiled to so far."""

    def __init__(self, backend: Backend, point: BreakPoint | None = None) -> None:
        self.backend, self._point = backend, point
        self.known: list[Variant] = []  # the latest is last

    def add(self, executable: Executable) -> LoadedProgram:
        program = LoadedProgram(executable.program, self.backend)
        self.known = [*self.known[-MAX_VARIANTS + 1 :], Variant(executable, program)]
        return program

    def select(self, inputs: Sequence[Any], outer: Bindings) -> tuple[LoadedProgram, Bindings]:
        if found := self.find(inputs, outer):
            return found
        with compiling("optimising the graph for this call"):
            if found := self.find(inputs, outer):  # another thread may have been at it
                return found
            reason = "the first call to get here"
            if self.known:
                reason = self.known[0].executable.guard.objection(inputs, outer)
            executable = self.backend.compiler.variant(self._point, inputs, outer, reason)
            bindings = executable.guard.bind(inputs, outer)
            assert bindings is not None, "a call fails the guard that was made for it"
            return self.add(executable), bindings

    def run(self, outer: Bindings, *inputs: Any) -> Sequence[Any]:
        program, bindings = self.select(inputs, outer)
        return program.run(bindings, *inputs)

    def find(self, inputs: Sequence[Any], outer: Bindings) -> tuple[LoadedProgram, Bindings] | None:
        for executable, program in self.known:
            if (bindings := executable.guard.bind(inputs, outer)) is not None:
                return program, bindings
        return None


class HostStage(LoadedStage):
    """A host step, with the programs of its regions."""

    def __init__(self, step: HostStep, backend: Backend) -> None:
        from onnxjit.runtime import host  # which most models never need

        super().__init__(step)
        self.step, self.binds, self._on_host = step, bool(step.op.binds()), backend.on_host
        self.regions = {name: LoadedProgram(own, backend) for name, own in step.regions.items()}
        regions = {name: program.run for name, program in self.regions.items()}
        self._runner = host.host_runner(step, regions, backend.definitions)
        self._shares_sizes = host.shares_sizes(step)

    def prepare(self, bindings: Bindings) -> Runner:
        return self.new_runner(bindings) if self._shares_sizes else super().prepare(bindings)

    def new_runner(self, bindings: Bindings) -> Runner:
        return self._on_host(self._runner(bindings))


class BreakStage(LoadedStage):
    """A graph break, with the variants of what follows it."""

    def __init__(self, step: Break, backend: Backend) -> None:
        super().__init__(step)
        self.step, self.rest, self._on_host = step, Variants(backend, step.point), backend.on_host

    def new_runner(self, bindings: Bindings) -> Runner:
        return self._on_host(partial(self.rest.run, bindings))

    prepare = new_runner  # the rest sees all the call's sizes


def inner_programs(stage: LoadedStage) -> list[tuple[str, LoadedProgram]]:
    """Those that a stage runs, each with a title."""
    if isinstance(stage, BreakStage):
        return [("the rest", variant.program) for variant in stage.rest.known]
    return list(stage.regions.items()) if isinstance(stage, HostStage) else []


def _load(stage: Stage, backend: Backend) -> LoadedStage:
    if isinstance(stage, Segment):
        return backend.load(stage)
    if isinstance(stage, Break):
        return BreakStage(stage, backend)
    assert isinstance(stage, HostStep)
    return HostStage(stage, backend)


def _literals(stage: LoadedStage) -> list[Literal]:
    return [value for value in stage.inputs if isinstance(value, Literal)]


def _picker(slots: Sequence[int]) -> Callable[[list[Any]], Sequence[Any]]:
    if len(slots) > 1:
        return itemgetter(*slots)
    return itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))
