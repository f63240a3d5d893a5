"""Damages a valid model or its feed, in the ways that files and callers go wrong."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from tools.fuzz.graphs import Case
from tools.fuzz.recipes import grown

INTEGERS = [
    0,
    0,
    1,
    1,
    -1,
    -1,
    2,
    3,
    -2,
    5,
    7,
    -7,
    100,
    70_000,
    2**31 - 1,
    -(2**31),
    2**40,
    2**63 - 1,
    -(2**63),
]
FLOATS = [0.0, -1.0, 0.3, 1e-30, 1e9, 3e38, np.inf, -np.inf, np.nan]
TEXTS = [b"", b"?", b"'\"\n", b"\xff\xfe", b"((", b"SAME_UPPER", b"...,->"]


@functools.cache
def standard_cases() -> dict[str, list[Case]]:
    """onnx's own test of each operator, by the operator."""
    from onnx.backend.test.loader import load_model_tests

    found: dict[str, list[Case]] = {}
    with warnings.catch_warnings(action="ignore"):
        tests = load_model_tests(kind="node")
    for test in tests:
        if test.model and test.data_sets and "expanded" not in test.name:
            inputs = (
                numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x
                for x in test.data_sets[0][0]
            )
            feed = {port.name: x for port, x in zip(test.model.graph.input, inputs, strict=False)}
            found.setdefault(test.model.graph.node[-1].op_type, []).append(Case(test.model, [feed]))
    return found


def damaged(seed: int, from_standard: bool) -> tuple[bytes, dict[str, Any]]:
    rng = np.random.default_rng([1, seed])
    case = pick(rng, pick(rng, list(standard_cases().values()))) if from_standard else grown(seed)
    vandal = _Vandal(rng, onnx.ModelProto.FromString(case.model.SerializeToString()), case.feeds[0])
    vandal.vary()
    for _ in range(pick(rng, [1, 1, 2, 3])):
        with contextlib.suppress(IndexError):  # the model has nothing of that kind
            pick(rng, vandal.harms)()
    data = bytearray(vandal.model.SerializeToString())
    if rng.random() < 0.1:
        data[rng.integers(len(data))] = rng.integers(256)
    return bytes(data[: rng.integers(len(data))] if rng.random() < 0.01 else data), vandal.feed


def pick(rng: np.random.Generator, choices: Any) -> Any:
    return choices[int(rng.integers(max(len(choices), 1)))]


def _nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        yield from (inner for attribute in node.attribute for inner in _nodes(attribute.g))


class _Vandal:
    """The harms that can be done to one model and its feed."""

    def __init__(self, rng: np.random.Generator, model: onnx.ModelProto, feed: Any) -> None:
        self.rng, self.model, self.graph, self.feed = rng, model, model.graph, dict(feed)
        self.pick = functools.partial(pick, rng)
        self.harms = [self.attribute, self.operand] * 4
        self.harms += [self.new_attribute, self.new_attribute, self.wiring, self.declaration]

    def vary(self) -> None:
        """Makes some inputs constants and the sizes of others open, which harms nothing."""
        for port in list(self.graph.input):
            chance = self.rng.random()
            if chance < 0.35 and isinstance(self.feed.get(port.name), np.ndarray | np.generic):
                array = np.asarray(self.feed.pop(port.name))
                self.graph.initializer.append(numpy_helper.from_array(array, port.name))
                self.graph.input.remove(port)
            elif chance < 0.6:
                for size in port.type.tensor_type.shape.dim:
                    size.Clear()

    def attribute(self) -> None:
        node = self.pick([node for node in _nodes(self.graph) if node.attribute])
        attribute = self.pick(node.attribute)
        items = attribute.ints or attribute.floats or attribute.strings
        if self.rng.random() < 0.1:
            node.attribute.remove(attribute)
        elif items and self.rng.random() < 0.8:
            choices = INTEGERS if attribute.ints else FLOATS if attribute.floats else TEXTS
            at = self.pick(range(len(items)))
            items[at : at + self.pick([0, 1, 1, 1])] = [self.pick(choices)] * self.pick(
                [0, 1, 1, 1]
            )
        else:
            attribute.CopyFrom(self._junk(attribute.name, attribute.type))

    def new_attribute(self) -> None:
        node = self.pick(list(_nodes(self.graph)))
        if onnx.defs.has(node.op_type, node.domain):
            known: Any = onnx.defs.get_schema(node.op_type, node.domain).attributes
            name = self.pick(sorted(known))
            node.attribute.append(self._junk(name, int(known[name].type)))

    def operand(self) -> None:
        arrays = [name for name, x in self.feed.items() if isinstance(x, np.ndarray | np.generic)]
        target = self.pick([*arrays, *self.graph.initializer])
        if not isinstance(target, str):
            with contextlib.suppress(ValueError, TypeError, KeyError):  # it is damaged already
                array = self._changed(numpy_helper.to_array(target))
                target.CopyFrom(numpy_helper.from_array(array, target.name))
            return
        array = self.feed[target] = self._changed(np.asarray(self.feed[target]))
        for port in self.graph.input:
            if port.name == target and self.rng.random() < 0.9:
                kind = helper.np_dtype_to_tensor_dtype(array.dtype)
                shape = self.pick([array.shape, [None] * array.ndim])
                port.CopyFrom(helper.make_tensor_value_info(target, kind, shape))

    def wiring(self) -> None:
        nodes = list(_nodes(self.graph))
        node = self.pick(nodes)
        names = ["", "lost", *(name for other in nodes for name in (*other.input, *other.output))]
        if self.rng.random() < 0.3:
            node.op_type = self.pick(
                sorted({schema.name for schema in onnx.defs.get_all_schemas()})
            )
        else:
            ends = self.pick([node.input, node.input, node.output])
            at = self.pick(range(len(ends) + 1))
            ends[at : at + self.pick([0, 1])] = [self.pick(names)] * self.pick([0, 1, 1])

    def declaration(self) -> None:
        match self.pick(range(5)):
            case 0:
                self.pick(self.graph.initializer).dims.insert(0, self.pick(INTEGERS))
            case 1:
                self.pick(self.graph.initializer).data_type = self.pick(range(30))
            case 2:
                tensor = self.pick(self.graph.input).type.tensor_type
                self.pick(tensor.shape.dim).dim_value = self.pick(INTEGERS)
            case _:
                self.pick(self.model.opset_import).version = self.pick(range(-1, 24))

    def _junk(self, name: str, kind: int) -> AttributeProto:
        count = self.pick([0, 1, 2, 2, 3, 4])
        values = {
            AttributeProto.INT: self.pick(INTEGERS),
            AttributeProto.FLOAT: self.pick(FLOATS),
            AttributeProto.STRING: self.pick(TEXTS),
            AttributeProto.INTS: [self.pick(INTEGERS) for _ in range(count)],
            AttributeProto.FLOATS: [self.pick(FLOATS) for _ in range(count)],
            AttributeProto.STRINGS: [self.pick(TEXTS) for _ in range(count)],
            AttributeProto.TENSOR: numpy_helper.from_array(np.ones(count, self.pick("fq?"))),
        }
        if kind not in values or self.rng.random() < 0.1:
            kind = self.pick(list(values))
        return helper.make_attribute(name, values[kind], attr_type=kind)  # type: ignore[index]

    def _changed(self, x: Any) -> Any:
        axis = self.pick(range(max(x.ndim, 1)))
        match self.pick(range(8)):
            case 0:
                return self.pick([x[None], x.ravel(), x.T, x[..., None], x.ravel()[:1].squeeze()])
            case 1 | 2 if x.ndim and x.size:
                length = self.pick([0, 1, x.shape[axis] - 1, x.shape[axis] + 1, 2 * x.shape[axis]])
                return x.take(np.arange(length), axis, mode="wrap")
            case 3:
                return np.ones(x.shape, self.pick(["f2", "f4", "f8", "i4", "i8", "u1", "u8", "?"]))
        if x.dtype.kind not in "iuf" or not x.size:
            return x
        x = x.copy()
        with np.errstate(all="ignore"):
            junk = np.array(self.pick(FLOATS if x.dtype.kind == "f" else INTEGERS)).astype(x.dtype)
        x.flat[self.pick([slice(None), self.pick(range(x.size))])] = junk
        return x
