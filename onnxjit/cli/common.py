"""What commands share."""

from __future__ import annotations

import argparse
from typing import Any


def add_compile_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("compiling")
    group.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N (default: cpu)")
    group.add_argument("--threads", type=positive, metavar="N", help="default: all cores at hand")
    group.add_argument("--precision", choices=["default", "strict"], default="default")
    group.add_argument(
        "--outputs", type=names, metavar="A,B", help="compute only these values, inner ones too"
    )


def compile_options(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {key: getattr(arguments, key) for key in ("device", "threads", "precision", "outputs")}
    return {key: value for key, value in given.items() if value is not None}


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1")
    return int(text)


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]
