"""The series that the site shows: each is one case, on one machine, in one environment."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...asv_compat.old_results import NOTHING_RAN
from ...contract.messages import Status
from ...model.case import Case
from ...model.families import families_of
from ...results.provenance import Staleness
from ...results.table import ResultTable, Run, Testbed


class PointNote(NamedTuple):
    """Why a point has no value, or what sets its value apart from a measured one."""

    status: str
    reason: str


STALE = "stale"
CARRIED_OVER = PointNote("carried over", "it runs the same code as the revision before, whose value it has")
PAIRED = PointNote("paired", "its value comes from a paired comparison with another revision")
_NO_REASON = PointNote(Status.FAILED, "asv recorded no reason")
_NOTHING_RAN = PointNote(Status.UNBUILT, NOTHING_RAN)
_ONLY_COMPARED = PointNote("only compared", "no ratio joins it to a measured value; `opwatch track` on it does")
_EDITED = PointNote("other version", "the benchmark has been edited since, so its value is in the series that ended")
_REBUILT = PointNote("other build", f"{Staleness.BUILD}, so its value is in the series that ended")


@dataclass(frozen=True, eq=False)
class Series:
    # Its position among the site's series.
    index: int
    case: Case
    # A plain asv benchmark has none, and its module stands in.
    family: str
    testbed: Testbed
    # Its column in the table.
    column: int
    # One value for each revision, and its quartiles. NaN where there is none.
    values: np.ndarray = field(repr=False)
    lows: np.ndarray = field(repr=False)
    highs: np.ndarray = field(repr=False)
    # What was measured on each revision, which its value may differ from.
    measured: np.ndarray = field(repr=False)
    # For each revision, a position in `notes`.
    note_numbers: np.ndarray = field(repr=False)
    notes: Sequence[PointNote | None] = field(repr=False)
    has_ended: bool
    # Whether it ended by an edit, so that a current series may have the same name.
    is_former: bool
    # What one call takes and returns, if a run has counted it.
    bytes_moved: int | None = None

    @property
    def operator(self) -> str:
        """The page that shows it. A plain asv benchmark has a page of its own."""
        return self.case.operator or self.case.benchmark.name

    @property
    def measured_at(self) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.values))

    def has_value(self, position: int) -> bool:
        return not np.isnan(self.values[position])

    def note_at(self, position: int) -> PointNote | None:
        return self.notes[self.note_numbers[position]]


class Points:
    """All the series, and their points as matrices with a row for each."""

    def __init__(self, table: ResultTable) -> None:
        # A point with the first of these is measured if it has a value, and was not tried otherwise.
        self.notes: list[PointNote | None] = [None]
        self._numbers: dict[PointNote, int] = {}
        self._table = table
        self._families = families_of(table.cases)
        self.series: list[Series] = []
        # Those that were only ever skipped, as every GPU case is on a machine without a GPU. They get no page.
        self.only_skipped: list[Series] = []
        parts = [self._add_testbed(testbed, runs) for testbed, runs in table.testbeds()]
        empty = np.empty((0, len(table.revisions)))
        self.values = np.concatenate([empty, *(values for values, _ in parts)])
        self.note_numbers = np.concatenate([empty.astype(np.int32), *(numbers for _, numbers in parts)])

    def _add_testbed(self, testbed: Testbed, runs: Sequence[Run | None]) -> tuple[np.ndarray, np.ndarray]:
        cases, own = self._table.cases, [(position, run) for position, run in enumerate(runs) if run]
        has_results = np.any([run.failed | ~np.isnan(run.values[0]) for _, run in own], axis=0)
        skipped = {column for _, run in own for column in run.notes}
        columns = np.flatnonzero(has_results).tolist()
        shown = len(columns)
        columns += sorted(column for column in skipped if not has_results[column])
        numbers = np.full((len(runs), 4, len(columns)), np.nan)
        notes = np.zeros((len(runs), len(columns)), np.int32)
        chosen = np.array(columns, int)
        for position, run in own:
            numbers[position, :3], numbers[position, 3] = run.values[:, chosen], run.measured[chosen]
            notes[position] = self._note_numbers(run)[chosen]
        values, lows, highs, measured = np.ascontiguousarray(numbers.transpose(1, 2, 0))
        notes = np.ascontiguousarray(notes.T)
        bytes_moved = {column: size for _, run in own for column, size in run.bytes_moved.items()}
        for row, column in enumerate(columns):
            group, case = self.series if row < shown else self.only_skipped, cases[column]
            points = values[row], lows[row], highs[row], measured[row], notes[row], self.notes
            ending = self._table.has_ended(column), column in self._table.former
            family = self._families[case.operator] if case.operator else case.benchmark.module
            group.append(Series(len(group), case, family, testbed, column, *points, *ending, bytes_moved.get(column)))
        return values[:shown], notes[:shown]

    def _note_numbers(self, run: Run) -> np.ndarray:
        """By column. A later kind of note overrides an earlier one, as in the export."""
        numbers, is_derived = np.zeros(len(self._table.cases), np.int32), run.is_derived
        for column, is_other_build in run.has_other_build.items():
            numbers[column] = 0 if run.has_value(column) else self._number(_REBUILT if is_other_build else _EDITED)
        numbers[[column for column in run.loose if not run.has_value(column)]] = self._number(_ONLY_COMPARED)
        numbers[run.failed] = self._number(_NOTHING_RAN if run.seems_unbuilt else _NO_REASON)
        numbers[is_derived] = self._number(PAIRED)
        numbers[is_derived & run.is_carried] = self._number(CARRIED_OVER)
        for column in run.notes:
            if note := run.note(self._table.cases[column], column):
                numbers[column] = self._number(PointNote(note.status, note.reason))
        for column, why in run.stale.items():
            numbers[column] = self._number(PointNote(STALE, why.advice))
        return numbers

    def _number(self, note: PointNote) -> int:
        if note not in self._numbers:
            self._numbers[note] = len(self.notes)
            self.notes.append(note)
        return self._numbers[note]
