"""Draws results as SVG files."""

from __future__ import annotations

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

from bench.engines import ENGINES
from bench.results import Results

COLOURS = {name: f"C{number}" for number, name in enumerate(ENGINES)}
ACROSS = 4  # plots of throughput in a row


def lead(results: Results, path: Path) -> None:
    """A bar for each model's smallest and largest batch."""
    figure = Figure(figsize=(8, 1 + 0.34 * len(list(results.by_model()))), layout="constrained")
    axes = figure.subplots()
    for place, (_, rows) in enumerate(results.by_model()):
        ends = [rows[0], rows[-1]][: len(rows)]
        for number, row in enumerate(ends):
            if times := row.lead(peer := row.fastest_peer()):
                at = place + 0.44 * (number - (len(ends) - 1) / 2)
                axes.barh(at, times - 1, 0.4, left=1, color=["#9ecae1", "#2171b5"][number])
                text = f" {times:.1f} x {peer}, batch {row.batch:,}"
                axes.text(max(times, 1), at, text, va="center", fontsize=7)
    models = [model for model, _ in results.by_model()]
    axes.set_yticks(range(len(models)), models, fontsize=9)
    axes.set(xscale="log", ylim=(len(models) - 0.4, -0.6), xticks=[1, 2, 4, 8, 16, 32])
    axes.set_xlabel(f"Times faster than the fastest peer (threads: {results.threads})")
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    _save(figure, path)


def throughput(results: Results, path: Path) -> None:
    models = [(model, rows) for model, rows in results.by_model() if len(rows) > 1]
    down = max(-(-len(models) // ACROSS), 1)
    figure, lines = Figure(figsize=(11, 0.6 + 2.4 * down), layout="constrained"), {}
    for number, (model, rows) in enumerate(models, 1):
        axes = figure.add_subplot(down, ACROSS, number, title=model, xscale="log", yscale="log")
        axes.set_xticks([], minor=True)  # their labels collide between close batches
        axes.set_xticks([r.batch for r in rows], [f"{r.batch:,}" for r in rows], fontsize=7)
        for name, colour in COLOURS.items():
            points = [
                (r.batch, r.batch / r.engines[name].median) for r in rows if name in r.engines
            ]
            if points:
                (lines[name],) = axes.plot(*zip(*points, strict=True), ".-", color=colour)
    figure.supxlabel("Batch size")
    figure.supylabel("Rows a second")
    figure.legend(lines.values(), lines, loc="outside right center", frameon=False)
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "bench"}):
        figure.savefig(path, metadata={"Date": None})
