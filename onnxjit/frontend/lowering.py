"""Lowers ONNX nodes to a graph of primitives, as far as what is known allows.

A node that needs a fact which only the call has ends the graph: it and all after it become one
Defer node, whose fragment is lowered when the call gets there.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxjit.errors import InputError, ModelError, UnsupportedError
from onnxjit.frontend import registry
from onnxjit.frontend.facts import Facts, Mismatch, NeedsCall
from onnxjit.frontend.model import OnnxGraph, OnnxNode, free_names
from onnxjit.frontend.tensor import Tensor, Tracer
from onnxjit.ir import sizes
from onnxjit.ir.expr import TypeMismatch
from onnxjit.ir.graph import Constant, Graph, Literal, Value, symbols
from onnxjit.ir.guard import Variant
from onnxjit.ir.sizes import Bindings, Size, Symbol
from onnxjit.ir.structure import Defer
from onnxjit.ir.types import UNKNOWN, OpaqueType, TensorType, Type


@dataclass(frozen=True)
class Fragment:
    """Nodes waiting to be lowered: a whole model, or the rest of one after a cut."""

    inputs: Mapping[str, Type]
    literals: Mapping[str, Literal]
    nodes: Sequence[OnnxNode]
    outputs: Sequence[str]
    serials: Iterator[int]  # numbers the symbols invented anywhere in the model
    after_cut: bool = False  # only then may a guard depend on contents as well as shapes

    def lower(self, arrays: Sequence[Any] | None = None, outer: Bindings | None = None) -> Variant:
        """Lowers for the given call, or else for the likeliest one."""
        if arrays is None:
            inputs = [Value(kind) for kind in self.inputs.values()]
            facts = Facts(self.serials, inputs)
        else:
            bindings = dict(outer or {})
            pairs = zip(self.inputs.values(), arrays, strict=True)
            inputs = [Value(_observe(kind, array, bindings, self.serials)) for kind, array in pairs]
            readable = dict(zip(inputs, arrays, strict=True)) if self.after_cut else None
            facts = Facts(self.serials, inputs, bindings, readable)
        scope = Scope(facts, self.literals, during_call=arrays is not None, in_region=False)
        for (name, kind), value in zip(self.inputs.items(), inputs, strict=True):
            # A call may bring float64 for a float32 input, so that passes can absorb the cast.
            if isinstance(kind, TensorType):
                value = Tensor(scope.tracer, value).cast(kind.dtype).value
            scope.names[name] = value
        outputs = scope.lower(self.nodes, self.outputs)
        graph = Graph(tuple(inputs), tuple(scope.tracer.nodes), outputs, facts.equalities)
        return Variant(graph, facts.guard())


def _observe(declared: Type, array: Any, bindings: Bindings, serials: Iterator[int]) -> Type:
    """The type of an argument, keeping each declared size that it agrees with."""
    if not isinstance(array, np.ndarray):
        return OpaqueType(type(array).__name__)
    shape: list[Size] = []
    for axis, found in enumerate(array.shape):
        if isinstance(declared, TensorType):
            size = declared.shape[axis]
        else:
            size = sizes.of(Symbol("size", next(serials)))
        if isinstance(symbol := sizes.as_atom(size), Symbol):
            if bindings.setdefault(symbol, found) != found:
                symbol = Symbol(f"{symbol.name}_", next(serials))
                bindings[symbol] = found
            size = sizes.of(symbol)
        shape.append(size)
    return TensorType(array.dtype, tuple(shape))


class Scope:
    """One graph or region that is being lowered, and what its names stand for."""

    def __init__(
        self, facts: Facts, names: Mapping[str, Value], during_call: bool, in_region: bool
    ) -> None:
        self.tracer = Tracer(facts)
        self.names = dict(names)
        self.during_call = during_call
        self.in_region = in_region

    def lower(self, nodes: Sequence[OnnxNode], outputs: Sequence[str]) -> tuple[Value, ...]:
        for position, node in enumerate(nodes):
            self.tracer.origins = (node.label,)
            start = len(self.tracer.nodes)
            try:
                self._lower_node(node)
            except NeedsCall as question:
                del self.tracer.nodes[start:]
                return self._defer(nodes[position:], outputs, f"{question} of {node.label}")
        return tuple(self.names[name] for name in outputs)

    def _lower_node(self, node: OnnxNode) -> None:
        operands = [self.names[name] for name in node.reads]
        if any(value.type == UNKNOWN for value in operands):
            raise NeedsCall("the type of an operand")
        inputs = [Tensor(self.tracer, self.names[name]) if name else None for name in node.inputs]
        attributes = {
            name: Subgraph(item, self, node.captures) if isinstance(item, OnnxGraph) else item
            for name, item in node.attributes.items()
        }
        try:
            if node.op_type != "Identity" and any(isinstance(v.type, OpaqueType) for v in operands):
                raise UnsupportedError("only Identity can read a sequence or a map.")
            results = registry.call(node, inputs, attributes)
            results = results if isinstance(results, list | tuple) else [results]
            if any(node.outputs[len(results) :]):
                raise Mismatch(f"it has {len(results)} outputs, not {len(node.outputs)}")
        except (Mismatch, TypeMismatch) as error:
            raise self._mismatch(node, operands, error) from None
        except (ModelError, UnsupportedError) as error:
            raise type(error)(f"{node.label}: {error}") from None
        for name, result in zip(node.outputs, results, strict=False):
            self.names[name] = result.value if isinstance(result, Tensor) else Constant.of(result)

    def _mismatch(self, node: OnnxNode, operands: list[Value], error: Exception) -> Exception:
        facts = self.tracer.facts
        if self.in_region or facts.guessed:  # the region may never run; the guess may be wrong
            return NeedsCall("the validity")
        if not self.during_call:
            return ModelError(f"{node.label}: {error}. Export the model again.")
        given = facts.explain(operands)
        return InputError(f"{node.label}: {error}{f', where {given}' * bool(given)}.")

    def _defer(
        self, nodes: Sequence[OnnxNode], outputs: Sequence[str], reason: str
    ) -> tuple[Value, ...]:
        live = {name: self.names[name] for name in free_names(nodes, outputs)}
        literals = {name: value for name, value in live.items() if isinstance(value, Literal)}
        operands = {name: value for name, value in live.items() if name not in literals}
        # Outputs that are finished keep their types, and do not pass through the rest.
        unfinished = [name for name in outputs if name not in live]
        rest = Fragment(
            {name: value.type for name, value in operands.items()},
            literals,
            nodes,
            unfinished,
            self.tracer.facts.serials,
            after_cut=True,
        )
        needs = tuple(map(sizes.of, sorted(set().union(*map(symbols, live.values())))))
        self.tracer.origins = tuple(node.label for node in nodes)
        op = Defer(rest.lower, len(unfinished), needs, reason)
        live.update(zip(unfinished, self.tracer.emit(op, *operands.values()), strict=True))
        return tuple(live[name] for name in outputs)


class Subgraph:
    """A graph attribute, as the definition of If or Loop sees it."""

    def __init__(self, graph: OnnxGraph, outer: Scope, captures: Sequence[str]) -> None:
        self.graph = graph
        self.tracer = outer.tracer
        self._outer = outer
        self._visible = {name: outer.names[name] for name in captures}
        # Every region of a node takes these after its own inputs.
        self.captured = {n: v for n, v in self._visible.items() if not isinstance(v, Literal)}

    def lower(self, types: Sequence[Type]) -> Graph:
        if len(types) != len(self.graph.inputs):
            raise Mismatch(f"its subgraph takes {len(self.graph.inputs)} inputs, not {len(types)}")
        own = {port.name: Value(kind) for port, kind in zip(self.graph.inputs, types, strict=True)}
        captured = {name: Value(value.type) for name, value in self.captured.items()}
        names = {**self._visible, **captured, **self.graph.constants, **own}
        scope = Scope(self.tracer.facts, names, self._outer.during_call, in_region=True)
        outputs = scope.lower(self.graph.nodes, [port.name for port in self.graph.outputs])
        return Graph((*own.values(), *captured.values()), tuple(scope.tracer.nodes), outputs)
