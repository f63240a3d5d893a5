"""Turns what a caller passes into the arrays that kernels read, or says why it cannot."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from onnxjit.errors import InputError
from onnxjit.ir.sizes import show
from onnxjit.ir.types import FLOAT64, STRING, Array, DType, dtype_name, wide
from onnxjit.ports import Port

_FLOATS = frozenset({float, np.float32, np.float64})


def in_order(ports: Sequence[Port], inputs: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
    """One argument for each port, from positions, keywords, or one mapping of names.

    Optional inputs at the end that are not given have none.
    """
    if len(inputs) == 1 and isinstance(inputs[0], Mapping) and _names_inputs(ports, inputs[0]):
        named = {**inputs[0], **named}
        inputs = []
    names = [port.name for port in ports]
    if not inputs and list(named) == names:
        return _trimmed(ports, list(named.values()))
    if len(inputs) == len(names) and not named:
        return _trimmed(ports, list(inputs))
    rest = names[len(inputs) :]
    if len(inputs) > len(names):
        raise InputError(f"The model takes {len(names)} inputs, {names}, but got {len(inputs)}.")
    for name in named:
        if name not in rest:
            problem = "was given twice" if name in names else "is not in the model"
            raise InputError(f"input {name!r} {problem}. The inputs are {names}.")
    named = {port.name: None for port in ports if port.is_optional} | dict(named)
    if missing := [name for name in rest if name not in named]:
        raise InputError(f"input {missing[0]!r} is missing. The inputs are {names}.")
    return _trimmed(ports, [*inputs, *(named[name] for name in rest)])


def _trimmed(ports: Sequence[Port], given: list[Any]) -> list[Any]:
    while given and given[-1] is None and ports[len(given) - 1].is_optional:
        given.pop()
    return given


def _names_inputs(ports: Sequence[Port], given: Mapping[Any, Any]) -> bool:
    """False if the mapping is itself the first input."""
    if not ports or "map" not in ports[0].containers:
        return True
    return isinstance(given.get(ports[0].name), Mapping | list)


def convert(port: Port, given: Any) -> Any:
    if port.containers:
        return _as_container(port, given)
    assert port.dtype is not None
    array, subject = given, f"input {port.name!r}"
    if type(given) is not np.ndarray:
        array = as_array(subject, given, STRING if port.dtype == STRING else None)
    if array.dtype != port.dtype or port.dtype == STRING:
        array = as_type(subject, array, port.dtype)
    return np.asarray(in_shape(port, array), order="C")


def _as_container(port: Port, given: Any) -> Any:
    """A new list or dict, so that no output shares anything with the caller's."""
    kind, inner = port.containers[0], replace(port, containers=port.containers[1:])
    if kind == "optional":
        return None if given is None else convert(inner, given)
    if kind == "seq" and (isinstance(given, list | tuple) or _has_axes(given)):
        return [copy.copy(convert(inner, item)) for item in given]
    if kind == "map" and isinstance(given, list) and len(given) == 1:  # as skl2onnx's users write
        return _as_container(port, given[0])
    if kind == "map" and isinstance(given, Mapping) and not inner.containers:
        return dict(zip(given, convert(inner, list(given.values())).tolist(), strict=True))
    needed = "a list" if kind == "seq" else "a dict"
    raise InputError(f"input {port.name!r} must be {needed}, not {type(given).__name__}.")


def _has_axes(given: Any) -> bool:
    return isinstance(given, np.ndarray) and given.ndim > 0


def _as_map_of_floats(port: Port, given: dict[Any, Any]) -> Any:
    if not _FLOATS.issuperset(map(type, given.values())):
        return _as_container(port, given)
    return dict(zip(given, np.fromiter(given.values(), port.dtype).tolist(), strict=True))


def shortcut(port: Port, given: Any, converted: Any) -> Callable[[Any], Any] | None:
    """A quicker `convert` for every argument that is laid out like `given`, if there is one."""
    if type(given) is type(converted) is dict and port.dtype is not None and port.dtype.kind == "f":
        return partial(_as_map_of_floats, port)
    if type(given) is not np.ndarray or type(converted) is not np.ndarray:
        return None
    shape, dtype = converted.shape, converted.dtype
    if dtype == STRING:
        subject = f"input {port.name!r}"
        return lambda x: _as_strings(subject, np.asarray(x, order="C")).reshape(shape)
    if given.dtype.kind not in "biuf" or not (dtype.kind == "f" or np.can_cast(given.dtype, dtype)):
        return None
    if given is converted:
        return np.asarray
    return lambda x: np.asarray(x, dtype, "C").reshape(shape)


def as_array(subject: str, given: Any, dtype: DTypeLike | None = None) -> Array:
    """A masked element is a missing one."""
    try:
        if isinstance(given, np.ma.MaskedArray) and np.ma.is_masked(given):
            data = given.data if given.dtype.kind in "biuf" else given.data.astype(object)
            given = np.where(given.mask, np.nan, data)
        return np.asarray(given, dtype)
    except (ValueError, TypeError) as error:
        raise InputError(f"{subject} is not a regular array: {error}") from None


def as_type(subject: str, array: Array, dtype: DType) -> Array:
    """Refuses what would change its meaning."""
    return _as_strings(subject, array) if dtype == STRING else _as_numbers(subject, array, dtype)


def _as_strings(subject: str, array: Array) -> Array:
    array = array.astype(STRING, copy=False)
    items = array.ravel().tolist()
    try:
        "".join(items)  # the quickest way to have Python check them all
    except TypeError:
        item = next(item for item in items if not isinstance(item, str))
        raise InputError(f"{subject} holds {item!r}, but the model needs strings.") from None
    return array


def _as_numbers(subject: str, array: Array, dtype: DType) -> Array:
    def refuse(item: object) -> InputError:
        needed = dtype_name(dtype)
        return InputError(f"{subject} holds {item!r}, but the model needs {needed}.")

    if array.dtype.type.__module__ == "ml_dtypes":
        array = array.astype(wide(array.dtype))
    if array.dtype.kind not in "biuf":
        for item in array.flat:
            if not _is_number(item):
                raise refuse(item.item() if isinstance(item, np.str_) else item)
    try:
        if wide(dtype).kind != "f" and not (fits := _fits(array, dtype)).all():
            raise refuse(array[~fits].tolist()[0])
        exact = array.astype(wide(dtype)) if array.dtype == object else array
        return exact.astype(dtype, order="C", copy=False)
    except ArithmeticError:
        raise InputError(f"{subject} holds a number that does not fit {dtype}.") from None


def _is_number(item: object) -> bool:
    if isinstance(item, Decimal):
        return not item.is_snan()
    return isinstance(item, Real | np.bool_) and not isinstance(item, np.timedelta64)


def _fits(array: Array, dtype: DType) -> Array:
    """Which elements a type of integers can hold."""
    if np.can_cast(array.dtype, dtype):
        return np.array(True)
    # A narrow type exists only once ml_dtypes is imported, which is too slow to do in vain.
    iinfo = sys.modules.get("ml_dtypes", np).iinfo
    low, high = (0, 1) if dtype.kind == "b" else (iinfo(dtype).min, iinfo(dtype).max)
    exact = array.astype(FLOAT64) if array.dtype.kind == "f" else array
    with np.errstate(invalid="ignore"):
        return np.asarray((exact >= low) & (exact < high + 1) & (exact % 1 == 0), bool)


def in_shape(port: Port, array: Array) -> Array:
    shape = port.shape
    if shape is None:
        return array
    if array.ndim == 0 and shape[1:] in ((), (1,)):  # one record's value
        array = array.reshape([1] * len(shape))
    if array.ndim == 1 and len(shape) == 2:
        array = array.reshape((-1, 1) if shape[1] == 1 else (1, array.size))
    if array.ndim != len(shape):
        raise InputError(
            f"input {port.name!r} has shape {show(array.shape)}, "
            f"but the model needs {len(shape)} dimensions (shape {show(shape)})."
        )
    for axis, (found, needed) in enumerate(zip(array.shape, shape, strict=True)):
        if found != needed and isinstance(needed, int):
            what = ("rows", "columns")[axis] if len(shape) == 2 else f"elements along axis {axis}"
            raise InputError(
                f"input {port.name!r} has {found} {what}, "
                f"but the model needs {needed} (shape {show(shape)})."
            )
    return array
