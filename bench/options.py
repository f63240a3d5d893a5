"""The filter that the commands share."""

from __future__ import annotations

from argparse import ArgumentParser
from collections.abc import Sequence
from typing import Protocol, TypeVar


class Named(Protocol):
    """Anything that a command line can pick by name."""

    @property
    def name(self) -> str: ...


Item = TypeVar("Item", bound=Named)


def add_filter(parser: ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", help="time only models whose names hold one of these")


def chosen(parser: ArgumentParser, names: Sequence[str], models: Sequence[Item]) -> list[Item]:
    for name in names:
        if not any(name.lower() in model.name for model in models):
            parser.error(f"no model has {name!r} in its name: {', '.join(m.name for m in models)}")
    return [model for model in models if any(name.lower() in model.name for name in names or [""])]
