"""Runs trials in a child process, and reports each that fails, crashes or hangs."""

from __future__ import annotations

import argparse
import multiprocessing
import resource
import sys
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Iterator
from multiprocessing.connection import Connection

from onnxjit.support import limits
from tools.fuzz.damage import standard_cases
from tools.fuzz.trials import TRIALS

MAX_SECONDS = 60
ADDRESS_SPACE = 8 << 30
FAILED = "failed"


def serve(pipe: Connection) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    # So that work which is merely vast is refused, and not taken for a hang.
    limits.STEP_SECONDS = 2
    warnings.simplefilter("ignore")
    while True:
        name, seed = pipe.recv()
        try:
            pipe.send((TRIALS[name](seed), ""))
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            fault = f"{error!r:.200} in {place.name}, {place.filename}:{place.lineno}"
            pipe.send((FAILED, fault))


def outcomes(trials: Iterator[tuple[str, int]]) -> Iterator[tuple[str, int, str, str]]:
    """Each trial's name and seed, what happened, and the fault if that was one."""
    while True:
        pipe, other_end = multiprocessing.Pipe()
        child = multiprocessing.get_context("fork").Process(
            target=serve, args=[other_end], daemon=True
        )
        child.start()
        other_end.close()
        for trial in trials:
            pipe.send(trial)
            try:
                if not pipe.poll(MAX_SECONDS):
                    yield *trial, FAILED, "it hangs"
                    break
                outcome, fault = pipe.recv()
                yield *trial, outcome, fault
            except EOFError:
                yield *trial, FAILED, "it crashes"
                break
        else:
            return child.kill()
        child.kill()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.fuzz", description=__doc__)
    parser.add_argument("trials", nargs="*", help=f"some of {', '.join(TRIALS)} (default: all)")
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--count", type=int, default=1 << 60, help="the most seeds")
    arguments = parser.parse_args()
    if unknown := set(arguments.trials) - TRIALS.keys():
        parser.error(f"there is no trial {unknown.pop()!r}")
    names = arguments.trials or list(TRIALS)
    if "damaged_operator" in names:
        standard_cases()  # once, and not in each child
    seeds = range(arguments.seed, arguments.seed + arguments.count)
    trials = ((name, seed) for seed in seeds for name in names)
    end, counts = time.monotonic() + 60 * arguments.minutes, Counter[tuple[str, str]]()
    for name, seed, outcome, fault in outcomes(trials):
        counts[name, outcome] += 1
        if fault:
            print(f"{name} {seed}: {fault}", flush=True)
        if time.monotonic() > end:
            break
    for (name, outcome), count in sorted(counts.items()):
        print(f"{count} of {name} {outcome}")
    return int(any(outcome == FAILED for _, outcome in counts))


if __name__ == "__main__":
    sys.exit(main())
