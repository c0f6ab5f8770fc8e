"""The report of `opwatch sweep`, as its `--json` writes it, and the cliffs in it."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from ..system.exits import ExitCode
from .base import Record
from .comparison_report import Circumstances, ReportedOutcome
from .table import Timing
from .verdict import Verdict

# Throughput has to fall by this factor to make a cliff: from one size to the next, and against a contiguous input.
SIZE_CLIFF, LAYOUT_CLIFF = 1.5, 2.0


class SweepRow(ReportedOutcome):
    # None for a case that was measured on one build.
    verdict: Verdict | None  # type: ignore[assignment]
    implementation: str | None = None
    shape: tuple[int, ...]
    threads: int
    # The values of --set, as they are written in the case's name.
    settings: dict[str, str]
    # For two builds, these describe the head.
    seconds: float | None = None
    gb_per_s: float | None = None
    bytes: int | None = None
    # Only for one build. Two have the interval of their ratio.
    seconds_interval: tuple[float, float] | None = None
    # On one build: how it compares with the first implementation at its point.
    beside_baseline: Timing | None = None

    @property
    def axes(self) -> dict[str, str]:
        """Everything but the shape."""
        named = {name: f"{name}={value}" for name, value in self.settings.items()}
        own = {"pass": self.pass_, "dtype": self.dtype, "layout": self.layout, "mode": self.mode, "device": self.device}
        threads = f"{self.threads} thread{'s' * (self.threads > 1)}"
        return {**{name: str(value) for name, value in own.items()}, "threads": threads, **named}

    @property
    def shape_text(self) -> str:
        return "x".join(map(str, self.shape))


class Cliff(Record):
    """The throughput of one case is far below that of its neighbour."""

    case: str
    threads: int
    neighbour: str
    times_lower: float


class SweepReport(Record):
    operator: str
    # The label of the implementation, if only one was timed and it has a label.
    implementation: str | None
    base: str | None
    head: str
    factor: float
    exit_code: ExitCode
    setup: Circumstances
    cases: tuple[SweepRow, ...]
    cliffs: tuple[Cliff, ...]


def _series_of(rows: Sequence[SweepRow]) -> list[list[SweepRow]]:
    """The measured rows that differ only in shape, each group in order of size."""
    groups = defaultdict(list)
    for row in rows:
        if row.gb_per_s:
            groups[(row.implementation, *row.axes.values())].append(row)
    return [sorted(group, key=lambda row: row.bytes or 0) for group in groups.values()]


def find_cliffs(rows: Sequence[SweepRow]) -> list[Cliff]:
    neighbours = [(*pair, SIZE_CLIFF) for series in _series_of(rows) for pair in pairwise(series)]
    measured = {(row.implementation, row.shape, *row.axes.values()): row for row in rows if row.gb_per_s}
    for row in measured.values():
        if twin := measured.get((row.implementation, row.shape, *{**row.axes, "layout": "contiguous"}.values())):
            neighbours.append((twin, row, LAYOUT_CLIFF))
    return [
        Cliff(case=row.name, threads=row.threads, neighbour=before.name, times_lower=times)
        for before, row, least in neighbours
        if (times := (before.gb_per_s or 0) / (row.gb_per_s or 1)) >= least and times > _doubt(before) * _doubt(row)
    ]


def _doubt(row: SweepRow) -> float:
    """The factor by which the row's time may be off."""
    low, high = row.seconds_interval or row.interval or (1, 1)
    return math.sqrt(high / low)
