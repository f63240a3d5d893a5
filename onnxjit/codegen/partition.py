"""Cuts a graph into runs of kernels, and the host steps between them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from onnxjit.ir.graph import Graph, Node, Value
from onnxjit.ir.jumps import needs_python
from onnxjit.ir.views import is_assertion


class Kernels(NamedTuple):
    """A run of nodes that need no Python."""

    nodes: tuple[Node, ...]
    outputs: list[Value]  # what is read after them


def partition(graph: Graph, lacks: Callable[[Node], bool]) -> Iterator[Kernels | Node]:
    """Host steps go first if they can, and else as late as they can, so that runs are few."""
    users = graph.users()
    results = {value: place for place, value in enumerate(graph.outputs)}
    kernels: list[Node] = []
    waiting: list[Node] = []
    pending: set[Value] = set()  # what those two lists compute

    def flush() -> Iterator[Kernels | Node]:
        inside = set(kernels)
        made = (value for node in kernels for value in node.outputs)
        leaving = [v for v in made if v in results or not inside.issuperset(users[v])]
        if leaving := leaving or [node.output for node in kernels if is_assertion(node)]:
            yield Kernels(tuple(kernels), sorted(leaving, key=lambda v: results.get(v, 0)))
        yield from waiting
        kernels.clear()
        waiting.clear()
        pending.clear()

    for node in graph.nodes:
        new_sizes = any(step.op.binds() for step in waiting)
        if not needs_python(node, lacks):
            if new_sizes or any(value in step.outputs for step in waiting for value in node.inputs):
                yield from flush()
            kernels.append(node)
        elif new_sizes or pending.intersection(node.inputs):
            waiting.append(node)
        else:
            yield node
            continue
        pending.update(node.outputs)
    yield from flush()
