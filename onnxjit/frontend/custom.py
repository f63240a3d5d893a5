"""Operators that users write in Python."""

from __future__ import annotations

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
from onnxjit.frontend.registry import OPERATORS, Operator, Operators
from onnxjit.frontend.tensor import Tensor, Tracer
from onnxjit.ir import sizes
from onnxjit.ir.graph import Value, symbols
from onnxjit.ir.host.custom import (
    DEFINITIONS,
    Custom,
    Definition,
    Definitions,
    call,
    check_count,
    native,
)
from onnxjit.ir.sizes import Poly
from onnxjit.ir.types import UNKNOWN, TensorType, Type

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
        if (standard or key in OPERATORS or key in DEFINITIONS) and not overwrite:
            raise InputError(
                f"Operator {name!r} of domain {domain!r} is defined already. "
                "Pass overwrite=True to replace it."
            )
        DEFINITIONS[key] = Definition(function, infer)
        return function

    return register


def operators(definitions: Definitions = DEFINITIONS) -> Operators:
    """Ours, and in their place or beside them a user's."""
    return OPERATORS | {key: {0: _operator(own)} for key, own in definitions.items()}


def _operator(own: Definition) -> Operator:
    def definition(*inputs: Tensor | None, tracer: Tracer, node: OnnxNode) -> list[Tensor]:
        return _lower(own.function, own.infer, tracer, node, inputs)

    return Operator(definition, raw=True, runs="host")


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
    types = tuple(_type(spec, tracer) for spec in specs) or (UNKNOWN,) * len(node.outputs)
    operands = [x.value for x in inputs if x is not None]
    fresh = tuple(sorted(symbols(*map(Value, types)) - symbols(*operands)))
    present = tuple(x is not None for x in inputs)
    op = Custom(node.op_type, node.attributes, types, fresh, node.label, node.domain, present)
    return [Tensor(tracer, value) for value in tracer.emit(op, *operands)]


def _inferred(
    infer: Callable[..., Any], node: OnnxNode, inputs: Sequence[Tensor | None]
) -> list[Spec]:
    tensors = (x if x and isinstance(x.value.type, TensorType) else None for x in inputs)
    answer = call(
        infer, [x and Spec(x.shape, x.dtype) for x in tensors], node.attributes, node.label
    )
    try:
        lone = len(answer) == 2 and not isinstance(answer[1], tuple | list)
        specs = [
            Spec(tuple(map(_size, shape)), native(np.dtype(dtype)))
            for shape, dtype in ([answer] if lone else answer)
        ]
    except (TypeError, ValueError):
        raise ModelError(
            f"infer gave {answer!r}, not a (shape, dtype) pair or a list of them."
        ) from None
    check_count("infer", specs, len(node.outputs))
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
