"""Grows a random valid graph, a node at a time, on a few feeds of different sizes.

A recipe need only be plausible. onnxruntime runs each node on every feed, and it is kept if it
runs and if small errors in its inputs stay small.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]
Feed = dict[str, Array]

OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 3)]
TYPES = ["float32"] * 6 + ["float64", "int64", "int32", "uint8", "float32"]
SIZES = [1, 2, 3, 3, 4, 5, 8, 16, 17, 33]


class Case(NamedTuple):
    """A model, and some inputs to it."""

    model: onnx.ModelProto
    feeds: list[dict[str, Any]]
    exact: Sequence[bool] = ()  # for each output, whether it involves no rounding


class Value(NamedTuple):
    """A tensor of a growing graph, with its contents for each feed."""

    name: str
    arrays: Sequence[Array]  # for each feed
    exact: bool  # so that every engine has the same bits, and may break ties alike

    @property
    def shape(self) -> tuple[int, ...]:
        return self.arrays[0].shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.arrays[0].dtype


class Rejected(Exception):
    """A node is invalid, or would magnify rounding errors."""


def peer(model: onnx.ModelProto) -> Callable[[Mapping[str, Array]], list[Array]]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda feed: session.run(None, dict(feed))


def port(name: str, dtype: np.dtype[Any], shape: Sequence[Any] | None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


class Growth:
    """A random graph that grows by one checked node at a time."""

    def __init__(self, rng: np.random.Generator, exact_operators: set[str]) -> None:
        self.rng, self._exact_operators = rng, exact_operators
        self._graph, self._count = onnx.GraphProto(name="fuzzed"), 0
        self._bindings = [{symbol: self.pick(SIZES) for symbol in "NHW"} for _ in range(3)]
        if rng.random() < 0.15:
            self._bindings[-1]["N"] = 0
        self.values: list[Value] = []
        self._inputs: list[Value] = []
        rank, dtype = self.pick([1, 2, 2, 3, 3, 4, 4, 4]), np.dtype(self.pick(TYPES))
        shape = [self.pick([s, self.pick(SIZES)]) for s in ["N", self.pick(SIZES), "H", "W"][:rank]]
        for _ in range(self.pick([1, 1, 2])):
            self._add_input(dtype, shape)
            shape = [self.pick([size, size, 1]) for size in shape[self.below(rank) :]]

    def pick(self, choices: Sequence[Any]) -> Any:
        return choices[self.below(len(choices))]

    def below(self, limit: int) -> int:
        return int(self.rng.integers(max(limit, 1)))

    def numbers(self, dtype: np.dtype[Any], *shape: int) -> Array:
        """Quarters or whole numbers, whose sums and products are exact."""
        whole = self.rng.integers(0 if dtype.kind in "bu" else -6, 7, shape)
        return np.asarray(whole / 4 if dtype.kind == "f" else whole).astype(dtype)

    def some(self, kinds: str = "biuf", ranks: Sequence[int] = range(1, 9)) -> Value:
        """Most often one of the latest, so that chains form."""
        fitting = [v for v in self.values if v.dtype.kind in kinds and v.rank in ranks]
        if not fitting:
            raise Rejected
        return fitting[-min(int(self.rng.geometric(0.6)), len(fitting))]

    def apply(self, op: str, *operands: Any, outputs: int = 1, **attributes: Any) -> Value:
        """An operand is a value, a constant, or None if omitted. Gives the last result."""
        names = [
            x.name if isinstance(x, Value) else "" if x is None else self._name() for x in operands
        ]
        given = dict(zip(names, operands, strict=True))
        values = [x for x in given.values() if isinstance(x, Value)]
        constants = [
            numpy_helper.from_array(np.asarray(x), name)
            for name, x in given.items()
            if name and not isinstance(x, Value)
        ]
        node = helper.make_node(op, names, [self._name() for _ in range(outputs)], **attributes)
        results = self._results(node, values, constants)
        exact = op in self._exact_operators and all(value.exact for value in values)
        for name, arrays in zip(node.output, zip(*results, strict=True), strict=True):
            is_float = arrays[0].dtype.kind == "f"
            is_short = is_float and all((y * 64 % 1 == 0).all() for y in arrays)
            self.values.append(Value(name, arrays, not is_float or (exact and is_short)))
        self._graph.node.append(node)
        self._graph.initializer.extend(constants)
        return self.values[-1]

    def case(self) -> Case:
        read = {name for node in self._graph.node for name in node.input}
        made = self.values[len(self._inputs) :] or self.values
        outputs = [v for v in made if v.name not in read or self.rng.random() < 0.1]
        self._graph.output.extend(port(value.name, value.dtype, None) for value in outputs)
        feeds = [{x.name: x.arrays[n] for x in self._inputs} for n in range(len(self._bindings))]
        model = helper.make_model(self._graph, ir_version=10, opset_imports=OPSETS)
        return Case(model, feeds, [value.exact for value in outputs])

    def _name(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def _add_input(self, dtype: np.dtype[Any], shape: Sequence[Any]) -> None:
        shapes = ([sizes.get(size, size) for size in shape] for sizes in self._bindings)
        value = Value(self._name(), [self.numbers(dtype, *own) for own in shapes], True)
        self._graph.input.append(port(value.name, dtype, shape))
        self._inputs.append(value)
        self.values.append(value)

    def _results(
        self, node: onnx.NodeProto, values: list[Value], constants: list[onnx.TensorProto]
    ) -> list[list[Array]]:
        inputs = [port(x.name, x.dtype, [None] * x.rank) for x in values]
        outputs = list(map(helper.make_empty_tensor_value_info, node.output))
        graph = helper.make_graph([node], "trial", inputs, outputs, constants)
        found = []
        try:
            run = peer(helper.make_model(graph, ir_version=10, opset_imports=OPSETS))
            for number in range(len(self._bindings)):
                feed = {x.name: x.arrays[number] for x in values}
                found.append(run(feed))
                errors = {x.name: self._error(feed[x.name]) for x in values if not x.exact}
                for sign in (1, -1) if errors else ():
                    shaken = {name: np.asarray(feed[name] + sign * e) for name, e in errors.items()}
                    _require_close(run(feed | shaken), found[-1])
        except Exception as error:  # onnxruntime's errors have no other base
            raise Rejected from error
        for y in (y for results in found for y in results):
            if y.size > 200_000 or not (np.abs(y.astype(float)) < 2000).all():
                raise Rejected
        return found

    def _error(self, x: Array) -> Array:
        scale = 2e-5 * np.abs(x).max(initial=1)
        return np.asarray(scale * self.rng.choice([-1, 1], x.shape), x.dtype)


def _require_close(got: Sequence[Array], want: Sequence[Array]) -> None:
    for a, b in zip(got, want, strict=True):
        room = 5e-4 * np.abs(b).max(initial=1) if b.dtype.kind == "f" else 0
        if a.shape != b.shape or not np.allclose(a, b, 0, room):
            raise Rejected
