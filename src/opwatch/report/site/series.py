"""The series that the site shows: each is one case, on one machine, in one environment."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ...model.case import Case
from ...results.notes import Note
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

    @property
    def operator(self) -> str:
        """The page that shows it. A plain asv benchmark has a page of its own."""
        return self.case.operator or self.case.benchmark.name

    @property
    def measured_at(self) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.values))

    def note_at(self, position: int) -> Note | None:
        run = self.runs[position]
        return run.note(self.case, self.column) if run else None


def series_of(table: Table) -> list[Series]:
    """Leaves out a case that was only ever skipped, as every GPU case is on a machine without a GPU."""
    found: list[Series] = []
    gap = np.full((3, len(table.cases)), np.nan)
    for setup, runs in table.setups():
        # Indexed by case, then value or quartile, then revision.
        numbers = np.stack([run.values if run else gap for run in runs], axis=-1).swapaxes(0, 1)
        ever_failed = np.any([run.failed for run in runs if run], axis=0)
        for column in np.flatnonzero(~np.isnan(numbers[:, 0]).all(axis=1) | ever_failed).tolist():
            found.append(Series(len(found), table.cases[column], setup, column, runs, *numbers[column]))
    return found
