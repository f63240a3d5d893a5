"""The result of a model with several outputs."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any, ClassVar

from onnxjit.errors import printable
from onnxjit.ports import Port


class Outputs(tuple[Any, ...]):
    """A tuple that also answers `out["name"]` and `out.name`."""

    __slots__ = ()
    _names: ClassVar[tuple[str, ...]] = ()

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            if key not in self._names:
                raise KeyError(f"no output {key!r}; the outputs are {list(self._names)}")
            key = self._names.index(key)
        return super().__getitem__(key)

    def __repr__(self) -> str:
        pairs = (f"{printable(name)}={y!r}" for name, y in zip(self._names, self, strict=True))
        return f"Outputs({', '.join(pairs)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._names, tuple(self))


@functools.lru_cache(maxsize=256)
def outputs_type(names: tuple[str, ...]) -> type[Outputs]:
    """The names live in the class, so that making a result costs no more than making a tuple."""
    members: dict[str, Any] = {
        name: property(operator.itemgetter(place))
        for place, name in enumerate(names)
        if not (name.startswith("__") or name == "_names")
    }
    return type("Outputs", (Outputs,), {**members, "__slots__": (), "_names": names})


def listed(result: Any) -> list[Any]:
    """What a function gave, whether it has one output or several."""
    return list(result) if isinstance(result, Outputs) else [result]


def named(ports: Sequence[Port], result: Any) -> dict[str, Any]:
    return {port.name: y for port, y in zip(ports, listed(result), strict=True)}


def _restore(names: tuple[str, ...], values: tuple[Any, ...]) -> Outputs:
    return outputs_type(names)(values)
