"""The series that the site shows: each is one case, on one machine, in one environment."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...asv_compat.old_results import NOTHING_RAN
from ...model.case import Case
from ...model.measurement import Status
from ...results.basis import Staleness
from ...results.table import Run, Setup, Table


class PointNote(NamedTuple):
    """Why a point has no value, or what sets its value apart from a measured one."""

    status: str
    reason: str


CARRIED_OVER = PointNote("carried over", "it runs the same code as the revision before, whose value it has")
_NO_REASON = PointNote(Status.FAILED, "asv recorded no reason")
_NOTHING_RAN = PointNote(Status.UNBUILT, NOTHING_RAN)
_EDITED = PointNote("other version", "the benchmark has been edited since, so that result can't be compared")


@dataclass(frozen=True, eq=False)
class Series:
    # Its position among the site's series.
    index: int
    case: Case
    setup: Setup
    # One value for each revision, and its quartiles. NaN where there is none.
    values: np.ndarray = field(repr=False)
    lows: np.ndarray = field(repr=False)
    highs: np.ndarray = field(repr=False)
    # For each revision, a position in `notes`.
    note_numbers: np.ndarray = field(repr=False)
    notes: Sequence[PointNote | None] = field(repr=False)
    # Whether its benchmark is no longer declared.
    has_ended: bool

    @property
    def operator(self) -> str:
        """The page that shows it. A plain asv benchmark has a page of its own."""
        return self.case.operator or self.case.benchmark.name

    @property
    def family(self) -> str:
        module = self.case.benchmark.module
        return module.partition(".")[0] if self.case.operator else module

    @property
    def measured_at(self) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.values))

    def has_value(self, position: int) -> bool:
        return not np.isnan(self.values[position])

    def note_at(self, position: int) -> PointNote | None:
        return self.notes[self.note_numbers[position]]


class Points:
    """All the series, and their points as matrices with a row for each."""

    def __init__(self, table: Table) -> None:
        # A point with the first of these is measured if it has a value, and was not tried otherwise.
        self.notes: list[PointNote | None] = [None]
        self._numbers: dict[PointNote, int] = {}
        self._table = table
        self._columns = {case.name: column for column, case in enumerate(table.cases)}
        self._benchmark_columns = defaultdict(list)
        for column, case in enumerate(table.cases):
            self._benchmark_columns[case.benchmark.name].append(column)
        self.series: list[Series] = []
        # Those that were only ever skipped, as every GPU case is on a machine without a GPU. They get no page.
        self.only_skipped: list[Series] = []
        parts = [self._add_setup(setup, runs) for setup, runs in table.setups()]
        empty = np.empty((0, len(table.revisions)))
        self.values = np.concatenate([empty, *(values for values, _ in parts)])
        self.note_numbers = np.concatenate([empty.astype(np.int32), *(numbers for _, numbers in parts)])

    def _add_setup(self, setup: Setup, runs: Sequence[Run | None]) -> tuple[np.ndarray, np.ndarray]:
        cases, own = self._table.cases, [(position, run) for position, run in enumerate(runs) if run]
        has_results = np.any([run.failed | ~np.isnan(run.values[0]) for _, run in own], axis=0)
        skipped = {self._columns.get(name, -1) for _, run in own for name in run.notes} - {-1}
        columns = np.flatnonzero(has_results).tolist()
        shown = len(columns)
        columns += sorted(column for column in skipped if not has_results[column])
        numbers = np.full((len(runs), 3, len(columns)), np.nan)
        notes = np.zeros((len(runs), len(columns)), np.int32)
        chosen = np.array(columns, int)
        for position, run in own:
            numbers[position], notes[position] = _drawn(run)[:, chosen], self._note_numbers(run)[chosen]
        values, lows, highs = np.ascontiguousarray(numbers.transpose(1, 2, 0))
        notes = np.ascontiguousarray(notes.T)
        for row, column in enumerate(columns):
            group, case = self.series if row < shown else self.only_skipped, cases[column]
            points = values[row], lows[row], highs[row], notes[row], self.notes
            group.append(Series(len(group), case, setup, *points, case.benchmark.name in self._table.ended))
        return values[:shown], notes[:shown]

    def _note_numbers(self, run: Run) -> np.ndarray:
        """By column. A later kind of note overrides an earlier one, as in the export."""
        numbers = np.zeros(len(self._columns), np.int32)
        numbers[[column for name in run.edited for column in self._benchmark_columns[name]]] = self._number(_EDITED)
        numbers[run.failed] = self._number(_NOTHING_RAN if run.seems_unbuilt else _NO_REASON)
        carried = _columns_of(run.carried_over, self._columns)
        numbers[[column for column in carried if run.has_value(column)]] = self._number(CARRIED_OVER)
        for column in _columns_of(run.notes, self._columns):
            if note := run.note(self._table.cases[column], column):
                numbers[column] = self._number(PointNote(note.status, note.reason))
        for column, why in run.stale.items():
            numbers[column] = self._number(PointNote("stale", why.advice))
        return numbers

    def _number(self, note: PointNote) -> int:
        if note not in self._numbers:
            self._numbers[note] = len(self.notes)
            self.notes.append(note)
        return self._numbers[note]


def _columns_of(names: Iterable[str], columns: Mapping[str, int]) -> list[int]:
    return [columns[name] for name in names if name in columns]


def _drawn(run: Run) -> np.ndarray:
    """A series never joins the values of different builds."""
    if not (columns := [column for column, why in run.stale.items() if why == Staleness.BUILD]):
        return run.values
    values = run.values.copy()
    values[:, columns] = np.nan
    return values
