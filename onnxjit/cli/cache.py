"""Show or clear the cache of compiled kernels."""

from __future__ import annotations

import argparse

from onnxjit.codegen import cache


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["show", "clear"], default="show")


def main(arguments: argparse.Namespace) -> None:
    if arguments.action == "clear":
        cache.clear_cache()
    sizes = [entry.size for entry in cache.entries(cache.folder())]
    used = f"{sum(sizes) / 2**20:.1f} of {cache.MAX_BYTES >> 20} MiB"
    print(f"{cache.folder()}: {len(sizes):,} kernels, {used}")
