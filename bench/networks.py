"""Network architectures for timing. Weights are random, which changes no arithmetic or traffic."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
import onnx

from bench.layers import Flow, Network


def _image(side: int | None) -> Network:
    return Network(["N", 3, side or "H", side or "W"], 3)


def _classifier(net: Network, x: Flow, classes: int = 1000) -> onnx.ModelProto:
    return net.model(net.dense(net.apply("Flatten", net.apply("GlobalAveragePool", x)), classes))


def mnist() -> onnx.ModelProto:
    net = Network(["N", 1, 28, 28], 1)
    x = net.input
    for width in 32, 64:
        x = net.max_pool(net.apply("Relu", net.conv(x, width, 5)), 2, 2)
    hidden = net.apply("Relu", net.dense(net.apply("Flatten", x, width=7 * 7 * 64), 1024))
    return net.model(net.apply("Softmax", net.dense(hidden, 10)))


def mnist_dense() -> onnx.ModelProto:
    net = Network(["N", 784], 784)
    x = net.input
    for width in 1024, 512:
        x = net.apply("Relu", net.dense(x, width))
    return net.model(net.apply("Softmax", net.dense(x, 10)))


def resnet(
    blocks: Sequence[int],
    bottlenecks: bool = False,
    width: int = 64,
    side: int | None = None,
    classes: int = 1000,
) -> onnx.ModelProto:
    net = _image(side)
    x = net.max_pool(net.apply("Relu", net.conv(net.input, width, 7, 2)), 3, 2)
    for stage, count in enumerate(blocks):
        inner = width * 2**stage
        for stride in [2 if stage else 1] + [1] * (count - 1):
            layers = [(inner, 3, stride), (inner, 3, 1)]
            if bottlenecks:
                layers = [(inner, 1, 1), (inner, 3, stride), (4 * inner, 1, 1)]
            y = net.conv(x, *layers[0])
            for layer in layers[1:]:
                y = net.conv(net.apply("Relu", y), *layer)
            shortcut = x if x.width == y.width else net.conv(x, y.width, 1, stride)
            x = net.apply("Relu", net.apply("Add", y, shortcut))
    return _classifier(net, x, classes)


def mobilenet_v2(side: int) -> onnx.ModelProto:
    net = _image(side)

    def clipped(x: Flow) -> Flow:
        return net.apply("Clip", x, 0.0, 6.0)

    x = clipped(net.conv(net.input, 32, 3, 2))
    widths = np.repeat([16, 24, 32, 64, 96, 160, 320], [1, 2, 3, 4, 3, 3, 1]).tolist()
    for width in widths:
        stride = 2 if width != x.width and width in (24, 32, 64, 160) else 1
        y = x if width == 16 else clipped(net.conv(x, 6 * x.width))
        y = net.conv(clipped(net.conv(y, y.width, 3, stride, depthwise=True)), width)
        x = net.apply("Add", x, y) if width == x.width else y
    return _classifier(net, clipped(net.conv(x, 1280)))


def _unit(
    net: Network, x: Flow, width: int, taps: int = 1, stride: int = 1, depthwise: bool = False
) -> Flow:
    """The gain makes up for SiLU, so that a deep network's output still depends on its input."""
    return net.silu(net.conv(x, width, taps, stride, depthwise, gain=1.5))


def _pyramid_pool(net: Network, x: Flow) -> Flow:
    narrow = _unit(net, x, x.width // 2)
    pools = (net.max_pool(narrow, taps, 1) for taps in (5, 9, 13))
    return _unit(net, net.join(narrow, *pools), x.width)


def yolox(width: int = 24, side: int | None = None, classes: int = 80) -> onnx.ModelProto:
    """By default YOLOX-tiny."""
    net = _image(side)
    unit = partial(_unit, net)

    def stage(x: Flow, width: int, depth: int = 1, residual: bool = False) -> Flow:
        y = unit(x, width // 2)
        for _ in range(depth):
            z = unit(unit(y, y.width), y.width, 3)
            y = net.apply("Add", y, z) if residual else z
        return unit(net.join(y, unit(x, width // 2)), width)

    def head(x: Flow) -> Flow:
        x = unit(x, 4 * width)
        place, kind = (unit(unit(x, x.width, 3), x.width, 3) for _ in range(2))
        scores = (net.apply("Sigmoid", net.conv(*pair)) for pair in ((place, 1), (kind, classes)))
        return net.apply("Reshape", net.join(net.conv(place, 4), *scores), [0, 5 + classes, -1])

    levels = [unit(net.apply("SpaceToDepth", net.input, blocksize=2, width=12), width, 3)]
    for depth in 1, 3, 3:
        x = unit(levels[-1], 2 * levels[-1].width, 3, 2)
        levels.append(stage(x, x.width, depth, residual=True))
    x = stage(_pyramid_pool(net, unit(levels[-1], 16 * width, 3, 2)), 16 * width)
    laterals = []
    for finer in levels[:-3:-1]:
        laterals.append(unit(x, finer.width))
        larger = net.apply("Resize", laterals[-1], None, [1.0, 1.0, 2.0, 2.0])
        x = stage(net.join(larger, finer), finer.width)
    heads = [head(x)]
    for lateral in reversed(laterals):
        x = stage(net.join(unit(x, x.width, 3, 2), lateral), 2 * x.width)
        heads.append(head(x))
    return net.model(net.apply("Transpose", net.apply("Concat", *heads, axis=2), perm=[0, 2, 1]))


def rtmpose(width: int = 32, height: int = 256, breadth: int = 192) -> onnx.ModelProto:
    """By default RTMPose-s: a backbone, then gated attention among 17 joints."""
    net = Network(["N", 3, height, breadth], 3)
    unit = partial(_unit, net)

    def stage(x: Flow, depth: int, residual: bool) -> Flow:
        y = unit(x, x.width // 2)
        for _ in range(depth):
            z = unit(unit(unit(y, y.width, 3), y.width, 5, depthwise=True), y.width)
            y = net.apply("Add", y, z) if residual else z
        y = net.join(y, unit(x, x.width // 2))
        gate = net.conv(net.apply("GlobalAveragePool", y), y.width)
        return unit(net.apply("Mul", y, net.apply("HardSigmoid", gate, alpha=1 / 6)), y.width)

    def normalised(x: Flow) -> Flow:
        length = net.apply("Mul", net.apply("ReduceL2", x, [-1]), x.width**-0.5)
        return net.apply("Div", x, net.apply("Clip", length, 1e-5))

    def rescaled(x: Flow) -> Flow:
        return net.apply("Mul", x, net.weights((x.width,), 1))

    x = unit(unit(unit(net.input, width // 2, 3, 2), width // 2, 3), width, 3)
    for depth in 1, 2, 2:
        x = stage(unit(x, 2 * x.width, 3, 2), depth, residual=True)
    x = stage(_pyramid_pool(net, unit(x, 2 * x.width, 3, 2)), 1, residual=False)
    x = net.apply("Reshape", net.conv(x, 17, 7), [0, 17, -1], width=height * breadth // 32**2)
    x = net.project(normalised(x), 8 * width)
    gate, values, base = (net.silu(net.project(normalised(x), n * width)) for n in (16, 16, 4))
    query, key = (net.apply("Add", rescaled(base), net.weights((base.width,), 100)) for _ in "qk")
    scores = net.apply("MatMul", query, net.apply("Transpose", key, perm=[0, 2, 1]))
    scores = net.apply("Relu", net.apply("Div", scores, base.width**0.5))
    mixed = net.apply("Mul", gate, net.apply("MatMul", net.apply("Mul", scores, scores), values))
    x = net.apply("Add", rescaled(x), net.project(mixed, x.width))
    return net.model(net.project(x, 2 * breadth), net.project(x, 2 * height))


def encoder(layers: int = 6, width: int = 384, heads: int = 12) -> onnx.ModelProto:
    """The layers of a BERT encoder, by default of MiniLM's size, from embeddings on."""
    net = Network(["N", "S", width], width)

    def by_head(x: Flow, order: list[int]) -> Flow:
        split = net.apply("Reshape", net.dense(x, width), [0, 0, heads, width // heads])
        return net.apply("Transpose", split, perm=order)

    def add_and_normalise(x: Flow, y: Flow) -> Flow:
        total = net.apply("Add", x, net.dense(y, width))
        return net.apply("LayerNormalization", total, np.ones(width), np.zeros(width))

    x = net.input
    for _ in range(layers):
        q, k, v = (by_head(x, order) for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]))
        scores = net.apply("Div", net.apply("MatMul", q, k), np.sqrt(width // heads))
        mixed = net.apply("MatMul", net.apply("Softmax", scores), v)
        merged = net.apply(
            "Reshape", net.apply("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, width]
        )
        x = add_and_normalise(x, merged)
        x = add_and_normalise(x, net.apply("Gelu", net.dense(x, 4 * width)))
    return net.model(x)
