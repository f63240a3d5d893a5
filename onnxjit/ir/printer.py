"""Prints graphs for people and for tests."""

from __future__ import annotations

import itertools
import textwrap
from collections import Counter
from collections.abc import Iterator

from onnxjit.ir import expr, sizes
from onnxjit.ir.expr import Expr
from onnxjit.ir.graph import Constant, Graph, Node, Sizes, Value
from onnxjit.ir.scalars import SCALARS
from onnxjit.ir.types import dtype_name


def show(graph: Graph) -> str:
    return _Printer(itertools.count()).graph(graph)


class _Printer:
    """Numbers values as it meets them."""

    def __init__(self, numbers: Iterator[int]) -> None:
        self.numbers = numbers
        self.names: dict[Value, str] = {}

    def graph(self, graph: Graph) -> str:
        header = f"graph({', '.join(map(self.define, graph.inputs))}):\n"
        lines = [self.node(node) for node in graph.nodes]
        lines.append(f"return {', '.join(map(self.name, graph.outputs))}")
        return header + textwrap.indent("\n".join(lines), "  ")

    def define(self, value: Value) -> str:
        self.names[value] = f"%{next(self.numbers)}"
        return f"{self.names[value]}: {value.type}"

    def name(self, value: Value) -> str:
        if isinstance(value, Sizes):
            return f"<{' '.join(map(str, value.contents))}>"
        if isinstance(value, Constant):
            small = 0 < value.array.size <= 4
            return f"<{' '.join(map(str, value.array.flat)) if small else value.type}>"
        return self.names.get(value, "%undefined")

    def node(self, node: Node) -> str:
        operands = [self.name(value) for value in node.inputs]
        bodies = [item for item in vars(node.op).values() if isinstance(item, Expr)]
        read = {part.detail for body in bodies for part in expr.loads(body)}
        unread = ", ".join(name for number, name in enumerate(operands) if number not in read)
        words = [node.op.mnemonic + f"({unread})" * bool(unread), node.op.describe()]
        words += [f"{{ {_body(body, operands)} }}" for body in bodies]
        results = ", ".join(map(self.define, node.outputs))
        text = f"{results} = " * bool(results) + " ".join(filter(None, words))
        for name, region in node.op.regions().items():
            text += "\n" + textwrap.indent(f"{name}: {_Printer(self.numbers).graph(region)}", "  ")
        return text


def _body(body: Expr, operands: list[str]) -> str:
    """One line, with a name for each computation that is used twice."""
    parts = expr.walk(body)
    uses = Counter(arg for part in parts for arg in part.args)
    text: dict[Expr, str] = {}
    shared: list[str] = []
    infix: set[Expr] = set()
    for part in parts:
        args = [text[arg] for arg in part.args]
        if part.op in ("const", "index"):
            text[part] = str(part.detail)
        elif part.op == "load":
            name = operands[part.detail] if isinstance(part.detail, int) else part.detail
            text[part] = name + sizes.show(args) * bool(args)
        elif part.op == "cast":
            text[part] = f"{dtype_name(part.dtype)}({args[0]})"
        elif part.op == "view":
            text[part] = f"as_{part.dtype}({args[0]})"
        elif SCALARS[part.op].template.startswith("{"):
            grouped = (f"({text[arg]})" if arg in infix else text[arg] for arg in part.args)
            text[part] = SCALARS[part.op].template.format(*grouped)
            infix.add(part)
        else:
            text[part] = f"{part.op}({', '.join(args)})"
        if part.op == "index" and " " in text[part]:
            infix.add(part)
        if uses[part] > 1 and part.op not in ("const", "index", "load"):
            shared.append(f"t{len(shared)} = {text[part]}")
            text[part] = f"t{len(shared) - 1}"
            infix.discard(part)
    return "; ".join([*shared, text[body]])
