"""The callable that `compile` returns."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from typing import Any, NamedTuple

from numpy import asarray, ndarray

from onnxjit import limits
from onnxjit.drawing import Box, draw
from onnxjit.errors import InputError
from onnxjit.ir.sizes import show
from onnxjit.ir.types import Array, dtype_name
from onnxjit.ports import Metadata, Port
from onnxjit.runtime import binding, explain, tables
from onnxjit.runtime.boxes import boxes
from onnxjit.runtime.outputs import outputs_type
from onnxjit.runtime.profile import Profile, profile
from onnxjit.runtime.program import Specializer
from onnxjit.runtime.recent import remember
from onnxjit.runtime.segment import Runner
from onnxjit.schema import Schema
from onnxjit.terminal import printable


class Origin(NamedTuple):
    """What a function needs of the model that it was compiled from."""

    boxes: Callable[[], Sequence[Box]]
    reduce: Callable[[], tuple[Any, ...]]  # for pickle


class Function:
    """A compiled model. Call it with its inputs: in order, by keyword, or as one mapping.

    A model of tables also takes a data frame, a record, a list of records or a dict of columns.

    It gives the model's output, or a tuple that also answers `out["name"]` and `out.name`.
    """

    def __init__(
        self,
        specializer: Specializer,
        inputs: tuple[Port, ...],
        outputs: tuple[Port, ...],
        metadata: Metadata,
        schema: Schema,
        takes_float64: Set[str],
        origin: Origin,
    ) -> None:
        self.inputs, self.outputs, self.metadata = inputs, outputs, metadata
        # These two and `arrays` are for the layers above, and no part of the public interface.
        self.specializer, self.columns = specializer, tables.Columns(inputs, schema)
        self._origin = origin
        self._takes_float64 = takes_float64  # inputs whose conversion the thresholds can absorb
        self._names = [port.name for port in inputs]
        self._own_columns = list(map(self.columns.of_input, range(len(inputs))))
        # The types of argument that cannot be tables, and so need no look.
        self._plain: set[type] = set() if schema.encodings or schema.rounds_integers else {ndarray}
        self._plain |= set() if self.columns.is_tabular else {dict, list}
        self._several = outputs_type(tuple(p.name for p in outputs)) if len(outputs) > 1 else None
        # By the layout of the arguments, for those that have shortcuts.
        self._ready: dict[Hashable, Runner] = {}
        self._by_shape: dict[tuple[Any, ...], Runner] = {}
        self._by_table: dict[tuple[int, ...], Runner] = {}  # by the shape of its first input

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        run = None
        if len(inputs) == 1 and not named and type(x := inputs[0]) is ndarray:
            run = self._ready.get((x.shape, x.strides, x.dtype))
        try:
            results = run(x) if run else self._dispatch(inputs, named)
        except MemoryError:
            raise limits.out_of_memory() from None
        return self._several(results) if self._several else results[0]

    def as_njit(self) -> Callable[..., Any]:
        """The model as a numba function, to call from `@njit` code with no Python in between."""
        return self.specializer.engine.as_njit(self.specializer, self.inputs)

    def explain(self) -> str:
        """Each step: whether it is a kernel or runs in Python, how, its results, and its nodes."""
        return "\n".join(explain.explain(self.specializer))

    def profile(self, /, *inputs: Any, **named: Any) -> Profile:
        """Calls the function a few times, and gives each step's time, arithmetic and traffic."""
        arrays = self.arrays(*inputs, **named)
        return profile(*self.specializer.select(arrays, {}), arrays)

    def arrays(self, /, *inputs: Any, **named: Any) -> list[Any]:
        """A call's arguments as its kernels would get them."""
        return self._from_table(inputs, named) or self._convert(self._arguments(inputs, named))

    def to_dot(self, stage: str = "compiled") -> str:
        """The latest compiled graph in Graphviz's language, or with "onnx" the graph as loaded."""
        if stage == "onnx":
            return draw(self._origin.boxes())
        if stage != "compiled":
            raise InputError(f"stage must be 'compiled' or 'onnx', not {stage!r}.")
        names = ([port.name for port in ports] for ports in (self.inputs, self.outputs))
        return draw(boxes(self.specializer.variants[-1][1], *names))

    @property
    def source(self) -> str:
        """The numba source of every kernel that has been compiled for this function."""
        return "\n\n".join(dict.fromkeys(explain.sources(self.specializer)))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._origin.reduce()

    def __copy__(self, memo: Any = None) -> Function:
        """Nothing about a function can be changed, so there is no need to compile another."""
        return self

    __deepcopy__ = __copy__

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(_show, ports)) for ports in (self.inputs, self.outputs))
        return printable(f"<onnxjit.Function ({inputs}) -> ({outputs})>")

    def _dispatch(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> Sequence[Any]:
        if len(inputs) == 1 and not named and type(feed := inputs[0]) is dict:
            given = list(feed.values())
            if list(feed) == self._names and self._plain.issuperset(map(type, given)):
                return self._call(given)  # as an InferenceSession calls
        if not (arrays := self._from_table(inputs, named)):
            return self._call(self._arguments(inputs, named))
        if not (run := self._by_table.get(arrays[0].shape)):
            run = remember(self._by_table, arrays[0].shape, self._runner(arrays))
        return run(*arrays)

    def _from_table(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> list[Any] | None:
        """All the inputs, if the call passes one table."""
        columns, arrays = self.columns, None
        if len(inputs) == 1 and not named:
            arrays = tables.read(columns, inputs[0])
        elif not inputs and (columns.schema.names or columns.keywords.issuperset(named)):
            arrays = tables.read(columns, named)
        return None if arrays is None else [*arrays, *[None] * (len(self.inputs) - len(arrays))]

    def _arguments(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> Sequence[Any]:
        """One for each input, of which any may have been a table."""
        given = binding.in_order(self.inputs, inputs, named)
        if self._plain.issuperset(map(type, given)):
            return given
        pairs = zip(self._own_columns, given, strict=True)
        return [(tables.read(columns, x) or [x])[0] for columns, x in pairs]

    def _convert(self, given: Sequence[Any]) -> list[Array]:
        pairs = zip(self.inputs, given, strict=True)
        return [binding.convert(port, x, port.name in self._takes_float64) for port, x in pairs]

    def _call(self, given: Sequence[Any]) -> Sequence[Any]:
        layout = _layout(given)
        if run := self._ready.get(layout):
            return run(*given)
        arrays = self._convert(given)
        run = self._runner(arrays)
        shortcuts: list[Any] = [*map(binding.shortcut, self.inputs, given, arrays)]
        if all(shortcuts):
            plain = all(convert is asarray for convert in shortcuts)
            remember(self._ready, layout, run if plain else _converting(run, shortcuts))
        return run(*arrays)

    def _runner(self, arrays: Sequence[Any]) -> Runner:
        shapes = tuple((x.shape, x.dtype) if type(x) is ndarray else type(x) for x in arrays)
        if not (run := self._by_shape.get(shapes)):
            program, bindings = self.specializer.select(arrays, {})
            run = remember(self._by_shape, shapes, program.prepare(bindings))
        return run


def _converting(run: Runner, converters: Sequence[Callable[[Array], Array]]) -> Runner:
    if len(converters) == 1:
        (convert,) = converters
        return lambda x: run(convert(x))
    return lambda *given: run(*map(operator.call, converters, given))


def _layout(given: Sequence[Any]) -> Hashable:
    parts: list[Any] = [
        (x.shape, x.strides, x.dtype) if type(x) is ndarray else type(x) for x in given
    ]
    return parts[0] if len(parts) == 1 else tuple(parts)


def _show(port: Port) -> str:
    kind = "" if port.dtype is None else dtype_name(port.dtype)
    kind += "" if port.shape is None else show(port.shape)
    for container in reversed(port.containers):
        kind = f"{container}({kind})"
    return f"{port.name}: {kind}" if kind else port.name
