"""Writes the text of one GPU kernel, for a call whose sizes are known.

The sizes choose the schedule and prove alignments, but reach the kernel as arguments. So calls of
other sizes share the kernel unless they get another schedule.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from onnxjit.codegen import render
from onnxjit.codegen.kernel import Address, Argument, pointee
from onnxjit.codegen.placement import Places
from onnxjit.codegen.source import Source
from onnxjit.executable.code import Kernel
from onnxjit.executable.cuda import MAX_ELEMENTS
from onnxjit.executable.target import Card
from onnxjit.ir import expr, sizes
from onnxjit.ir.expr import Expr
from onnxjit.ir.graph import Primitive
from onnxjit.ir.sizes import Axis, Bindings, Quotient, Size, Symbol, Variable
from onnxjit.ir.types import Array, DType, stored

QUAD, WARP = 4, 32
MAX_SHARED = 48 << 10  # bytes that a block may have on every GPU
LANE = Axis(1 << 20)  # counts the four elements that a thread does at once


class TooLarge(Exception):
    """The call has a tensor or a loop of more than MAX_ELEMENTS."""


@dataclass(frozen=True)
class Setting:
    """What schedules are chosen for."""

    card: Card
    bindings: Bindings
    places: Places
    tables: MutableMapping[Primitive, Any]  # what a node has laid out for earlier calls

    def number(self, size: Size) -> int:
        return sizes.evaluate(size, self.bindings)

    def parameter(self, number: int) -> Size:
        """A number as a size, which keeps it out of the source."""
        symbol = Symbol("chosen", -len(self.bindings) - 1)
        self.bindings[symbol] = number
        return sizes.of(symbol)


class Launch(NamedTuple):
    """A GPU kernel with its arguments and its grid."""

    kernel: Kernel
    arguments: tuple[Argument, ...]
    strategy: str
    blocks: int
    threads: int
    shared: int  # bytes


class GpuSource(Source):
    """The text of a kernel, with what is known of its counters' ranges."""

    def __init__(self, setting: Setting, threads: int) -> None:
        super().__init__("onnxjit.codegen.cuda.vocabulary", setting.places)
        self.setting, self.threads, self.number = setting, threads, setting.number
        self.counters: dict[Axis, str] = {}
        self._limits: dict[Variable, Size] = {LANE: QUAD}
        self._starts: dict[str, Size] = {}  # of pointers within their buffers
        self._preamble.append("    no_aliases()")
        self.thread = self.counter("thread", threads, "thread_number()")

    def counter(self, stem: str, limit: Size, value: str = "") -> Size:
        """A variable that indices can mention. It stays below `limit`."""
        if self.number(limit) > MAX_ELEMENTS:
            raise TooLarge
        axis = Axis(LANE.number + 1 + len(self.counters))
        self.counters[axis] = self.let(stem, value) if value else self.name(stem)
        self._limits[axis] = self.number(limit)
        return sizes.of(axis)

    @contextmanager
    def loop(self, stem: str, stop: Size, start: Size = 0, step: int | str = 1) -> Iterator[Size]:
        """A `while`, since a `range` with a variable step begins with a division."""
        counter = self.counter(stem, stop, self.index(start))
        name = self.index(counter)
        with self.block(f"while {name} < {self.size(stop)}"):
            yield counter
            self.line(f"{name} += {step}")

    def index(self, size: Size) -> str:
        return Renderer(self).index(size)

    def pointer(self, target: Address | Array, stem: str) -> str:
        name = super().pointer(target, stem)
        self._starts[name] = target.offset if isinstance(target, Address) else 0
        return name

    def reserve(self, stem: str, count: Size, dtype: DType) -> str:
        """A pointer to `count` elements of the block's shared memory."""
        name, example = self.name(stem), render.constant(0, stored(dtype))
        self._preamble.append(f"    {name} = shared({self.size(self.scratch)}, {example})")
        self.scratch += sizes.ceil_divide(count * dtype.itemsize, 16) * 16
        return name

    def is_aligned(self, access: Expr) -> bool:
        """Whether a flat load always starts a whole quad of its buffer."""

        def divisible(part: Expr) -> bool:
            if part.op == "index":
                return sizes.substitute(part.detail, self.setting.bindings) % QUAD == 0
            return {"add": all, "mul": any}.get(part.op, lambda _: False)(map(divisible, part.args))

        return all(map(divisible, [*access.args, expr.index(self._starts.get(access.detail, 0))]))

    def is_short(self, size: Size) -> bool:
        """Whether it surely lies from 0 up to 2^32."""
        size = sizes.substitute(size, self.setting.bindings)
        largest = sizes.substitute(size, self._limits)
        return sizes.is_nonnegative(size) and isinstance(largest, int) and largest < 1 << 32

    def launch(self, strategy: str, blocks: Size) -> Launch:
        text, arguments = self._module([], ["", "", f"THREADS = {self.threads}"])
        kernel = Kernel(text, "kernel", tuple(map(pointee, arguments)))
        blocks, shared = self.number(blocks), self.number(self.scratch)
        return Launch(kernel, arguments, strategy, blocks, self.threads, shared)


class Renderer(render.Renderer):
    """Whatever depends on LANE is a vector of four, and is loaded at once where it can be."""

    source: GpuSource

    def __init__(self, source: GpuSource) -> None:
        super().__init__(source, source.counters)

    def prepare(self, indices: Iterable[Size]) -> None:
        """Works out their quotients now, ahead of a loop that needs them."""
        for atoms in (atoms for index in indices for atoms in sizes.terms(index)):
            for atom in atoms:
                if isinstance(atom, Quotient) and render.moves(atom):
                    self.atom(atom)

    def inner(self) -> Renderer:
        """One for a nested block, whose variables must not outlive it."""
        nested = Renderer(self.source)
        nested._names = dict(self._names)
        return nested

    def within(self, index: Size, limit: Size) -> str:
        """A variable that says whether `0 <= index < limit`."""
        text = f"within({self.index(index)}, {self.source.size(limit)})"
        if text not in self._names:
            self._names[text] = self.source.let("inside", text)
        return self._names[text]

    def quotient(self, atom: Quotient) -> str:
        if not all(map(self.source.is_short, atom)):
            return super().quotient(atom)
        return f"short_divide({self.index(atom.top)}, {self.index(atom.bottom)})"

    def provide(self, part: Expr, name: str) -> None:
        super().provide(part, name)
        for number in range(QUAD * _varies(part)):
            super().provide(in_lane(part, number), f"lane({name}, {number})")

    def store(self, target: Expr, value: str) -> None:
        if self.is_quad(target):
            self.source.line(f"store({target.detail}, {self.offset(in_lane(target))}, {value}, 4)")
        elif _varies(target):
            for number in range(QUAD):
                self.store(in_lane(target, number), f"lane({value}, {number})")
        else:
            self.source.line(f"store({target.detail}, {self.offset(target)}, {value})")

    def is_quad(self, access: Expr) -> bool:
        symbolic, *from_data = access.args
        adjacent = sizes.stride(symbolic.detail, LANE) == 1 and not any(map(_varies, from_data))
        return adjacent and self.source.is_aligned(in_lane(access))

    def _text(self, part: Expr) -> str:
        if part.op == "mul" and part.dtype.kind == "f":
            return f"multiply({', '.join(map(self.value, part.args))})"
        if part.op not in ("load", "index") or not _varies(part):
            return super()._text(part)
        if part.op == "load" and self.is_quad(part):
            return f"load({part.detail}, {self.offset(in_lane(part))}, 4)"
        return f"pack({', '.join(self.value(in_lane(part, n)) for n in range(QUAD))})"


def in_lane(part: Expr, number: int = 0) -> Expr:
    return expr.substitute(part, {LANE: number})


def _varies(part: Expr) -> bool:
    return LANE in expr.variables(part)
