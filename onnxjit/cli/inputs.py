"""Opens the file of rows that `run` and `bench` are given."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from onnxjit.cli.common import names
from onnxjit.cli.readers import IMAGES, ArrayReader, ImageReader, Reader
from onnxjit.errors import InputError
from onnxjit.extras import needs
from onnxjit.runtime.function import Function


def add_table_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading tables").add_argument
    add("--columns", type=names, default=[], metavar="A,B", help="those for the model, in order")
    add("--decimal", choices=[".", ","], default=".", metavar="MARK", help="'.' (default) or ','")
    add("--trim", action=argparse.BooleanOptionalAction, help="spaces around text (default: ask)")
    add("--separator", metavar="MARK", help="between cells (default: detected)")
    add("--skip", type=int, metavar="N", help="lines above the header (default: detected)")
    add("--header", action=argparse.BooleanOptionalAction, help="default: detected")


def open_reader(arguments: argparse.Namespace, model: Function, takes_images: bool) -> Reader:
    path = Path(arguments.input)
    if not path.stat().st_size and path.is_file():
        raise InputError("it is empty.")
    if path.is_dir() or path.suffix.lower() in IMAGES:
        if not takes_images:
            raise InputError("only a package for images scores an image or a folder.")
        return ImageReader(path)
    if path.suffix.lower() == ".npy":
        if arguments.keep or arguments.columns:
            raise InputError("it has no named columns for --keep or --columns.")
        return ArrayReader(path, model)
    with needs("cli"):
        from onnxjit.cli.table_files import TableReader
    return TableReader(path, model, arguments)


@contextmanager
def reading(path: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def fixed_rows(model: Function) -> int | None:
    leading = (port.shape[0] for port in model.inputs if port.shape)
    return next((max(size, 1) for size in leading if isinstance(size, int)), None)
