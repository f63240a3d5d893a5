"""RNN, GRU and LSTM. The product with the inputs is taken for all steps before the loop."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from onnxjit.frontend.ops.arithmetic import activations
from onnxjit.frontend.ops.arithmetic.linear import matmul
from onnxjit.frontend.ops.tensors.indexing import row
from onnxjit.frontend.ops.tensors.shapes import concat, flipped, strided
from onnxjit.frontend.regions import repeat
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor, elementwise
from onnxjit.ir import sizes
from onnxjit.ir.expr import where
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import INT64, Mismatch

Function: TypeAlias = Callable[[Tensor], Tensor]
Product: TypeAlias = Callable[[int, Tensor], Tensor]  # with one direction's weights

# Each with the defaults of the alpha and beta that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], dict[str, float]]] = {
    "relu": (activations.relu, {}),
    "tanh": (lambda x: x.apply("tanh"), {}),
    "sigmoid": (lambda x: x.apply("sigmoid"), {}),
    "softsign": (activations.softsign, {}),
    "softplus": (activations.softplus, {}),
    "leakyrelu": (activations.leaky_relu, {"alpha": 0.01}),
    "thresholdedrelu": (activations.thresholded_relu, {"alpha": 1.0}),
    "elu": (activations.elu, {"alpha": 1.0}),
    "hardsigmoid": (activations.hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
    "affine": (lambda x, alpha, beta: x * alpha + beta, {"alpha": 1.0, "beta": 0.0}),
    "scaledtanh": (
        lambda x, alpha, beta: (x * beta).apply("tanh") * alpha,
        {"alpha": 1.0, "beta": 1.0},
    ),
}


class Direction(NamedTuple):
    """One way through a sequence, with its activations and bias."""

    number: int
    functions: list[Function]
    bias: Tensor  # the recurrent one


class Layer:
    """What the three operators share: directions, layouts, lengths, and the loop."""

    def __init__(self, x: Tensor, width: Size, gates: int, attributes: Mapping[str, Any]) -> None:
        self.mode, self.attributes = attributes.get("direction", "forward"), attributes
        if x.rank != 3 or self.mode not in ("forward", "reverse", "bidirectional"):
            raise Mismatch(
                f"it cannot run over shape {sizes.show(x.shape)} in direction {self.mode!r}"
            )
        self.batch_first = attributes.get("layout", 0)
        self.x, self.width, self.gates = x.moved(self.batch_first, 0), width, gates
        self.count = 2 if self.mode == "bidirectional" else 1

    def product(self, weights: Tensor, depth: Size, first: int = 0, gates: int = 0) -> Product:
        weights.require_shape((self.count, self.gates * self.width, depth), "weights")
        part = self.gate(weights.transpose(0, 2, 1), first, gates or self.gates)
        parts = [own(part, number) for number in range(self.count)]
        return lambda number, x: matmul(x, parts[number])

    def gate(self, x: Tensor, first: int, count: int = 1) -> Tensor:
        return strided(x, {x.rank - 1: (first * self.width, 1, count * self.width)})

    def clipped(self, x: Tensor) -> Tensor:
        limit = self.attributes.get("clip")
        return x if limit is None else x.map(lambda v: v.clip(-limit, limit))

    def run(
        self,
        cell: Callable[..., list[Tensor]],
        defaults: list[str],
        project: Product,
        bias: Tensor | None,
        lengths: Tensor | None,
        initial: Sequence[Tensor | None],
    ) -> list[Tensor]:
        """`cell(direction, projected input, *state)` gives the next state, the output first."""
        zero, (steps, batch, _) = self.x.tracer.constant(0, self.x.dtype), self.x.shape
        bias = bias or zero.expand((self.count, 2 * self.gates * self.width))
        bias.require_shape((self.count, 2 * self.gates * self.width), "bias")
        shape = self.count, batch, self.width
        starts = [h.moved(self.batch_first, 0) if h else zero.expand(shape) for h in initial]
        for start in starts:
            start.require_shape(shape, "initial state")
        starts = [start.reshape(*shape) for start in starts]  # so that a step keeps their types
        if lengths is not None:
            lengths.require_shape((batch,), "sequence_lens")
        functions, each = list(self._functions(defaults)), len(defaults)

        def one_way(number: int) -> list[Tensor]:
            both, backward = own(bias, number), number == 1 or self.mode == "reverse"
            later = self.gate(both, self.gates, self.gates)
            direction = Direction(number, functions[number * each :][:each], later)
            projected = project(number, self.x) + self.gate(both, 0, self.gates)

            def step(trip: Tensor, *state: Tensor) -> list[Tensor]:
                time = steps - 1 - trip[()] if backward else trip[()]
                now = row(projected, time)
                results = cell(direction, now, *state)
                if lengths is None:
                    return [*results, results[0]]
                inside = trip.tracer.build((batch, 1), lambda b, _: time < lengths[b].cast(INT64))
                pairs = zip([*results, results[0]], [*state, zero], strict=True)
                return [elementwise(where, inside, new, old) for new, old in pairs]

            *state, y = repeat(self.x.tracer, steps, [own(h, number) for h in starts], step)
            y = (flipped(y, 0) if backward else y).reshape(steps, 1, batch, self.width)
            return [y, *(h.reshape(1, batch, self.width) for h in state)]

        ys, *states = zip(*map(one_way, range(self.count)), strict=True)
        y, finals = concat(*ys, axis=1), [concat(*parts, axis=0) for parts in states]
        return (
            [y.moved(2, 0), *(h.moved(1, 0) for h in finals)] if self.batch_first else [y, *finals]
        )

    def _functions(self, defaults: list[str]) -> Iterator[Function]:
        names = self.attributes.get("activations") or defaults * self.count
        given = {k: iter(self.attributes.get(f"activation_{k}", ())) for k in ("alpha", "beta")}
        known = all(name.lower() in _ACTIVATIONS for name in names)
        if len(names) < len(defaults) * self.count or not known:
            raise Mismatch(f"it cannot use the activations {names}")
        for name in names:
            function, takes = _ACTIVATIONS[name.lower()]
            yield functools.partial(function, **{k: next(given[k], v) for k, v in takes.items()})


def own(x: Tensor, number: int) -> Tensor:
    """One direction's part."""
    return strided(x, {0: (number, 1, 1)}).reshape(*x.shape[1:])


@operator("RNN", since=7)
def rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    h: Tensor | None = None,
    **attributes: Any,
) -> list[Tensor]:
    layer = Layer(x, r.shape[r.axis(2)], 1, attributes)
    recur = layer.product(r, layer.width)

    def cell(way: Direction, now: Tensor, h: Tensor) -> list[Tensor]:
        return [way.functions[0](layer.clipped(recur(way.number, h) + now + way.bias))]

    return layer.run(cell, ["Tanh"], layer.product(w, x.shape[2]), bias, lengths, [h])


@operator("GRU", since=7)
def gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    h: Tensor | None = None,
    *,
    linear_before_reset: int,
    **attributes: Any,
) -> list[Tensor]:
    layer = Layer(x, r.shape[r.axis(2)], 3, attributes)
    at_once = 3 if linear_before_reset else 2  # gates whose product does not wait for the reset
    recur, last = layer.product(r, layer.width, 0, at_once), layer.product(r, layer.width, 2, 1)
    gate = layer.gate

    def cell(way: Direction, now: Tensor, h: Tensor) -> list[Tensor]:
        (f, g), past = way.functions, recur(way.number, h) + gate(way.bias, 0, at_once)
        update, reset = (f(layer.clipped(gate(now, k) + gate(past, k))) for k in (0, 1))
        if linear_before_reset:
            recalled = reset * gate(past, 2)
        else:
            recalled = last(way.number, reset * h) + gate(way.bias, 2)
        candidate = g(layer.clipped(gate(now, 2) + recalled))
        return [update.map(lambda z: 1 - z) * candidate + update * h]

    return layer.run(cell, ["Sigmoid", "Tanh"], layer.product(w, x.shape[2]), bias, lengths, [h])


@operator("LSTM", since=7)
def lstm(
    x: Tensor, w: Tensor, r: Tensor, *others: Tensor | None, **attributes: Any
) -> list[Tensor]:
    layer = Layer(x, r.shape[r.axis(2)], 4, attributes)
    return run_lstm(layer, layer.product(w, x.shape[2]), layer.product(r, layer.width), *others[:5])


def run_lstm(
    layer: Layer,
    project: Product,
    recur: Product,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    h: Tensor | None = None,
    c: Tensor | None = None,
    peepholes: Tensor | None = None,
) -> list[Tensor]:
    if peepholes is not None:
        peepholes.require_shape((layer.count, 3 * layer.width), "peepholes")

    def cell(way: Direction, now: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        (f, g, squash), sums = way.functions, recur(way.number, h) + now + way.bias

        def opening(k: int, c: Tensor) -> Tensor:
            total = layer.gate(sums, k)
            if peepholes is not None:
                total += layer.gate(own(peepholes, way.number), k) * c
            return f(layer.clipped(total))

        enter = opening(0, c)
        keep = enter.map(lambda i: 1 - i) if layer.attributes.get("input_forget") else opening(2, c)
        c = keep * c + enter * g(layer.clipped(layer.gate(sums, 3)))
        return [opening(1, c) * squash(c), c]

    return layer.run(cell, ["Sigmoid", "Tanh", "Tanh"], project, bias, lengths, [h, c])
