"""Builds models with an input for each column, as skl2onnx writes a ColumnTransformer."""

import numpy as np
from onnx import helper, numpy_helper

from tests.support.models import ml_node


class Pipeline:
    """Each method adds nodes, and gives the name of their result."""

    def __init__(self, rows=37):
        self.rows, self.random = rows, np.random.default_rng(0)
        self.nodes, self.feed = [], {}

    def input(self, column):
        self.feed[name := f"x{len(self.feed)}"] = np.asarray(column)[:, None]
        return name

    def node(self, kind, *inputs, **attributes):
        inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(kind, inputs, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def ml(self, kind, x, **attributes):
        self.nodes.append(ml_node(kind, [x], [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, array):
        return self.node("Constant", value=numpy_helper.from_array(np.asarray(array)))

    def normal(self, *shape):
        return self.random.standard_normal(shape, np.float32)

    def number(self):
        return self.input(self.normal(self.rows))

    def scaled(self, x, width=1):
        offset, scale = self.normal(2, width).tolist()
        return self.ml("Scaler", x, offset=offset, scale=scale)

    def one_hot(self, count, is_text=False, zeros=1):
        """Its column holds the first, last and other categories, and unknown ones with `zeros`."""
        codes = self.random.choice(
            [*range(min(count, 5)), *range(count - 1, count + zeros)], self.rows
        )
        if is_text:
            x, cats = np.array([f"w{c}" for c in codes], object), [f"w{c}" for c in range(count)]
            hot = self.ml("OneHotEncoder", self.input(x), cats_strings=cats, zeros=zeros)
        else:
            cats = list(range(0, 7 * count, 7))
            hot = self.ml("OneHotEncoder", self.input(7 * codes), cats_int64s=cats, zeros=zeros)
        return self.node("Reshape", hot, [-1, count])

    def join(self, *parts):
        return self.node("Concat", *parts, axis=1)

    def model(self):
        """Its output is that of the last node."""
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), ["N", 1])
            for name, x in self.feed.items()
        ]
        results = [helper.make_empty_tensor_value_info(self.nodes[-1].output[0])]
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 3)]
        graph = helper.make_graph(self.nodes, "test", ports, results)
        return helper.make_model(graph, ir_version=10, opset_imports=opsets)

    @property
    def inputs(self):
        return tuple(self.feed.values())


def widest(graph):
    """The most columns that any node's result has."""
    return max(np.prod(v.shape[1:], dtype=int) for node in graph.nodes for v in node.outputs)


def kernel_count(function):
    return len(set(function.variants.known[-1].program.stages[-1].sources()))
