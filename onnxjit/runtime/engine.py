"""What a device must provide to run a program."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from onnxjit.errors import UnsupportedError
from onnxjit.ir.graph import Graph, Node, Primitive, Value
from onnxjit.ir.sizes import Symbol
from onnxjit.ports import Port
from onnxjit.runtime.segment import Runner, Segment

if TYPE_CHECKING:
    from onnxjit.runtime.program import Specializer

Optimizer = Callable[[Graph, set[Symbol]], Graph]


class Engine(ABC):
    """What all the parts of one compiled function share."""

    optimize: Optimizer
    is_remote = False  # whether values are copied between its kernels and host steps

    @abstractmethod
    def segment(self, nodes: Sequence[Node], outputs: Sequence[Value]) -> Segment: ...

    @property
    def host(self) -> Engine:
        """The engine for the kernels that this one lacks."""
        return self

    def lacks(self, node: Node) -> bool:
        return False

    def evaluator(self, op: Primitive) -> Callable[..., Sequence[Any]]:
        """`op.evaluate`, or a quicker way to the same result."""
        return op.evaluate

    def on_host(self, run: Runner) -> Runner:
        """`run`, for operands that may be in this engine's memory."""
        return run

    def as_njit(self, specializer: Specializer, ports: Sequence[Port]) -> Callable[..., Any]:
        raise UnsupportedError("as_njit() needs a function that was compiled with device='cpu'.")
