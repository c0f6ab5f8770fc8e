"""The series that the site shows: each is one case, on one machine, in one environment."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ...model.case import Case
from ...results.basis import Staleness
from ...results.table import Run, Setup, Table


@dataclass(frozen=True, eq=False)
class Series:
    # Its position among the site's series.
    index: int
    case: Case
    setup: Setup
    # The case's column in the table, and the setup's run at each revision.
    column: int
    runs: Sequence[Run | None] = field(repr=False)
    # One value for each revision, and its quartiles. NaN where there is none.
    values: np.ndarray = field(repr=False)
    lows: np.ndarray = field(repr=False)
    highs: np.ndarray = field(repr=False)
    # Whether its benchmark is no longer declared.
    has_ended: bool

    @property
    def operator(self) -> str:
        """The page that shows it. A plain asv benchmark has a page of its own."""
        return self.case.operator or self.case.benchmark.name

    @property
    def measured_at(self) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.values))

    def has_value(self, position: int) -> bool:
        return not np.isnan(self.values[position])

    def note_at(self, position: int) -> tuple[str, str] | None:
        """The status and the reason, if the point is missing or stale."""
        if (run := self.runs[position]) is None:
            return None
        if staleness := run.stale.get(self.column):
            return "stale", staleness.advice
        note = run.note(self.case, self.column)
        return (note.status, note.reason) if note else None


def series_of(table: Table) -> list[Series]:
    """Leaves out a case that was only ever skipped, as every GPU case is on a machine without a GPU."""
    found: list[Series] = []
    gap = np.full((3, len(table.cases)), np.nan)
    for setup, runs in table.setups():
        # Indexed by case, then value or quartile, then revision.
        numbers = np.stack([_drawn(run) if run else gap for run in runs], axis=-1).swapaxes(0, 1)
        has_results = np.any([run.failed | ~np.isnan(run.values[0]) for run in runs if run], axis=0)
        for column in np.flatnonzero(has_results).tolist():
            case, (values, lows, highs) = table.cases[column], numbers[column]
            has_ended = case.benchmark.name in table.ended
            found.append(Series(len(found), case, setup, column, runs, values, lows, highs, has_ended))
    return found


def _drawn(run: Run) -> np.ndarray:
    """A series never joins the values of different builds."""
    if not (columns := [column for column, why in run.stale.items() if why == Staleness.BUILD]):
        return run.values
    values = run.values.copy()
    values[:, columns] = np.nan
    return values
