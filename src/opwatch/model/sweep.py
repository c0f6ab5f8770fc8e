"""A sweep: one operator over a grid of shapes, types, layouts, modes, threads and parameters."""

import ast
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, product
from typing import Any

from ..contract.sweep import GridPoint
from ..system.errors import OpwatchError
from ..system.exits import ExitCode
from .base import Record
from .comparison_report import Circumstances, ReportedOutcome
from .verdict import Verdict

MAX_POINTS = 256
# Throughput has to fall by this factor to make a cliff: from one size to the next, and against a contiguous input.
SIZE_CLIFF, LAYOUT_CLIFF = 1.5, 2.0
_SHAPE = re.compile(r"[1-9][0-9]{0,11}(x[1-9][0-9]{0,11}){0,15}")


@dataclass(frozen=True)
class Grid:
    """An axis that is left empty has the value of the operator's declared case."""

    shapes: Sequence[tuple[int, ...]] = ()
    dtypes: Sequence[str] = ()
    layouts: Sequence[str] = ()
    modes: Sequence[str] = ()
    threads: Sequence[int] = ()
    settings: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        axes = [self.shapes, self.dtypes, self.layouts, self.modes, self.threads, *self.settings.values()]
        if (count := math.prod(len(axis) or 1 for axis in axes)) > MAX_POINTS:
            raise OpwatchError(f"The grid has {count:,} points, and the limit is {MAX_POINTS}. Split it into several.")

    def points(self) -> Iterator[GridPoint]:
        """The points for one thread count, as the benchmark suite reads them."""
        axes: list[Sequence[Any]] = [axis or [None] for axis in (self.shapes, self.dtypes, self.layouts, self.modes)]
        for shape, dtype, layout, mode, *values in product(*axes, *self.settings.values()):
            settings = dict(zip(self.settings, values, strict=True))
            yield GridPoint(shape, dtype, layout, mode, settings)


def parse_shape(text: str) -> tuple[int, ...]:
    if not _SHAPE.fullmatch(text.lower()):
        raise OpwatchError(f"'{text}' is not a shape. Write positive sizes with x between them, as in 8x64x56x56.")
    return tuple(map(int, text.lower().split("x")))


def parse_value(text: str) -> Any:
    """A number, True, False, None, sizes such as 3x2, or else the text itself."""
    if re.fullmatch(r"[0-9]+(x[0-9]+)+", text):
        return tuple(map(int, text.split("x")))
    word = text.capitalize() if text.lower() in ("true", "false", "none") else text
    try:
        value = ast.literal_eval(word)
    except (ValueError, SyntaxError):
        return float(text) if text.lstrip("-") in ("inf", "nan") else text
    return value if isinstance(value, int | float | None) else text


class SweepRow(ReportedOutcome):
    # None for a case that was measured on one build.
    verdict: Verdict | None  # type: ignore[assignment]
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
    # The label of the implementation that was timed, if it has one.
    implementation: str | None
    base: str | None
    head: str
    factor: float
    exit_code: ExitCode
    setup: Circumstances
    cases: tuple[SweepRow, ...]
    cliffs: tuple[Cliff, ...]


def series_of(rows: Sequence[SweepRow]) -> list[list[SweepRow]]:
    """The measured rows that differ only in shape, each group in order of size."""
    groups = defaultdict(list)
    for row in rows:
        if row.gb_per_s:
            groups[tuple(row.axes.values())].append(row)
    return [sorted(group, key=lambda row: row.bytes or 0) for group in groups.values()]


def find_cliffs(rows: Sequence[SweepRow]) -> list[Cliff]:
    neighbours = [(*pair, SIZE_CLIFF) for series in series_of(rows) for pair in pairwise(series)]
    measured = {(row.shape, *row.axes.values()): row for row in rows if row.gb_per_s}
    for row in measured.values():
        if twin := measured.get((row.shape, *{**row.axes, "layout": "contiguous"}.values())):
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
