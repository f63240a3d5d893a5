"""Writes numba source that lays out a segment's plan for a call's sizes, and drives it.

    def run(x0, s1):
        n0 = 4 * s1
        y0 = empty((s1, 1), dtype0)
        workspace = empty(words + ...)        # the driver's words, the table, scratch and the arena
        table[...] = template1                # what no size changes
        table[14] = n0
        ...
        failed = drive_to_end(drive0, ...)

Every way to do a step is in the table, and those that are not taken have no work. Buffers that are
never alive together share a slot of the arena, which is as large as the largest of them.
"""

from __future__ import annotations

import ctypes
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Any

import numpy as np

from onnxjit.codegen.kernel import ALIGNMENT, Launch
from onnxjit.ir import sizes
from onnxjit.ir.graph import Sizes, Value
from onnxjit.ir.jumps import Jump
from onnxjit.ir.sizes import Size, Symbol
from onnxjit.ir.views import BoundsCheck
from onnxjit.runtime.arena import lay_out, round_up
from onnxjit.runtime.cpu import native
from onnxjit.runtime.cpu.plan import FUEL, Task
from onnxjit.runtime.cpu.segment import CpuSegment
from onnxjit.runtime.cpu.threads import POOL
from onnxjit.support.resources import most_memory

Word = int | str  # a number, or the text that computes it

_DRIVE = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)
_TOO_LARGE = "These inputs need more memory than there is. Pass fewer rows at a time."


class Writer:
    """A function's body. Whatever a model says reaches it as a global, and never as text."""

    def __init__(self, namespace: dict[str, Any], symbols: Iterable[Symbol]) -> None:
        self.lines: list[str] = []
        self.symbols = {symbol: Symbol("s", n) for n, symbol in enumerate(symbols, 1)}
        self._namespace = namespace
        self._names: dict[str, str] = {}

    def bring(self, item: Any) -> str:
        name = f"global{len(self._namespace)}"
        self._namespace[name] = item
        return name

    def let(self, text: str) -> str:
        if text not in self._names:
            self._names[text] = f"n{len(self._names)}"
            self.lines.append(f"{self._names[text]} = {text}")
        return self._names[text]

    def text(self, size: Size, stem: str = "s") -> str:
        renamed = {old: sizes.of(new._replace(name=stem)) for old, new in self.symbols.items()}
        return str(sizes.substitute(size, renamed))

    def size(self, size: Size) -> Word:
        return size if isinstance(size, int) else self.let(self.text(size))

    def plus(self, a: Word, b: Word) -> Word:
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        return self.let(f"{a} + {b}") if a and b else a or b

    def room(self, needs: Iterable[Size]) -> Word:
        """Whole cache lines, for the largest of these numbers of bytes."""
        words = set(map(self.size, needs))
        fixed = max((word for word in words if isinstance(word, int)), default=0)
        if open_ := sorted(word for word in words if isinstance(word, str)):
            return self.let(f"max({fixed}, {', '.join(open_)}) + {ALIGNMENT - 1} & -{ALIGNMENT}")
        return round_up(fixed)

    def refuse(self, condition: str, message: str) -> None:
        self.lines.append(f"if {condition}: raise InputError({self.bring(message)})")


def write_plan(out: Writer, segment: CpuSegment, inputs: Mapping[Value, str]) -> list[str]:
    """Runs the segment on the arrays that `inputs` names, and gives the names of its outputs."""
    return _Plan(out, segment, inputs).outputs


class _Plan:
    def __init__(self, out: Writer, segment: CpuSegment, inputs: Mapping[Value, str]) -> None:
        self._out, self._segment = out, segment
        launches = [launch for task in segment.tasks for launch in task.step]
        self._check_memory()
        self.outputs = [self._allocate(value) for value in segment.outputs]
        arrays = [*(inputs[value] for value in segment.inputs), *self.outputs]
        self._arrays = {value: arrays[port] for value, port in segment.ports.items()}

        lengths = [sum(map(_length, task.step)) for task in segment.tasks]
        self._starts = list(accumulate(lengths, initial=native.PLAN_HEADER))
        table = native.FIRST_PORT_BASE + max((len(x.arguments) for x in launches), default=0)
        scratch = round_up(8 * (table + self._starts[-1] + 2))
        pitch, threads = out.room(x.scratch for x in launches), segment.engine.threads
        size = self._place_buffers(out.plus(scratch, out.let(f"{pitch} * {threads}")))

        words: list[Word] = [FUEL, 0, threads, POOL.address, scratch, pitch]
        for task in segment.tasks:
            words += self._task_words(task, len(words))
        words += 0, -8 * len(words)
        fixed = [word & (1 << 64) - 1 if isinstance(word, int) else 0 for word in words]
        template = out.bring(np.array(fixed, np.uint64).view(np.int64))
        out.lines.append(f"memory, workspace, table = lay({size}, {table}, {template})")
        out.lines += (f"table[{at}] = {w}" for at, w in enumerate(words) if isinstance(w, str))
        self._drive()

    def _check_memory(self) -> None:
        """In floats, since sizes that pass cannot overflow an integer."""
        out, segment = self._out, self._segment
        out.lines += (f"f{symbol.serial} = float({symbol})" for symbol in out.symbols.values())
        for need in dict.fromkeys(segment.bytes.values()):
            out.refuse(f"{out.text(need, 'f')} > {float(most_memory())}", _TOO_LARGE)

    def _allocate(self, value: Value) -> str:
        out = self._out
        shape = "".join(f"{out.size(size)}, " for size in value.shape)
        return out.let(f"empty(({shape}), {out.bring(value.dtype.type)})")

    def _place_buffers(self, start: Word) -> Word:
        lives, slots = self._segment.lives, defaultdict(list)
        numbers, _ = lay_out(list(lives.values()), [1] * len(lives))
        for number, value in zip(numbers, lives, strict=True):
            slots[number].append(value)
        self._places: dict[Value, Word] = {}
        for values in slots.values():
            self._places |= dict.fromkeys(values, start)
            start = self._out.plus(start, self._out.room(v.tensor.nbytes for v in values))
        return start

    def _task_words(self, task: Task, at: int) -> Iterable[Word]:
        out, op, threads = self._out, task.node.op, self._segment.engine.threads
        shares = [", ".join(str(out.size(n)) for n in (*x.division, threads)) for x in task.step]
        for number, launch in enumerate(task.step):
            work = out.size(launch.work)
            if len(task.step) > 1:
                times = [out.let(f"duration({share})") for share in shares]
                best = out.let(f"({', '.join(times)}).index(min({', '.join(times)}))")
                work = out.let(f"{work} * ({best} == {number})")
            target = self._starts[self._segment.labels[op.target]] if isinstance(op, Jump) else at
            yield from (self._segment.entries[launch.kernel], -8 * at, 8 * _length(launch))
            yield from (8 * (target - at), 0, work)
            yield out.let(f"chunk({shares[number]})") if threads > 1 else work
            yield len(launch.arguments)
            yield from (
                word for item in self._segment.located[launch] for word in self._place(*item)
            )
            at += _length(launch)

    def _place(self, buffer: Value | None, size: Size) -> tuple[int, Word]:
        out = self._out
        offset = out.size(size)
        if buffer is None:
            return 0, offset
        if buffer in self._places:
            return native.ARENA_BASE, out.plus(self._places[buffer], offset)
        if isinstance(buffer, Sizes) and buffer not in self._arrays:
            self._arrays[buffer] = name = self._allocate(buffer)
            contents = enumerate(map(out.size, buffer.contents))
            out.lines += [f"{name}.reshape(-1)[{at}] = {word}" for at, word in contents]
        return 0, out.plus(out.let(f"data_of({self._arrays[buffer]})"), offset)

    def _drive(self) -> None:
        out, segment = self._out, self._segment
        # numba neither caches nor pickles code that calls through a pointer of ctypes, which is
        # just as well, since every address here holds in this process only.
        drive = out.bring(_DRIVE(segment.engine.driver))
        out.lines += [
            f"step = data_of(table) + {8 * native.PLAN_HEADER}",
            f"while step > 0: step = {drive}(step, 0, workspace)",
            f"keep(({', '.join(['memory', *self._arrays.values()])},))",
        ]
        for task, at in zip(segment.tasks, self._starts, strict=False):
            if isinstance(task.node.op, BoundsCheck):
                message = f"{', '.join(task.node.origins)}: an index is out of range."
                out.refuse(f"-step == data_of(table) + {8 * at}", message)


def _length(launch: Launch) -> int:
    return native.STEP_HEADER + 2 * len(launch.arguments)
