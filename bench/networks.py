"""Network architectures for timing. Weights are random, which changes no arithmetic or traffic."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx

from bench.layers import Flow, Network


def _image(side: int | None) -> Network:
    return Network(["N", 3, side or "H", side or "W"], 3)


def _classifier(net: Network, x: Flow) -> onnx.ModelProto:
    return net.model(net.dense(net.apply("Flatten", net.apply("GlobalAveragePool", x)), 1000))


def mnist() -> onnx.ModelProto:
    net = Network(["N", 1, 28, 28], 1)
    x = net.input
    for width in 32, 64:
        x = net.max_pool(net.apply("Relu", net.conv(x, width, 5)), 2, 2)
    hidden = net.apply("Relu", net.dense(net.apply("Flatten", x, width=7 * 7 * 64), 1024))
    return net.model(net.apply("Softmax", net.dense(hidden, 10)))


def resnet(
    blocks: Sequence[int], bottlenecks: bool = False, width: int = 64, side: int | None = None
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
    return _classifier(net, x)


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


def detector(width: int = 24, side: int | None = None) -> onnx.ModelProto:
    """In the style of YOLOX: split stages, pyramid pooling, upsampling and SiLU. One head."""
    net = _image(side)

    def silu(x: Flow, width: int, taps: int = 1, stride: int = 1) -> Flow:
        y = net.conv(x, width, taps, stride)
        return net.apply("Mul", y, net.apply("Sigmoid", y))

    def split_stage(x: Flow, width: int, depth: int) -> Flow:
        y = silu(x, width // 2)
        for _ in range(depth):
            y = net.apply("Add", y, silu(silu(y, y.width), y.width, 3))
        return silu(net.join(y, silu(x, width // 2)), width)

    levels = [silu(net.apply("SpaceToDepth", net.input, blocksize=2, width=12), width, 3)]
    for depth in 1, 3, 3, 1:
        x = silu(levels[-1], 2 * levels[-1].width, 3, 2)
        levels.append(split_stage(x, x.width, depth))
    x = silu(levels[-1], levels[-1].width // 2)
    x = net.join(x, *(net.max_pool(x, taps, 1) for taps in (5, 9, 13)))
    for finer in levels[-2], levels[-3]:
        larger = net.apply("Resize", silu(x, finer.width), None, [1.0, 1.0, 2.0, 2.0])
        x = split_stage(net.join(larger, finer), finer.width, 1)
    return net.model(net.conv(silu(silu(x, x.width, 3), x.width, 3), 85))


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
