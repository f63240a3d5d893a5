"""The host step of an operator that a user wrote. The function is found by the operator's name."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from onnxjit.errors import ModelError
from onnxjit.ir import sizes
from onnxjit.ir.host import Host
from onnxjit.ir.sizes import Bindings
from onnxjit.ir.types import STRING, Array, DType, TensorType, dtype_name


@dataclass(frozen=True, eq=False)
class Definition:
    """What a user gave to `custom_op`."""

    function: Callable[..., Any]
    infer: Callable[..., Any] | None


Definitions: TypeAlias = Mapping[tuple[str, str], Definition]  # by domain and name

DEFINITIONS: dict[tuple[str, str], Definition] = {}


@dataclass(frozen=True, eq=False)
class Custom(Host):
    """A call of a user's function, whose results are checked against the types it promised."""

    domain: str = ""
    present: tuple[bool, ...] = ()  # for each input of the node, whether it is an operand

    def evaluate(self, bindings: Bindings, /, *inputs: Any) -> Sequence[Any]:
        return self.run(DEFINITIONS, bindings, *inputs)

    def run(self, definitions: Definitions, bindings: Bindings, *inputs: Any) -> list[Array]:
        function, given = definitions[self.domain, self.name].function, map(copy.deepcopy, inputs)
        operands = [next(given) if there else None for there in self.present]
        answer = call(function, operands, self.attributes, self.subject)
        results = list(answer) if isinstance(answer, tuple | list) else [answer]
        check_count(f"{self.subject}: its function", results, len(self.types))
        return [self._checked(n, self._array(y), bindings) for n, y in enumerate(results)]

    def describe(self) -> str:
        return repr(self.name)

    def _array(self, result: Any) -> Array:
        """A copy, since the function may keep what it gave."""
        array = np.asarray(result)
        array = array.astype(native(array.dtype), order="C")
        if array.dtype == STRING and not all(isinstance(item, str) for item in array.flat):
            raise ModelError(f"{self.subject}: its function gave {result!r:.60}, not an array.")
        return array

    def _checked(self, number: int, array: Array, bindings: Bindings) -> Array:
        if not isinstance(kind := self.types[number], TensorType):
            return array
        shape = tuple(
            None if sizes.as_atom(size) in self.fresh else sizes.evaluate(size, bindings)
            for size in kind.shape
        )
        fits = array.ndim == len(shape) and all(
            size in (None, found) for size, found in zip(shape, array.shape, strict=True)
        )
        same_kind = (array.dtype == STRING) == (kind.dtype == STRING)
        if not (fits and same_kind and np.can_cast(array.dtype, kind.dtype, "same_kind")):
            raise ModelError(
                f"{self.subject}: output {number} is {dtype_name(array.dtype)} of shape "
                f"{array.shape}, but infer said {dtype_name(kind.dtype)} of shape {shape}."
            )
        return array.astype(kind.dtype, copy=False)


def call(
    function: Callable[..., Any], operands: Sequence[Any], attributes: Mapping[str, Any], label: str
) -> Any:
    try:
        return function(*operands, **copy.deepcopy(attributes))
    except Exception as error:
        error.add_note(f"This is from the custom operator of {label}.")
        raise


def check_count(source: str, results: Sequence[Any], needed: int) -> None:
    if len(results) != needed:
        count = f"{len(results)} output{'s' * (len(results) != 1)}"
        raise ModelError(f"{source} gave {count}, but the node has {needed}.")


def native(dtype: DType) -> DType:
    return STRING if dtype.kind in "UT" else dtype if dtype.isnative else dtype.newbyteorder()
