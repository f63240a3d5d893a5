"""Show or clear the cache of compiled models and kernels."""

from __future__ import annotations

import argparse
from collections import Counter

from onnxjit.support import cache


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["show", "clear"], default="show")


def main(arguments: argparse.Namespace) -> None:
    if arguments.action == "clear":
        cache.clear_cache()
    entries = cache.entries(cache.folder())
    kinds = Counter(entry.path.suffix for entry in entries)
    used = f"{sum(entry.size for entry in entries) / 2**20:,.1f} of {cache.MAX_BYTES >> 20:,} MiB"
    counts = f"{kinds[cache.MODEL]:,} models, {kinds[cache.KERNEL]:,} kernels"
    print(f"{cache.folder()}: {counts}, {used}")
