"""Score a CSV, Parquet or .npy file, a batch at a time.

A model with one input for each column finds them by name. A model with one matrix takes the columns
in order, less those of --keep if there would be too many.
"""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from onnxjit.cli.common import add_compile_arguments, compile_options, names, positive
from onnxjit.cli.inputs import add_table_arguments, fixed_rows, open_reader, reading
from onnxjit.compiler import compile
from onnxjit.errors import InputError
from onnxjit.extras import needs
from onnxjit.packages import Package, load_package
from onnxjit.packages.contents import is_package
from onnxjit.runtime.function import Function
from onnxjit.runtime.outputs import named
from onnxjit.scores import Scores

BATCH_ELEMENTS, MOST_ROWS = 1 << 20, 1 << 16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="an .onnx file, or a package")
    add("input", metavar="INPUT", help="CSV, .parquet or .npy; for a package, images in a folder")
    add("-o", "--output", type=Path, required=True, help="a .csv, .parquet or .npy file")
    add("--keep", type=names, action="extend", default=[], metavar="A,B", help="columns to copy")
    add("--top", type=positive, default=1, metavar="N", help="a package's best N (default: 1)")
    add("--batch", type=positive, metavar="N", help="rows at a time (default: by their size)")
    add_table_arguments(parser)
    add_compile_arguments(parser)


def main(arguments: argparse.Namespace) -> None:
    with needs("cli"):
        from tqdm import tqdm

        from onnxjit.cli.writers import whole_file, writer_for
    write, options = writer_for(arguments.output), compile_options(arguments)
    if arguments.output.exists() and arguments.output.samefile(arguments.input):
        raise InputError("The output would replace the input. Choose another name.")
    score: Callable[[Any], dict[str, Any]]
    if is_package(arguments.model):
        package = load_package(arguments.model, **options)
        model, score = package.model, partial(_package_results, package, arguments.top)
        takes_images = len(model.inputs[0].shape or ()) == 4
    else:
        model = compile(arguments.model, **options)
        score, takes_images = partial(_results, model), False

    def parts() -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        with reading(arguments.input):
            reader = open_reader(arguments, model, takes_images)
            with tqdm(unit=" rows", unit_scale=True, disable=None, leave=False) as bar:
                bar.total = None if bar.disable else len(reader)
                for rows, given, kept in reader.batches(arguments.batch or _batch_size(model)):
                    yield kept, _one_for_each(rows, score(given))
                    bar.update(rows)

    with whole_file(arguments.output) as file:
        write(file, parts())


def _batch_size(model: Function) -> int:
    shapes = [port.shape or ("N",) for port in model.inputs]
    row = sum(math.prod(n if isinstance(n, int) else 256 for n in shape[1:]) for shape in shapes)
    return fixed_rows(model) or min(BATCH_ELEMENTS // max(row, 1) + 1, MOST_ROWS)


def _results(model: Function, given: Any) -> dict[str, Any]:
    return named(model.outputs, model(given))


def _package_results(package: Package, top: int, given: Any) -> dict[str, Any]:
    scored = package.score(given, top)
    if isinstance(scored, np.ndarray):
        return {"value" if package.function == "regression" else "feature": scored}
    if not scored:
        raise InputError("it has no rows.")
    columns = {}
    for rank, items in enumerate(zip(*scored, strict=True), 1):
        for field, cells in zip(items[0]._fields, zip(*items, strict=True), strict=True):
            dtype = object if isinstance(cells[0], str) else None
            columns[f"{field}_{rank}" if top > 1 else field] = np.array(cells, dtype)
    return columns


def _one_for_each(rows: int, results: dict[str, Any]) -> dict[str, Any]:
    for name, y in results.items():
        if not isinstance(y, np.ndarray | Scores) or np.shape(y)[:1] != (rows,):
            raise InputError(
                f"output {name!r} has no result for each row. Choose others with --outputs."
            )
    return results
