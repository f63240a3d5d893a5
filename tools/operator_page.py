"""Writes the tables of docs/operators.md from the registry: `python -m tools.operator_page`."""

from collections.abc import Iterator
from pathlib import Path

import onnx

from onnxjit.frontend import ops, schemas  # noqa: F401  (importing ops fills the registry)
from onnxjit.frontend.load import NEWEST_OPSETS
from onnxjit.frontend.registry import OPERATORS

PAGE = Path(__file__).parent.parent / "docs" / "operators.md"
MARK = "<!-- `python -m tools.operator_page` writes the rest of this page. -->"
DOMAINS = "", "ai.onnx.ml", "ai.onnx.preview", "com.microsoft", "onnxjit"


def rows(domain: str) -> Iterator[str]:
    introduced: dict[str, int] = {}
    for schema in onnx.defs.get_all_schemas_with_history():
        if schema.domain == domain:
            first = introduced.get(schema.name, schema.since_version)
            introduced[schema.name] = min(first, schema.since_version)
    for name in sorted({*introduced, *(name for own, name in OPERATORS if own == domain)}):
        first = introduced.get(name, 1)
        if versions := OPERATORS.get((domain, name)):
            places = " or ".join(dict.fromkeys(found.runs for found in versions.values()))
            yield f"| {name} | {max(first, min(versions))} on | {places} |"
        elif schemas.has_body(domain, name, NEWEST_OPSETS.get(domain, first)):
            yield f"| {name} | {first} on | its definition |"


def tables() -> Iterator[str]:
    for domain in DOMAINS:
        yield from ("", f"## {domain or 'ai.onnx'}", "")
        yield from ("| Operator | Opsets | Runs in |", "| --- | --- | --- |", *rows(domain))


if __name__ == "__main__":
    head = PAGE.read_text("utf-8").partition(MARK)[0]
    PAGE.write_text("\n".join([head + MARK, *tables(), ""]), "utf-8")
