"""Shows how onnxjit changed between two runs."""

from __future__ import annotations

import argparse
from pathlib import Path

from bench import report
from bench.results import Results


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench compare", description=__doc__)
    parser.add_argument("files", nargs=2, type=Path, metavar="results.json", help="before, after")
    runs = []
    for path in parser.parse_args(words).files:
        try:
            runs.append(Results.load(path))
        except (OSError, ValueError, TypeError, KeyError) as error:
            parser.error(f"{path} is not a results.json that `python -m bench` wrote: {error}")
    print(report.comparison(*runs))
    return 0
