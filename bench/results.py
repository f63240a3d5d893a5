"""What a run measures, and its JSON file. Times are seconds."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.engines import SUBJECT


@dataclass
class Latency:
    """The times of one engine's calls."""

    median: float
    p99: float
    calls: int


@dataclass
class Row:
    """One model at one batch size."""

    model: str
    batch: int
    flops: int | None  # of a call, by the operators' definitions; None for a forest
    engines: dict[str, Latency]

    def fastest_peer(self) -> str | None:
        peers = (name for name in self.engines if name != SUBJECT)
        return min(peers, key=lambda name: self.engines[name].median, default=None)

    def lead(self, peer: str | None) -> float | None:
        """How many times faster onnxjit is."""
        if peer not in self.engines or SUBJECT not in self.engines:
            return None
        return self.engines[peer].median / self.engines[SUBJECT].median


@dataclass
class Start:
    """How long an engine takes to give its first answer, and its memory."""

    model: str
    engine: str
    cold: float
    warm: float | None
    peak_bytes: int


@dataclass
class Absence:
    """Why an engine has no figures for a model."""

    model: str
    engine: str
    reason: str


@dataclass
class Results:
    """All the figures of one run."""

    machine: str
    threads: int
    peak_flops: float  # a second, on those threads
    versions: dict[str, str]
    rows: list[Row] = field(default_factory=list)
    starts: list[Start] = field(default_factory=list)
    absences: list[Absence] = field(default_factory=list)

    def by_model(self) -> Iterator[tuple[str, list[Row]]]:
        for model in dict.fromkeys(row.model for row in self.rows):
            yield model, [row for row in self.rows if row.model == model]

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n", "utf-8")

    @staticmethod
    def load(path: Path) -> Results:
        results = Results(**json.loads(path.read_bytes()))
        plain = asdict(results)
        results.starts = [Start(**start) for start in plain["starts"]]
        results.absences = [Absence(**absence) for absence in plain["absences"]]
        results.rows = [
            Row(**row | {"engines": {name: Latency(**t) for name, t in row["engines"].items()}})
            for row in plain["rows"]
        ]
        return results
