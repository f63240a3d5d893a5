"""Writes results as Markdown."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from bench.engines import ENGINES, REFERENCE, SUBJECT
from bench.results import Results, Row, Start


def table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> str:
    """The first `left` columns hold words, and the rest figures."""
    rule = ["---"] * left + ["---:"] * (len(header) - left)
    lines = (" | ".join(cell.replace("|", "\\|") for cell in row) for row in [header, rule, *rows])
    return "\n".join(f"| {line} |" for line in lines)


def figure(value: float | None) -> str:
    """To three digits or the units, which is all that a timing repeats to."""
    if value is None:
        return ""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def markdown(results: Results) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    parts = [
        f"{results.machine}. Threads for each engine: {results.threads}. "
        f"Measured peak: {results.peak_flops / 1e9:.0f} GFLOP/s.\n{versions}.",
        *_latencies("Forests", [row for row in results.rows if row.flops is None], results),
        *_latencies(
            "Other models", [row for row in results.rows if row.flops is not None], results
        ),
        "### Start and memory",
        "Seconds to the first result, cold / warm, and then peak MB.",
        _starts(results),
    ]
    if results.absences:
        parts += ["### Engines without figures", _absences(results)]
    return "\n\n".join(parts) + "\n"


def comparison(before: Results, after: Results) -> str:
    """onnxjit's own times, and its lead, in which the state of the machine mostly cancels."""
    earlier = {(row.model, row.batch): row for row in before.rows}
    lines, gains = [], []
    for new in after.rows:
        old = earlier.get((new.model, new.batch))
        if old and (was := old.lead(REFERENCE)) and (now := new.lead(REFERENCE)):
            times = (figure(row.engines[SUBJECT].median * 1e6) for row in (old, new))
            gains.append(now / was)
            lines.append([*_name(new), *times, figure(was), figure(now), f"{now / was - 1:+.0%}"])
    if not lines:
        return "The two files have no row in common."
    header = ["Model", "Batch", "Before, µs", "After, µs", "Lead before", "Lead after", "Change"]
    mean = statistics.geometric_mean(gains)
    text = f"{table(header, lines)}\n\nThe lead over {REFERENCE} changed by {mean - 1:+.1%} in all."
    if (before.machine, before.threads) != (after.machine, after.threads):
        text += " The runs differ in machine or threads."
    return text


def _latencies(title: str, rows: list[Row], results: Results) -> Iterator[str]:
    if not rows:
        return
    engines = [name for name in ENGINES if any(name in row.engines for row in rows)]
    header = ["Model", "Batch", *engines, "Lead", "Rows/s"] + ["Of peak"] * (
        rows[0].flops is not None
    )

    def cells(row: Row) -> Iterator[str]:
        yield from _name(row)
        for latency in map(row.engines.get, engines):
            yield f"{figure(latency.median * 1e6)} ({figure(latency.p99 * 1e6)})" if latency else ""
        lead, ours = row.lead(row.fastest_peer()), row.engines.get(SUBJECT)
        yield f"**{figure(lead)}**" if lead else ""
        yield f"{row.batch / ours.median:,.0f}" if ours else ""
        if row.flops is not None:
            yield f"{row.flops / ours.median / results.peak_flops:.0%}" if ours else ""

    yield f"### {title}"
    yield "Median µs a call (99th percentile). The lead is over the fastest peer."
    yield table(header, (list(cells(row)) for row in rows))


def _starts(results: Results) -> str:
    def cell(start: Start) -> str:
        seconds = " / ".join(f"{t:.1f}" for t in (start.cold, start.warm) if t is not None)
        return f"{seconds}, {start.peak_bytes / 1e6:,.0f}"

    cells = {(start.model, start.engine): cell(start) for start in results.starts}
    engines = [name for name in ENGINES if any(s.engine == name for s in results.starts)]
    lines = (
        [model, *(cells.get((model, engine), "") for engine in engines)]
        for model, _ in results.by_model()
    )
    return table(["Model", *engines], lines)


def _absences(results: Results) -> str:
    ordered = sorted(results.absences, key=lambda absence: (absence.engine, absence.reason))
    lines = (
        [engine, ", ".join(absence.model for absence in group), reason]
        for (engine, reason), group in groupby(ordered, lambda a: (a.engine, a.reason))
    )
    return table(["Engine", "Models", "Reason"], lines, left=3)


def _name(row: Row) -> list[str]:
    return [row.model, f"{row.batch:,}"]
