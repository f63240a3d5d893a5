"""Opens the file of rows that `run` and `bench` are given."""

from __future__ import annotations

import argparse
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from onnxjit.cli.common import names, positive
from onnxjit.cli.readers import IMAGES, ArrayReader, ImageReader, is_array
from onnxjit.errors import InputError
from onnxjit.function.callable import Function
from onnxjit.runtime.vocabulary import vocabulary
from onnxjit.support.extras import needs
from onnxjit.tables.files.batches import Reader


def add_table_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading tables").add_argument
    add("--columns", type=names, default=[], metavar="A,B", help="those for the model, in order")
    add("--decimal", choices=[".", ","], default=".", metavar="MARK", help="'.' (default) or ','")
    add("--trim", action=argparse.BooleanOptionalAction, help="text (default: as the model has it)")
    add("--separator", type=_separator, metavar="MARK", help="between cells (default: detected)")
    add("--skip", type=_lines, metavar="N", help="lines above the header (default: detected)")
    add("--header", action=argparse.BooleanOptionalAction, help="default: detected")


@contextmanager
def open_reader(
    arguments: argparse.Namespace, model: Function, takes_images: bool
) -> Iterator[Reader]:
    """An error within it names the file."""
    try:
        with _on_disk(arguments.input) as path:
            yield _reader(path, arguments, model, takes_images)
    except InputError as error:
        raise InputError(f"{arguments.input}: {error}") from None


@contextmanager
def _on_disk(name: str) -> Iterator[Path]:
    """A pipe gives its bytes only once, so they are copied to a private file."""
    path = Path(name)
    if name != "-" and (path.is_file() or path.is_dir()):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="onnxjit-") as folder:
        with (
            nullcontext(sys.stdin.buffer) if name == "-" else open(path, "rb") as pipe,
            open(copy := Path(folder, path.name), "wb") as file,
        ):
            shutil.copyfileobj(pipe, file)
        yield copy


def _reader(
    path: Path, arguments: argparse.Namespace, model: Function, takes_images: bool
) -> Reader:
    if path.is_file() and not path.stat().st_size:
        raise InputError("it is empty.")
    if takes_images and (path.is_dir() or path.suffix.lower() in IMAGES):
        return ImageReader(path)
    if path.suffix.lower() in IMAGES:
        raise InputError("only a package for images scores an image.")
    if is_array(path):
        if arguments.keep or arguments.columns:
            raise InputError("it has no named columns for --keep or --columns.")
        return ArrayReader(path, model)
    with needs("cli"):
        from onnxjit.tables.files.reader import TableReader
    return TableReader(path, model.columns, vocabulary(model.variants), arguments)


def _separator(text: str) -> str:
    mark = "\t" if text == r"\t" else text.strip(" ") or text
    if not mark or set(mark) & set('"\r\n'):
        raise argparse.ArgumentTypeError(f"{text!r} cannot part cells")
    return mark


def _lines(text: str) -> int:
    return 0 if text == "0" else positive(text)


def fixed_rows(model: Function) -> int | None:
    leading = (port.shape[0] for port in model.columns.ports if port.shape)
    return next((max(size, 1) for size in leading if isinstance(size, int)), None)
