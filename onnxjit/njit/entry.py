"""A compiled model as a numba function, which users' own compiled code can call.

def model(x0):
    x0 = convert(x0)
    if x0.shape[1] != 8: raise InputError(...)
    if <the first variant's guard>: return run0(x0)
    raise InputError(...)
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from onnxjit.errors import InputError, UnsupportedError
from onnxjit.ir import sizes
from onnxjit.ir.guard import Guard
from onnxjit.ir.sizes import Size, Symbol, show
from onnxjit.ir.types import TensorType, dtype_name, is_narrow
from onnxjit.njit import nopython
from onnxjit.njit.segment import write_call
from onnxjit.njit.source import Writer
from onnxjit.ports import Port
from onnxjit.runtime.cpu.stage import CpuStage
from onnxjit.runtime.cpu.threads import POOL
from onnxjit.runtime.program import BreakStage, HostStage, LoadedProgram, Variants

_UNFIT = (
    "The inputs' sizes disagree, or need a variant of the model that is not compiled. Call the "
    "function on such inputs from Python, and then as_njit() again."
)

# Callers' machine code holds the addresses of these programs' weights, and numba never unloads it.
_made: dict[tuple[LoadedProgram, ...], Callable[..., Any]] = {}


def as_njit(variants: Variants, ports: Sequence[Port]) -> Callable[..., Any]:
    stage = _only_stage(variants.known[0].program)
    POOL.grow(variants.backend.threads, stage.linked.serve)  # which compiled code cannot do
    for port in ports:
        if port.containers or port.shape is None or not _is_plain(port.dtype):
            raise UnsupportedError(
                f"as_njit() cannot take {port.name!r}: it is no array of numba's."
            )
    _compile_small_batches(variants, ports)
    guards = {
        program: guard
        for (_, guard, *_), program in variants.known
        if [kind.dtype for kind in _types(guard)] == [port.dtype for port in ports]
        if all(isinstance(stage, CpuStage) for stage in program.stages)
    }
    if tuple(guards) not in _made:
        _made[tuple(guards)] = _entry(ports, guards)
    return _made[tuple(guards)]


def _is_plain(dtype: Any) -> bool:
    return dtype.kind in "biuf" and not is_narrow(dtype)


def _only_stage(program: LoadedProgram) -> CpuStage:
    if steps := [s.step for s in program.stages if isinstance(s, HostStage | BreakStage)]:
        listed = "".join(f"\n  {step.action}  {show(step.origins[:3])}" for step in steps)
        raise UnsupportedError(
            f"as_njit() needs a model with no steps in Python, and this one has:{listed}\n"
            "If they come last, as ZipMap does, pass outputs= to compile the part before them."
        )
    if narrow := [value.dtype for value in program.outputs if not _is_plain(value.dtype)]:
        raise UnsupportedError(f"as_njit() cannot give {dtype_name(narrow[0])}, which numba lacks.")
    (stage,) = program.stages
    assert isinstance(stage, CpuStage)
    return stage


def _compile_small_batches(variants: Variants, ports: Sequence[Port]) -> None:
    """Compiled code cannot compile, and these are the sizes that break assumptions."""
    shapes = [port.shape or () for port in ports]
    if len({size for shape in shapes for size in shape if isinstance(size, str)}) == 1:
        for rows in range(3):
            fixed = ([rows if isinstance(size, str) else size for size in s] for s in shapes)
            arrays = [np.empty(shape, port.dtype) for shape, port in zip(fixed, ports, strict=True)]
            with contextlib.suppress(InputError):
                variants.select(arrays, {})


def _types(guard: Guard) -> Iterator[TensorType]:
    return (kind for kind in guard.types if isinstance(kind, TensorType))


def _entry(ports: Sequence[Port], guards: dict[LoadedProgram, Guard]) -> Callable[..., Any]:
    namespace = dict(nopython.NAMES)
    out, arrays = Writer(namespace, ()), [f"x{number}" for number in range(len(ports))]
    for x, port in zip(arrays, ports, strict=True):
        out.lines.append(f"{x} = {out.bring(nopython.converter(port))}(given_{x})")
        for axis, size in enumerate(port.shape or ()):
            if isinstance(size, int):
                message = f"input {port.name!r} must have the shape {show(port.shape or ())}."
                out.refuse(f"{x}.shape[{axis}] != {size}", message)
    for program, guard in guards.items():
        places, conditions = _guard(guard, arrays)
        body = Writer(namespace, places)
        stage, given = _only_stage(program), dict(zip(program.inputs, arrays, strict=True))
        outputs = write_call(body, stage.linked, [given[value] for value in stage.inputs])
        named = dict(zip(stage.outputs, outputs, strict=True))
        body.lines.append(f"return {', '.join(named[value] for value in program.outputs)}")
        parameters = ", ".join([*arrays, *map(str, body.symbols.values())])
        run = out.bring(body.define(parameters))
        out.lines += (f"{body.symbols[symbol]} = {place}" for symbol, place in places.items())
        holds = " and ".join(f"{body.text(size)} {rest}" for size, rest in conditions)
        out.lines.append(f"if {holds or True}: return {run}({parameters})")
    out.refuse("True", _UNFIT)
    return out.define(", ".join(f"given_{x}" for x in arrays))


def _guard(guard: Guard, arrays: Sequence[str]) -> tuple[dict[Symbol, str], list[tuple[Size, str]]]:
    """Where each symbol is read from, and the comparisons that must then hold."""
    places: dict[Symbol, str] = {}
    conditions = [(condition.size, f"{condition.relation} 0") for condition in guard.conditions]
    for x, kind in zip(arrays, _types(guard), strict=True):
        for axis, size in enumerate(kind.shape):
            if isinstance(atom := sizes.as_atom(size), Symbol) and atom not in places:
                places[atom] = f"{x}.shape[{axis}]"
            else:
                conditions.append((size, f"== {x}.shape[{axis}]"))
    return places, conditions
