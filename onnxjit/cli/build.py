"""Compile a model and save it, for onnxjit.load to open without compiling."""

from __future__ import annotations

import argparse
from pathlib import Path

from onnxjit.cli.common import add_compile_arguments, compile_options, names
from onnxjit.compiler.options import Options
from onnxjit.compiler.saved import build
from onnxjit.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="any file that compile takes")
    parser.add_argument("-o", "--output", type=Path, required=True, help="an .onnxjit file")
    parser.add_argument(
        "--cpu",
        metavar="NAME",
        help="the processor that will run it, such as x86-64-v3 or znver4 (default: this one)",
    )
    parser.add_argument("--columns", type=names, metavar="A,B", help="name the matrix's columns")
    add_compile_arguments(parser)


def main(arguments: argparse.Namespace) -> None:
    model, output = arguments.model, arguments.output
    if output.exists() and model.exists() and output.samefile(model):
        raise InputError("The output would replace the model. Choose another name.")
    options = Options(**compile_options(arguments), columns=arguments.columns)
    build(model, output, options, arguments.cpu)
