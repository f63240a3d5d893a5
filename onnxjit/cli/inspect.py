"""Describe a model: its ports, metadata and operators, and all that is unsupported."""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Iterator

from onnxjit.cli.common import add_compile_arguments, compile_options
from onnxjit.compiler.functions import from_model
from onnxjit.compiler.options import Options, checked
from onnxjit.errors import printable
from onnxjit.frontend import custom, registry
from onnxjit.frontend.boxes import boxes
from onnxjit.frontend.load import load
from onnxjit.frontend.model import Model, nested
from onnxjit.ir.sizes import show
from onnxjit.packages import load_package
from onnxjit.packages.contents import is_package, loading, read_contents
from onnxjit.ports import Declaration
from onnxjit.support.drawing import draw


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="an ONNX file, a booster's file or a package"
    )
    group = parser.add_argument_group("to print instead").add_mutually_exclusive_group()
    group.add_argument("--plan", action="store_true", help="the compiled steps")
    group.add_argument("--source", action="store_true", help="the kernels' numba source")
    group.add_argument(
        "--dot",
        nargs="?",
        const="compiled",
        choices=["compiled", "onnx"],
        help="a Graphviz drawing",
    )
    add_compile_arguments(parser)


def main(arguments: argparse.Namespace) -> None:
    with loading(arguments.model):
        contents = read_contents(arguments.model) if is_package(arguments.model) else None
    model, options = (
        load(contents.model if contents else arguments.model),
        compile_options(arguments),
    )
    if arguments.dot == "onnx":
        print(draw(boxes(model.graph)))
    elif arguments.dot:
        print(from_model(model, checked(Options(**options))).to_dot())
    elif arguments.plan or arguments.source:
        function = from_model(model, checked(Options(**options)))
        text = function.source if arguments.source else function.explain()
        print(*map(printable, text.split("\n")), sep="\n")
    else:
        sections = _sections(model)
        if contents:
            sections["Package"] = list(contents.metadata.items())
        print(*_lines(sections), sep="\n")
        if contents:
            load_package(arguments.model, **options)


def _sections(model: Model) -> dict[str, list[tuple[str, object]]]:
    facts, graph = model.metadata, model.graph
    about = {
        "graph": facts.graph_name,
        "producer": f"{facts.producer_name} {facts.producer_version}".strip(),
        "version": facts.model_version,
        "IR version": facts.ir_version,
        "opsets": ", ".join(f"{domain or 'ai.onnx'} {n}" for domain, n in facts.opsets.items()),
        "description": facts.doc_string,
    }
    used = Counter(node.op_type for node in nested(graph.nodes))
    missing = registry.unsupported(graph.nodes, custom.operators())
    return {
        "Inputs": list(map(_port, graph.inputs)),
        "Outputs, as declared": list(map(_port, graph.outputs)),
        "Metadata": [item for item in (*about.items(), *facts.metadata_props.items()) if item[1]],
        "Operators": list(used.most_common()),
        "Unsupported": [
            *((name, f"first in {node.label}") for name, node in missing.items()),
            *((p.type_name, f"of input {p.name!r}") for p in graph.inputs if p.dtype is None),
        ],
    }


def _port(port: Declaration) -> tuple[str, str]:
    sizes = ("?" if size is None else size for size in port.shape or ())
    return port.name, f"{port.type_name} {'' if port.shape is None else show(sizes)}".strip()


def _lines(sections: dict[str, list[tuple[str, object]]]) -> Iterator[str]:
    for title, rows in sections.items():
        yield f"{title}:{' none' * (not rows)}"
        width = max((len(printable(name)) for name, _ in rows), default=0)
        yield from (f"  {printable(name):{width}}  {printable(value)}" for name, value in rows)
