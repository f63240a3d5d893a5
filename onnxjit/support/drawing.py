"""Draws steps, and the values that pass between them, in Graphviz's language."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from onnxjit.errors import printable

LONGEST_LINE, MAX_LINES = 80, 12  # in a box

_STYLES = {
    "port": 'shape=box, style=rounded, color="#777777"',
    "node": "shape=box",
    "kernel": 'shape=box, style=filled, fillcolor="#dbe9f6"',
    "fused kernel": 'shape=box, style=filled, fillcolor="#cfe8c9", peripheries=2',
    "host": 'shape=box, style="filled,dashed", fillcolor="#fde3c4"',
}


class Box(NamedTuple):
    """A node of a drawing. Arrows go from what one writes to what another reads."""

    kind: str
    lines: Sequence[str]
    reads: Sequence[Hashable] = ()
    writes: Sequence[Hashable] = ()
    regions: Sequence[tuple[str, Sequence[Box]]] = ()


class Dot(str):
    """A drawing's source. A notebook shows the picture, if Graphviz is installed."""

    def _repr_svg_(self) -> str | None:
        import shutil
        import subprocess  # which is slow to import, and only a notebook comes here

        if not shutil.which("dot"):
            return None
        drawn = subprocess.run(["dot", "-Tsvg"], input=self, capture_output=True, encoding="utf-8")
        return drawn.stdout or None


def draw(boxes: Sequence[Box]) -> Dot:
    head = ["digraph {", 'node [fontname="Helvetica", fontsize=10];']
    return Dot("\n".join([*head, *_statements(boxes, itertools.count()), "}\n"]))


def _statements(
    boxes: Sequence[Box], numbers: Iterator[int], owner: int | None = None
) -> Iterator[str]:
    writers: dict[Hashable, int] = {}
    for box, number in zip(boxes, numbers, strict=False):
        yield f"n{number} [label={_label(box.lines)}, {_STYLES[box.kind]}];"
        for source in dict.fromkeys(writers[value] for value in box.reads if value in writers):
            yield f"n{source} -> n{number};"
        if owner is not None and box is boxes[0]:
            yield f"n{owner} -> n{number} [style=dotted];"
        writers |= dict.fromkeys(box.writes, number)
        for title, inner in box.regions:
            yield f"subgraph cluster_{next(numbers)} {{ label={_label([title])};"
            yield from _statements(inner, numbers, number)
            yield "}"


def _label(lines: Sequence[str]) -> str:
    if len(lines) > MAX_LINES:
        lines = [*lines[: MAX_LINES - 1], f"and {len(lines) - MAX_LINES + 1} more"]
    return '"' + "\\n".join(map(_escaped, filter(None, lines))) + '"'


def _escaped(line: str) -> str:
    """Graphviz gives backslashes, quotes and entities a meaning, and a model's names have none."""
    line = line if len(line) <= LONGEST_LINE else f"{line[: LONGEST_LINE - 3]}..."
    return printable(line).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
