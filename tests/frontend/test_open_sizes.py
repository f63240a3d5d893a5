"""Each operator of the conformance suite at three sizes, which must share their kernels."""

import warnings
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

import onnxjit
from tests.support.models import as_list

# Their later inputs are a kernel's weights, or have an element for each axis of the result. Sizes
# of those decide the code, so only the first input grows.
SHAPING = "CausalConvWithState Conv ConvTranspose Expand Slice".split()
# Their cases have no size that can grow alone, or that onnx's evaluator can run.
FIXED = """
Adagrad Adam AffineGrid BlackmanWindow Constant ConstantOfShape DeformConv DequantizePacked
HammingWindow HannWindow If Loop MelWeightMatrix Momentum OptionalHasElement Range Reshape
Scatter Split
""".split()


def cases_by_operator():
    """Those that are one node, on small tensors."""
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()
    found = defaultdict(list)
    for case in cases:
        (node, *others), (inputs, _) = case.model.graph.node, case.data_sets[0]
        is_plain = all(port.type.HasField("tensor_type") for port in case.model.graph.input)
        is_small = all(isinstance(x, np.ndarray | np.generic) and x.size < 5000 for x in inputs)
        if not others and is_plain and is_small and node.op_type not in FIXED:
            found[node.op_type].append(case)
    return found


CASES = cases_by_operator()


def opened(case, size, count):
    """Its model, with the axes of that size open in the first `count` inputs."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    for dim in (d for port in model.graph.input[:count] for d in port.type.tensor_type.shape.dim):
        if dim.dim_value == size:
            dim.dim_param = "N"
    return model


def grown(case):
    """A model with an open size, three calls of it, and their results."""
    inputs = list(map(np.asarray, case.data_sets[0][0]))
    count = 1 if case.model.graph.node[0].op_type in SHAPING else len(inputs)
    for size in sorted({n for x in inputs[:count] for n in x.shape if n > 1}, reverse=True):
        model = opened(case, size, count)
        names = [port.name for port in model.graph.input]
        feeds = []
        for times in 2, 3, 5:
            longer = [np.tile(x, [times if n == size else 1 for n in x.shape]) for x in inputs]
            feeds.append(dict(zip(names, longer[:count] + inputs[count:], strict=True)))
        try:
            with warnings.catch_warnings(action="ignore"):
                results = [ReferenceEvaluator(model).run(None, feed) for feed in feeds]
        except Exception:  # the other inputs or the attributes do not fit
            continue
        yield model, feeds, results


def shapes(y):
    return list(map(shapes, y)) if isinstance(y, list) else np.shape(y)


@pytest.mark.conformance
@pytest.mark.parametrize("operator", sorted(CASES))
def test_a_new_size_compiles_nothing(operator):
    for model, feeds, results in (trial for case in CASES[operator] for trial in grown(case)):
        try:
            function = onnxjit.compile(model)
            function(feeds[0])
        except (onnxjit.InputError, onnxjit.ModelError):  # onnx's evaluator checks little
            continue
        before = function.explain()
        for feed, want in zip(feeds, results, strict=True):
            assert shapes(as_list(function(feed))[0]) == shapes(want[0])
        assert function.explain() == before
        return
    pytest.fail("no case could grow")
