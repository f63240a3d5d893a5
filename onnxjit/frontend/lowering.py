"""Lowers ONNX nodes to a graph of primitives, as far as what is known allows.

A node that needs a fact which only the call has ends the graph: it and all after it become one
GraphBreak, whose fragment is lowered when the call gets there. Breaks therefore nest, so after many
of them the rest becomes two in a row, and their depth grows only as a logarithm.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np

from onnxjit.errors import InputError, ModelError, UnsupportedError
from onnxjit.frontend import registry, schemas
from onnxjit.frontend.inline import inline
from onnxjit.frontend.model import OnnxGraph, OnnxNode, free_names
from onnxjit.frontend.shape_env import NeedsCall, ShapeEnv
from onnxjit.frontend.tensor import Tensor, Tracer
from onnxjit.ir import sizes
from onnxjit.ir.graph import Graph, Literal, Value, symbols
from onnxjit.ir.guard import Variant
from onnxjit.ir.host import sequences
from onnxjit.ir.sizes import Bindings, Size, Symbol
from onnxjit.ir.structure import BreakPoint, GraphBreak
from onnxjit.ir.types import NOTHING, UNKNOWN, Mismatch, TensorType, Type, opaque_type
from onnxjit.support.sealed import Sealed

# Graph breaks nest this deep before the rest is halved. The second half must then learn its
# operands' sizes from the call, which a model with few breaks is spared.
MAX_WHOLE_BREAKS = 32

# A definition checks what would otherwise give a wrong result. Other nonsense raises one of these.
_SYMPTOMS = ArithmeticError, AttributeError, LookupError, MemoryError, TypeError, ValueError


@dataclass
class Context(Iterator[int]):
    """What holds for a whole model. As an iterator, it numbers the symbols that are invented."""

    operators: registry.Operators
    strict: bool
    serial: int = 0

    def __next__(self) -> int:
        self.serial += 1
        return self.serial

    def __reduce__(self) -> tuple[Any, ...]:
        """Operators are functions, so whoever unpickles a context gives it them anew."""
        return Context, ({}, self.strict, self.serial)


@dataclass(frozen=True)
class Fragment:
    """Nodes waiting to be lowered: a whole model, or the rest of one after a graph break."""

    inputs: Mapping[str, Type]
    literals: Mapping[str, Literal]
    nodes: Sequence[OnnxNode]
    outputs: Sequence[str]
    context: Context
    breaks: int = 0  # around it. Only after one may a guard depend on contents as well as shapes
    optional: Set[str] = frozenset()  # the inputs that may be None, or at the end be left out

    def lower(self, arrays: Sequence[Any] | None = None, outer: Bindings | None = None) -> Variant:
        """Lowers for the given call, or else for the likeliest one, which passes no optional."""
        serials = self.context
        if arrays is None:
            inputs = list(map(Value, self._likely_types()))
            env = ShapeEnv(serials, inputs)
            env.guessed = bool(self.optional)
        else:
            bindings = dict(outer or {})
            pairs = zip(self.inputs.values(), arrays, strict=False)
            inputs = [Value(_observe(kind, array, bindings, serials)) for kind, array in pairs]
            readable = dict(zip(inputs, arrays, strict=True)) if self.breaks else None
            env = ShapeEnv(serials, inputs, bindings, readable)
        tracer = Tracer(env, self.context.strict)
        scope = Scope(self.context, tracer, dict(self.literals), arrays is not None, self.breaks)
        for (name, kind), value in zip_longest(self.inputs.items(), inputs):
            if value is None:
                value = nothing(tracer).value
            elif isinstance(kind, TensorType) and value.type != NOTHING:
                # A call may bring another type of float, so that passes can absorb the cast.
                value = Tensor(tracer, value).cast(kind.dtype).value
            scope.names[name] = value
        outputs = scope.lower(
            self.nodes, self.outputs, stuck_at=self.nodes[0] if self.breaks else None
        )
        graph = Graph(tuple(inputs), tuple(tracer.nodes), outputs, env.equalities)
        return Variant(graph, env.guard())

    def _likely_types(self) -> list[Type]:
        names = list(self.inputs)
        while names and names[-1] in self.optional:
            names.pop()
        return [NOTHING if name in self.optional else self.inputs[name] for name in names]


def nothing(tracer: Tracer) -> Tensor:
    """An empty optional."""
    return tracer.host(sequences.nothing, [], NOTHING)


def _observe(declared: Type, array: Any, bindings: Bindings, serials: Iterator[int]) -> Type:
    """The type of an argument, keeping each declared size that it agrees with."""
    if not isinstance(array, np.ndarray):
        return opaque_type(array) if declared == UNKNOWN or array is None else declared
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


@dataclass
class Scope:
    """One graph or region that is being lowered, and what its names stand for."""

    context: Context
    tracer: Tracer
    names: dict[str, Value]
    during_call: bool
    breaks: int
    in_region: bool = False

    def lower(
        self, nodes: Sequence[OnnxNode], outputs: Sequence[str], stuck_at: OnnxNode | None = None
    ) -> tuple[Value, ...]:
        """`stuck_at` has waited for the call already, and would gain nothing by waiting again."""
        rest = deque(nodes)
        while rest:
            node, start = rest[0], len(self.tracer.nodes)
            self.tracer.origins, self.tracer.env.asker = (node.label,), node.label
            try:
                replacement = self._lower_node(node)
            except NeedsCall as question:
                if node is stuck_at:
                    raise UnsupportedError(f"{node.label}: {question} is never known.") from None
                del self.tracer.nodes[start:]
                self._break(tuple(rest), outputs, f"{question} of {node.label}")
                break
            rest.popleft()
            rest.extendleft(reversed(replacement))
        return tuple(self.names[name] for name in outputs)

    def _lower_node(self, node: OnnxNode) -> Sequence[OnnxNode]:
        """Gives the node's outputs their values, or gives nodes that will."""
        operands = [self.names[name] for name in node.reads]
        if any(value.type == UNKNOWN for value in operands):
            raise NeedsCall("the type of an operand")
        inputs = [Tensor(self.tracer, self.names[name]) if name else None for name in node.inputs]
        attributes = {
            name: Subgraph(item, self) if isinstance(item, OnnxGraph) else item
            for name, item in node.attributes.items()
        }
        try:
            found = registry.find(node, self.context.operators)
            if found is None:
                parts = schemas.body(node, [x.value.type if x else None for x in inputs])
                registry.check_supported(parts, self.context.operators, "its definition")
                return parts
            results = registry.call(found, node, self.tracer, inputs, attributes)
            if isinstance(results, OnnxGraph):
                return inline(results, node, ())
            if any(node.outputs[len(results) :]):
                raise Mismatch(f"it has {len(results)} outputs, not {len(node.outputs)}")
        except Mismatch as error:
            raise self._mismatch(node, operands, error) from None
        except (ModelError, UnsupportedError) as error:
            raise type(error)(f"{node.label}: {error}") from None
        except _SYMPTOMS as error:
            if node.label in "".join(getattr(error, "__notes__", ())):  # a custom operator's own
                raise
            problem = Mismatch(f"its inputs or attributes are not valid ({error!r})")
            raise self._mismatch(node, operands, problem) from error
        self.names.update(zip(node.outputs, (y.value for y in results), strict=False))
        return ()

    def _mismatch(self, node: OnnxNode, operands: list[Value], error: Exception) -> Exception:
        env = self.tracer.env
        if self.in_region or env.guessed:  # the region may never run; the guess may be wrong
            return NeedsCall("the validity")
        if not self.during_call:
            return ModelError(f"{node.label}: {error}. Export the model again.")
        given = env.explain(operands)
        return InputError(f"{node.label}: {error}{f', where {given}' * bool(given)}.")

    def _break(self, nodes: Sequence[OnnxNode], outputs: Sequence[str], reason: str) -> None:
        """Leaves `nodes` to the call."""
        if self.breaks >= MAX_WHOLE_BREAKS:
            # Constants go first, so that they are literals in both halves.
            self.lower([node for node in nodes if node.is_constant], ())
            nodes = [node for node in nodes if not node.is_constant]
            if half := len(nodes) // 2:
                first, nodes = nodes[:half], nodes[half:]
                self._defer(first, free_names(nodes, outputs), reason)
                reason = f"the type of each operand from {nodes[0].label} on"
        self._defer(nodes, outputs, reason)

    def _defer(self, nodes: Sequence[OnnxNode], outputs: Sequence[str], reason: str) -> None:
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
            self.context,
            self.breaks + 1,
        )
        needs = tuple(map(sizes.of, sorted(symbols(*live.values()))))
        self.tracer.origins = tuple(dict.fromkeys(node.label for node in nodes))
        op = GraphBreak(BreakPoint(reason, Sealed(rest)), len(unfinished), needs)
        self.names.update(zip(unfinished, self.tracer.emit(op, *operands.values()), strict=True))


@dataclass(frozen=True)
class Subgraph:
    """A graph attribute, as a function of tensors."""

    graph: OnnxGraph
    outer: Scope

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        graph, tracer = self.graph, self.outer.tracer
        if len(inputs) != len(graph.inputs):
            raise Mismatch(f"its subgraph takes {len(graph.inputs)} inputs, not {len(inputs)}")
        names = {name: self.outer.names[name] for name in graph.captures} | dict(graph.constants)
        names |= {port.name: x.value for port, x in zip(graph.inputs, inputs, strict=True)}
        scope, origins = replace(self.outer, names=names, in_region=True), tracer.origins
        outputs = scope.lower(graph.nodes, [port.name for port in graph.outputs])
        tracer.origins = origins
        return [Tensor(tracer, value) for value in outputs]

    def declared_outputs(self, inputs: Sequence[Tensor]) -> list[Type]:
        """As the file states them. An open size is 0, unless the node's operands have it."""
        operands = (x.value for x in inputs)
        known = symbols(*operands, *(self.outer.names[name] for name in self.graph.captures))

        def size(stated: int | str | None) -> Size:
            if isinstance(stated, int):
                return stated
            return sizes.of(Symbol(stated)) if stated and Symbol(stated) in known else 0

        return [
            UNKNOWN
            if port.dtype is None
            else TensorType(port.dtype, tuple(map(size, port.shape or ())))
            for port in self.graph.outputs
        ]
