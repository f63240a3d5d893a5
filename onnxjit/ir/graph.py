"""Values, nodes and graphs, and what every primitive must say about itself."""

from __future__ import annotations

import dataclasses
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from onnxjit.ir import expr, sizes
from onnxjit.ir.expr import Expr
from onnxjit.ir.sizes import Bindings, Poly, Shape, Size, Symbol
from onnxjit.ir.types import STRING, Array, DType, TensorType, Type

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Value:
    """An operand or a result. Two values are equal only if they are one object."""

    type: Type

    @property
    def tensor(self) -> TensorType:
        assert isinstance(self.type, TensorType), f"{self.type} is not a tensor"
        return self.type

    @property
    def dtype(self) -> DType:
        return self.tensor.dtype

    @property
    def shape(self) -> Shape:
        return self.tensor.shape


@dataclass(frozen=True, eq=False)
class Literal(Value, ABC):
    """A value that no node computes. Any region may use it."""

    @abstractmethod
    def read(self, bindings: Bindings) -> Array: ...


@dataclass(frozen=True, eq=False)
class Constant(Literal):
    """A tensor whose elements are known when compiling."""

    array: Array

    @staticmethod
    def of(array: Any) -> Constant:
        array = np.asarray(array, order="C")
        return Constant(TensorType(array.dtype, array.shape), array)

    def read(self, bindings: Bindings) -> Array:
        return self.array


@dataclass(frozen=True, eq=False)
class Sizes(Literal):
    """A small tensor of whole numbers with symbolic contents, such as the result of Shape."""

    contents: tuple[Size, ...]

    def read(self, bindings: Bindings) -> Array:
        numbers = np.array([sizes.evaluate(size, bindings) for size in self.contents])
        return numbers.astype(self.dtype).reshape(concrete(self.shape, bindings))


class Primitive(ABC):
    """An operation of the IR. Subclasses are frozen dataclasses, and equal ones compute alike."""

    @abstractmethod
    def infer(self, *inputs: Any) -> tuple[Type, ...]:
        """The types of the results, from the types of the operands."""

    @abstractmethod
    def evaluate(self, bindings: Bindings, /, *inputs: Any) -> Sequence[Any]:
        """The results by NumPy: what folds constants, and what kernels are tested against."""

    @property
    def mnemonic(self) -> str:
        """Its name in printed graphs, such as `bounds_check`."""
        return re.sub(r"(?<!^)(?=[A-Z])", "_", type(self).__name__).lower()

    def describe(self) -> str:
        """What the printer shows besides the name, the operands and any body."""
        return ""

    def binds(self) -> tuple[Symbol, ...]:
        """The symbols that have no value until this has run."""
        return ()

    def regions(self) -> dict[str, Graph]:
        return {name: item for name, item in vars(self).items() if isinstance(item, Graph)}

    def with_regions(self, regions: Mapping[str, Graph]) -> Primitive:
        return dataclasses.replace(self, **regions)  # type: ignore[type-var]


@dataclass(frozen=True, eq=False)
class Node:
    """A primitive, applied to operands."""

    op: Primitive
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    origins: tuple[str, ...] = ()  # the ONNX nodes that this one stands for

    @property
    def output(self) -> Value:
        (only,) = self.outputs
        return only

    @property
    def has_strings(self) -> bool:
        """Kernels hold only numbers, so such a node runs on the host and fuses with nothing."""
        types = (value.type for value in self.inputs + self.outputs)
        return any(isinstance(kind, TensorType) and kind.dtype == STRING for kind in types)

    @cached_property
    def symbols(self) -> set[Symbol]:
        """Kept, since many passes ask, and most of them leave a node as it is."""
        return _mentioned(self.op) | symbols(
            *self.inputs, *self.outputs, *self.op.regions().values()
        )

    def reading(self, replacements: Mapping[Value, Value]) -> Node:
        inputs = tuple(replacements.get(value, value) for value in self.inputs)
        return self if inputs == self.inputs else dataclasses.replace(self, inputs=inputs)


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes in an order that can run. A region sees outer symbols, but no outer values."""

    inputs: tuple[Value, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Value, ...]
    equalities: Mapping[Symbol, Size] = field(default_factory=dict)  # what callers guarantee

    def with_nodes(
        self, nodes: Iterable[Node], replacements: Mapping[Value, Value] | None = None
    ) -> Graph:
        outputs = tuple((replacements or {}).get(value, value) for value in self.outputs)
        return dataclasses.replace(self, nodes=tuple(nodes), outputs=outputs)

    def reading(self, replacements: Mapping[Value, Value]) -> Graph:
        return self.with_nodes((node.reading(replacements) for node in self.nodes), replacements)

    def producers(self) -> dict[Value, Node]:
        return {value: node for node in self.nodes for value in node.outputs}

    def users(self) -> defaultdict[Value, list[Node]]:
        found = defaultdict(list)
        for node in self.nodes:
            for value in dict.fromkeys(node.inputs):
                found[value].append(node)
        return found

    def evaluate(self, bindings: Bindings, /, *inputs: Any) -> list[Any]:
        """Runs the graph by NumPy alone."""
        bindings = dict(bindings)
        values: dict[Value, Any] = {}

        def define(targets: Sequence[Value], results: Sequence[Any]) -> None:
            values.update(zip(targets, results, strict=True))
            shape_binder(targets)(bindings, results)

        def read(value: Value) -> Any:
            return value.read(bindings) if isinstance(value, Literal) else values[value]

        define(self.inputs, inputs)
        for node in self.nodes:
            define(node.outputs, node.op.evaluate(bindings, *map(read, node.inputs)))
        return [read(value) for value in self.outputs]


def concrete(shape: Shape, bindings: Bindings) -> tuple[int, ...]:
    return tuple([size if type(size) is int else sizes.evaluate(size, bindings) for size in shape])


def shape_binder(values: Sequence[Value]) -> Callable[[Bindings, Sequence[Any]], None]:
    """Gives each symbol that stands alone in the values' shapes the size that arrays have there."""
    places = [
        (atom, number, axis)
        for number, value in enumerate(values)
        for axis, size in enumerate(value.shape if isinstance(value.type, TensorType) else ())
        if isinstance(atom := sizes.as_atom(size), Symbol)
    ]

    def bind(bindings: Bindings, arrays: Sequence[Any]) -> None:
        for symbol, number, axis in places:
            bindings.setdefault(symbol, arrays[number].shape[axis])

    return bind


def map_sizes(item: Item, change: Callable[[Size], Size]) -> Item:
    """A type, literal or primitive with each of its sizes changed. Regions are left alone."""
    changed: Any = item
    if isinstance(item, Poly):
        changed = change(item)
    elif isinstance(item, Expr):
        changed = expr.map_sizes(item, change)
    elif isinstance(item, tuple):
        parts = tuple(map_sizes(part, change) for part in item)
        changed = (
            item
            if all(a is b for a, b in zip(parts, item, strict=True))
            else getattr(item, "_make", tuple)(parts)
        )
    elif isinstance(item, TensorType | Sizes | Primitive):
        fields = {name: map_sizes(part, change) for name, part in vars(item).items()}
        if any(fields[name] is not part for name, part in vars(item).items()):
            changed = dataclasses.replace(item, **fields)  # type: ignore[type-var]
    return changed


def symbols(*items: Node | Graph | Value) -> set[Symbol]:
    """Every symbol that is mentioned, at any depth."""
    found: set[Symbol] = set()
    for item in items:
        if isinstance(item, Value):
            found |= _mentioned(item if isinstance(item, Sizes) else item.type)
        elif isinstance(item, Node):
            found |= item.symbols
        else:
            found |= symbols(*item.inputs, *item.outputs, *item.nodes)
    return found


def _mentioned(item: Type | Sizes | Primitive) -> set[Symbol]:
    found: set[Symbol] = set()

    def note(size: Size) -> Size:
        found.update(v for v in sizes.variables(size) if isinstance(v, Symbol))
        return size

    map_sizes(item, note)
    return found
