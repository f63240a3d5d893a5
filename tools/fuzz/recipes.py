"""Ways to add a plausible node or two to a growing graph."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import helper

from tools.fuzz.graphs import SIZES, Case, Growth, Rejected, Value

EXACT_UNARY = "Abs Neg Relu Floor Ceil Round Sign Not Identity BitwiseNot".split()
SMOOTH = "Exp Tanh Sigmoid Erf Sin Softplus Elu Gelu HardSigmoid HardSwish LeakyRelu Sqrt".split()
BINARY = "Add Add Sub Mul Mul Max Min Less GreaterOrEqual Equal And Xor BitwiseAnd Mod".split()
REDUCTIONS = "ReduceSum ReduceMax ReduceMin ReduceL1 ReduceSumSquare".split()
EXACT = {
    *EXACT_UNARY,
    *BINARY,
    *REDUCTIONS,
    *"Cast Clip Concat CumSum Expand Flatten Gather GatherElements MatMul MaxPool Pad".split(),
    *"Reshape ScatterElements Slice Split Tile TopK Transpose Trilu Unsqueeze Where".split(),
}

RECIPES: list[Callable[[Growth], Any]] = []


def grown(seed: int) -> Case:
    g = Growth(np.random.default_rng(seed), EXACT)
    wanted = len(g.values) + g.pick([2, 4, 6, 10])
    for _ in range(200):
        with contextlib.suppress(Rejected):
            if len(g.values) < wanted:
                g.pick(RECIPES)(g)
    return g.case()


def recipe(weight: int = 1) -> Callable[[Callable[[Growth], Any]], None]:
    return lambda function: RECIPES.extend([function] * weight)


def _axis(g: Growth, x: Value) -> int:
    return g.below(2 * x.rank) - x.rank


def _partner(g: Growth, x: Value) -> Any:
    """Another value, or a constant that broadcasts against `x`."""
    shape = [g.pick([size, 1]) for size in x.shape[g.below(x.rank + 1) :]]
    return g.pick([g.some(x.dtype.kind, range(9)), g.numbers(x.dtype, *shape)])


def _window(g: Growth, x: Value) -> dict[str, Any]:
    taps = [g.pick([1, 2, 3, 3, 3, 5]) for _ in x.shape[2:]]
    if g.below(2):
        taps = taps[:1] * len(taps)
    pads = [g.pick([n // 2, n // 2, g.below(n)]) for n in taps * 2]
    return {"kernel_shape": taps, "pads": pads, "strides": [g.pick([1, 1, 1, 2, 3]) for _ in taps]}


@recipe(4)
def unary(g: Growth) -> None:
    g.apply(g.pick(EXACT_UNARY + SMOOTH), g.some(ranks=range(9)))


@recipe(6)
def binary(g: Growth) -> None:
    x = g.some(ranks=range(9))
    g.apply(g.pick(BINARY), *g.pick([(x, _partner(g, x)), (_partner(g, x), x)]))


@recipe()
def divide_or_clip(g: Growth) -> None:
    x = g.some("iuf")
    op, *others = g.pick([("Div", 3), ("Div", 2), ("Clip", 0, 1), ("Pow", 2)])
    g.apply(op, x, *(np.array(number, x.dtype) for number in others))


@recipe()
def select(g: Growth) -> None:
    x = g.some("iuf")
    g.apply("Where", g.apply("Less", x, _partner(g, x)), x, _partner(g, x))


@recipe()
def cast(g: Growth) -> None:
    kinds = onnx.TensorProto
    g.apply(
        "Cast",
        g.some(),
        to=g.pick([kinds.FLOAT, kinds.FLOAT, kinds.DOUBLE, kinds.INT64, kinds.BOOL]),
    )


@recipe(3)
def reduce(g: Growth) -> None:
    x = g.some("if")
    op = g.pick(REDUCTIONS + ["ReduceMean", "ReduceL2", "ReduceLogSumExp"] * (x.dtype.kind == "f"))
    axes = sorted({g.below(x.rank) for _ in range(g.pick([1, 1, 2]))})
    if op == "ReduceMean" and not all(array.size for array in x.arrays):
        raise Rejected  # the standard leaves the mean of nothing open
    g.apply(op, x, axes, keepdims=g.below(2))


@recipe(2)
def along_an_axis(g: Growth) -> None:
    x = g.some("if")
    g.apply(g.pick(["Softmax", "LogSoftmax", "ArgMax", "ArgMin", "Flatten"]), x, axis=_axis(g, x))


@recipe()
def normalise(g: Growth) -> None:
    x = g.some("f", range(2, 9))
    if g.below(2):
        g.apply("LayerNormalization", x, *g.numbers(x.dtype, 2, x.shape[-1]), epsilon=0.01)
    else:
        scale, bias, mean, spread = g.numbers(x.dtype, 4, x.shape[1])
        g.apply("BatchNormalization", x, scale, bias, mean, np.abs(spread) + 1)


@recipe(2)
def transpose(g: Growth) -> None:
    x = g.some()
    g.apply("Transpose", x, perm=g.rng.permutation(x.rank).tolist())


@recipe(2)
def reshape(g: Growth) -> None:
    x = g.some()
    tail = g.pick([[-1], [-1, 1], [-1, 2], [2, -1], [-1, x.shape[-1]]])
    g.apply("Reshape", x, [0] * g.below(x.rank) + tail)


@recipe()
def shaped_like_another(g: Growth) -> None:
    x, y = g.some(ranks=range(9)), g.some()
    g.apply(g.pick(["Reshape", "Expand"]), x, g.apply("Shape", y, start=g.below(2)))


@recipe(2)
def slice_(g: Growth) -> None:
    x, bounds = g.some(), [0, 0, 1, 2, -1, -2, 5, 1 << 62, -(1 << 62)]
    start, end, step = g.pick(bounds), g.pick(bounds), g.pick([1, 1, 1, 2, 3, -1, -2])
    if g.apply("Slice", x, [start], [end], [_axis(g, x)], [step]).arrays[0].size == 0 and g.below(
        4
    ):
        g.values.insert(-1, g.values.pop())  # an empty tensor should not end every chain


@recipe(2)
def concat(g: Growth) -> None:
    x = g.some()
    parts, axis = [x, *(g.some(x.dtype.kind, [x.rank]) for _ in range(g.pick([1, 2])))], _axis(g, x)
    for arrays in zip(*(part.arrays for part in parts), strict=True):
        if len({tuple(np.delete(array.shape, axis)) for array in arrays}) > 1:
            raise Rejected  # which onnxruntime lets pass if the odd one is empty
    g.apply("Concat", *parts, axis=axis)


@recipe()
def rearrange(g: Growth) -> None:
    x = g.some()
    match g.below(5):
        case 0:
            g.apply("Split", x, outputs=2, num_outputs=2, axis=_axis(g, x))
        case 1:
            g.apply("Tile", x, [g.pick([1, 1, 2]) for _ in x.shape])
        case 2:
            g.apply("Unsqueeze", x, [g.below(x.rank + 1)])
        case 3:
            g.apply("Trilu", x, g.below(3) - 1, upper=g.below(2))
        case _:
            g.apply("CumSum", x, _axis(g, x), reverse=g.below(2), exclusive=g.below(2))


@recipe()
def pad(g: Growth) -> None:
    x, mode = g.some("if"), g.pick(["constant", "constant", "edge", "reflect", "wrap"])
    g.apply("Pad", x, [g.pick([0, 0, 1, 2]) for _ in x.shape * 2], mode=mode)


@recipe()
def gather(g: Growth) -> None:
    x = g.some()
    axis = _axis(g, x)
    places = g.rng.integers(-2, 2, g.pick([(), (3,), (2, 2)]))
    g.apply("Gather", x, g.pick([places, g.pick(g.values)]), axis=axis)


@recipe()
def by_order(g: Growth) -> None:
    x = g.some("if")
    axis = _axis(g, x)
    places = g.apply("TopK", x, [g.pick([1, 2, 3])], outputs=2, axis=axis, largest=g.below(2))
    taken = g.apply("GatherElements", x, places, axis=axis)
    if g.below(2):
        g.apply("ScatterElements", x, places, taken, axis=axis, reduction="add")


@recipe()
def sized_by_data(g: Growth) -> None:
    g.apply("NonZero", g.some())


@recipe(3)
def multiply(g: Growth) -> None:
    x = g.some("f")
    weights: Any = g.numbers(x.dtype, x.shape[-1], g.pick([*SIZES, 70]))
    if x.rank > 1 and not g.below(3):
        other = g.some("f", [x.rank])
        weights = g.apply("Transpose", other, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
    g.apply("MatMul", x, weights)


@recipe(5)
def convolve(g: Growth) -> None:
    x = g.some("f", [3, 4])
    window, channels = _window(g, x), x.shape[1]
    groups = g.pick([1, 1, 1, 2, max(channels, 1)])
    made = groups * g.pick(SIZES if groups < 3 else [1, 1, 2])
    op = g.pick(["Conv"] * 4 + ["ConvTranspose"])
    sides = (made, channels // groups) if op == "Conv" else (channels, made // groups)
    weights = g.numbers(x.dtype, *sides, *window["kernel_shape"]) / 4
    dilations = [g.pick([1, 1, 1, 2]) for _ in x.shape[2:]]
    bias = g.pick([None, g.numbers(x.dtype, made)])
    g.apply(op, x, weights, bias, group=groups, dilations=dilations, **window)


@recipe(2)
def pool(g: Growth) -> None:
    x = g.some("f", [3, 4])
    window = _window(g, x)
    # onnxruntime pools a window that is larger than its padded image, which has no meaning.
    if min(size for array in x.arrays for size in array.shape[2:]) >= max(window["kernel_shape"]):
        g.apply(g.pick(["MaxPool", "AveragePool"]), x, ceil_mode=g.below(2), **window)
    else:
        g.apply(g.pick(["GlobalAveragePool", "GlobalMaxPool"]), x)


@recipe()
def resize(g: Growth) -> None:
    scales = np.array([1, 1, g.pick([2, 0.5, 1]), g.pick([2, 3, 1.5])], np.float32)
    g.apply("Resize", g.some("f", [4]), None, scales, mode=g.pick(["nearest", "linear", "cubic"]))


@recipe()
def control(g: Growth) -> None:
    x = g.some("if")
    kind = onnx.TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(x.dtype)).lower()
    shape = f"{kind}[{', '.join('?' * x.rank)}]"
    step = g.pick(["Add(a, a)", "Neg(a)", "Concat<axis=0>(a, a)"])
    body = onnx.parser.parse_graph(f"""body (int64 i, bool c, {shape} a) => (bool d, {shape} b) {{
        d = Identity(c) one = Constant<value_int=1>() first = Less(i, one)
        b = If(first) <then_branch = early () => ({shape} p) {{ p = {step} }},
                       else_branch = late () => ({shape} q) {{ q = Abs(a) }}>
    }}""")
    g.apply("Loop", g.below(4), True, x, body=body)


@recipe()
def trees(g: Growth) -> None:
    x = g.some("f", [2])
    tree, node = np.indices((g.pick([1, 5, 40]), 7)).reshape(2, -1)
    is_leaf = node > 2
    modes = g.rng.choice(["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GT", "BRANCH_EQ"], len(node))
    g.apply(
        "TreeEnsembleRegressor",
        x,
        domain="ai.onnx.ml",
        n_targets=2,
        nodes_treeids=tree,
        nodes_nodeids=node,
        nodes_modes=np.where(is_leaf, "LEAF", modes).tolist(),
        nodes_featureids=g.rng.integers(max(x.shape[1], 1), size=len(node)),
        nodes_values=g.numbers(x.dtype, len(node)),
        nodes_truenodeids=np.where(is_leaf, 0, 2 * node + 1),
        nodes_falsenodeids=np.where(is_leaf, 0, 2 * node + 2),
        target_treeids=tree[is_leaf],
        target_nodeids=node[is_leaf],
        target_ids=g.rng.integers(2, size=is_leaf.sum()),
        target_weights=g.numbers(x.dtype, is_leaf.sum()),
    )
