"""Operators that users write in Python."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import numpy as np

from onnxjit.errors import InputError, ModelError, UnsupportedError
from onnxjit.frontend import ops, schemas  # noqa: F401  (importing ops fills the registry)
from onnxjit.frontend.load import NEWEST_OPSETS
from onnxjit.frontend.model import OnnxNode
from onnxjit.frontend.protos import canonical
from onnxjit.frontend.registry import OPERATORS, Operator
from onnxjit.frontend.tensor import Tensor
from onnxjit.frontend.tracer import Tracer
from onnxjit.ir import sizes
from onnxjit.ir.sizes import Poly
from onnxjit.ir.types import STRING, UNKNOWN, Array, TensorType, Type, dtype_name

Function = TypeVar("Function", bound=Callable[..., Any])


class Spec(NamedTuple):
    """What `infer` is told of an input."""

    shape: tuple[Any, ...]
    dtype: Any


def custom_op(
    domain: str, name: str, *, infer: Callable[..., Any] | None = None, overwrite: bool = False
) -> Callable[[Function], Function]:
    """Makes the decorated function the meaning of an operator, in models compiled from now on.

    It takes inputs as arrays and attributes as keywords, and gives an array or a tuple of them.

    Args:
        domain: The domain of the operator's nodes.
        name: Their `op_type`.
        infer: Called like the function, but each input has only a `shape` and a `dtype`. Gives a
            `(shape, dtype)` pair, or a list with one for each output. A size may be None. Without
            `infer`, what follows the operator is compiled when a call first reaches it.
        overwrite: Whether to replace an operator that is defined already.
    """
    if not (isinstance(domain, str) and isinstance(name, str)):
        raise InputError("custom_op needs a domain and a name, as in custom_op('mine', 'Eig').")
    key = canonical(domain), name

    def register(function: Function) -> Function:
        standard = schemas.has_body(*key, NEWEST_OPSETS.get(key[0], 1))
        if (standard or key in OPERATORS) and not overwrite:
            raise InputError(
                f"Operator {name!r} of domain {domain!r} is defined already. "
                "Pass overwrite=True to replace it."
            )

        def definition(*inputs: Tensor | None, tracer: Tracer, node: OnnxNode) -> list[Tensor]:
            return _lower(function, infer, tracer, node, inputs)

        OPERATORS[key] = {0: Operator(definition, raw=True, runs="host")}
        return function

    return register


def _lower(
    function: Callable[..., Any],
    infer: Callable[..., Any] | None,
    tracer: Tracer,
    node: OnnxNode,
    inputs: Sequence[Tensor | None],
) -> list[Tensor]:
    if node.subgraphs:
        raise UnsupportedError("a custom operator cannot take a graph as an attribute.")
    try:
        inspect.signature(function).bind(*inputs, **node.attributes)
    except TypeError as error:
        raise ModelError(f"its inputs and attributes do not fit its function: {error}.") from None
    except ValueError:  # a built-in function has no signature
        pass
    specs = _inferred(infer, node, inputs) if infer else []
    # The sizes that were promised are one more operand, so that each call has their values.
    promised = tracer.integers([size for spec in specs for size in spec.shape if size is not None])
    present = [x is not None for x in inputs]

    def run(numbers: Array, *arrays: Any) -> Any:
        given, known = map(copy.deepcopy, arrays), iter(numbers.tolist())
        operands = [next(given) if there else None for there in present]
        results = _several(_call(function, node, operands))
        _check_count(f"{node.label}: its function", results, node)
        results = [_array(node, y) for y in results]
        for number, (shape, dtype) in enumerate(specs):
            shape = tuple(None if size is None else next(known) for size in shape)
            results[number] = _as_promised(node, number, results[number], Spec(shape, dtype))
        return results if len(results) > 1 else results[0]

    types = [_type(spec, tracer) for spec in specs] or [UNKNOWN] * len(node.outputs)
    operands = [promised, *(x for x in inputs if x is not None)]
    return tracer.host(f"custom {node.op_type!r}", run, operands, *types)


def _call(function: Callable[..., Any], node: OnnxNode, operands: Sequence[Any]) -> Any:
    try:
        return function(*operands, **copy.deepcopy(node.attributes))
    except Exception as error:
        error.add_note(f"This is from the custom operator of {node.label}.")
        raise


def _several(results: Any) -> list[Any]:
    return list(results) if isinstance(results, tuple | list) else [results]


def _check_count(source: str, results: Sequence[Any], node: OnnxNode) -> None:
    if len(results) != len(node.outputs):
        count = f"{len(results)} output{'s' * (len(results) != 1)}"
        raise ModelError(f"{source} gave {count}, but the node has {len(node.outputs)}.")


def _inferred(
    infer: Callable[..., Any], node: OnnxNode, inputs: Sequence[Tensor | None]
) -> list[Spec]:
    tensors = (x if x and isinstance(x.value.type, TensorType) else None for x in inputs)
    answer = _call(infer, node, [x and Spec(x.shape, x.dtype) for x in tensors])
    try:
        lone = len(answer) == 2 and not isinstance(answer[1], tuple | list)
        specs = [
            Spec(tuple(map(_size, shape)), _native(np.dtype(dtype)))
            for shape, dtype in ([answer] if lone else answer)
        ]
    except (TypeError, ValueError):
        raise ModelError(
            f"infer gave {answer!r}, not a (shape, dtype) pair or a list of them."
        ) from None
    _check_count("infer", specs, node)
    return specs


def _size(size: Any) -> Any:
    if size is None or isinstance(size, Poly):
        return size
    if not isinstance(size, Integral) or int(size) < 0:
        raise ValueError
    return int(size)


def _type(spec: Spec, tracer: Tracer) -> Type:
    shape = (sizes.of(tracer.env.fresh()) if size is None else size for size in spec.shape)
    return TensorType(spec.dtype, tuple(shape))


def _native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return STRING if dtype.kind in "UT" else dtype if dtype.isnative else dtype.newbyteorder()


def _array(node: OnnxNode, result: Any) -> Array:
    """A copy, since the function may keep what it gave."""
    array = np.asarray(result)
    array = array.astype(_native(array.dtype), order="C")
    if array.dtype == STRING and not all(isinstance(item, str) for item in array.flat):
        raise ModelError(f"{node.label}: its function gave {result!r:.60}, not an array.")
    return array


def _as_promised(node: OnnxNode, number: int, array: Array, spec: Spec) -> Array:
    fits = array.ndim == len(spec.shape) and all(
        size in (None, found) for size, found in zip(spec.shape, array.shape, strict=True)
    )
    same_kind = (array.dtype == STRING) == (spec.dtype == STRING)
    if not (fits and same_kind and np.can_cast(array.dtype, spec.dtype, "same_kind")):
        raise ModelError(
            f"{node.label}: output {number} is {dtype_name(array.dtype)} of shape {array.shape}, "
            f"but infer said {dtype_name(spec.dtype)} of shape {spec.shape}."
        )
    return array.astype(spec.dtype, copy=False)
