"""A stage of a program, loaded and ready to be prepared for a call's sizes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from onnxjit.executable.program import Segment, Stage, Summary
from onnxjit.ir.sizes import Bindings
from onnxjit.ir.types import Array
from onnxjit.support.recent import remember, remember_if_repeated

Runner: TypeAlias = Callable[..., Sequence[Any]]  # from inputs to outputs, at known sizes


class Timing(NamedTuple):
    """The time of one kernel in one call."""

    node: Summary
    strategy: str
    runs: int
    seconds: float  # in all


class LoadedStage(ABC):
    """A stage, and its runners for the sizes of recent calls."""

    binds = False  # whether later stages need sizes that this one finds
    is_quick_to_plan = False

    def __init__(self, stage: Stage) -> None:
        self.inputs, self.outputs, self.needs = stage.inputs, stage.outputs, stage.needs
        self._runners: dict[tuple[int, ...], Runner | None] = {}

    def prepare(self, bindings: Bindings) -> Runner:
        key = tuple(map(bindings.__getitem__, self.needs))
        if not (run := self._runners.get(key)):
            own = dict(zip(self.needs, key, strict=True))
            run = self.new_runner(own)
            (remember_if_repeated if self.is_quick_to_plan else remember)(self._runners, key, run)
        return run

    @abstractmethod
    def new_runner(self, bindings: Bindings) -> Runner: ...

    def run(self, bindings: Bindings, inputs: Sequence[Any]) -> Sequence[Any]:
        return self.prepare(bindings)(*inputs)


class KernelStage(LoadedStage):
    """A segment on any device."""

    place = "kernel"  # what reports call its steps
    is_remote = False  # whether values are copied between it and the host

    def __init__(self, segment: Segment) -> None:
        super().__init__(segment)
        self.outline = segment.outline

    @abstractmethod
    def run_in_steps(
        self, bindings: Bindings, inputs: Sequence[Array]
    ) -> tuple[Sequence[Array], list[Timing]]:
        """The outputs, and a timing for each step that ran."""

    @abstractmethod
    def strategies(self) -> Iterable[tuple[Summary, str]]: ...

    @abstractmethod
    def sources(self) -> Iterable[str]: ...

    def workspace_bytes(self, bindings: Bindings) -> int:
        """The host memory that a call needs, besides its inputs and outputs."""
        return 0
