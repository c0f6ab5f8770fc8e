"""All stored results of one history, as a table of series by revision. `export` and the site both show this."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from asv.results import Results

from ..asv_compat.old_results import NOTHING_RAN
from ..asv_compat.result_arrays import read_numbers
from ..asv_compat.results import load_results, require_asv_version
from ..builds.histories.protocol import History
from ..builds.histories.ranges import oldest_first
from ..contract.messages import Status
from ..model.case import Case
from ..model.measurement import RunContext, Source
from ..model.steps import Revision
from ..model.suite import Suite
from ..project.project import Project
from ..system.console import say
from ..system.files import Damaged
from ..system.text import counted
from .benchmark_list import has_ended
from .former_series import FormerSeries
from .levels import LINK, Levels, derive_levels
from .machines import machine_folders, result_files
from .notes import Note
from .provenance import Staleness, Standard
from .recovery import require_no_conflict, stored_suite
from .run_reader import RunReader, StoredRun, Testbed, widened


class Loose(NamedTuple):
    """A point that was only compared, in a group that has no measured value to start from."""

    group: int
    # At the level of the comparisons' own times.
    value: float


@dataclass
class Run(StoredRun):
    """One result file, with its points of the level line. Its arrays have one column for each series of the table."""

    # Like `stored`, for the level line.
    values: np.ndarray = field(kw_only=True, repr=False)
    # What was measured on this revision. NaN where nothing was.
    measured: np.ndarray = field(kw_only=True, repr=False)
    is_carried: np.ndarray = field(kw_only=True, repr=False)
    loose: Mapping[int, Loose] = field(kw_only=True, repr=False)

    def has_value(self, column: int) -> bool:
        return not math.isnan(self.values[0, column])

    @property
    def is_derived(self) -> np.ndarray:
        return ~np.isnan(self.values[0]) & (self.values[0] != self.measured)

    def source(self, column: int) -> Source | None:
        if not self.has_value(column):
            return None
        if self.values[0, column] == self.measured[column]:
            return Source.MEASURED
        return Source.CARRIED if self.is_carried[column] else Source.PAIRED

    def context_of(self, column: int) -> RunContext:
        return self.contexts.get(column, self.context)

    def was_paired_as_level(self, base: str, column: int) -> bool:
        """Whether a comparison with that commit was decided, and its interval holds 1."""
        own = (links[links["column"] == column] for commit, links in self.links if commit == base)
        return any((one["is_decided"] & (one["low"] <= 1) & (one["high"] >= 1)).any() for one in own)

    def note(self, case: Case, column: int) -> Note | None:
        """Why a case has no value here. None if it has one, or was never tried."""
        if column in self.notes and not self.has_value(column):
            return self.notes[column]
        if self.failed[column] and self.seems_unbuilt:
            return Note(status=Status.UNBUILT, reason=NOTHING_RAN, version=case.version)
        if self.failed[column]:
            return Note(status=Status.FAILED, reason="asv recorded no reason", version=case.version)
        return None


@dataclass(frozen=True)
class ResultTable:
    suite: Suite
    runs: Sequence[Run]
    # The oldest first.
    revisions: Sequence[Revision]
    standards: Mapping[Testbed, Standard]
    # The names of the benchmarks that are no longer declared.
    ended: Collection[str]
    # By column. They come after the suite's cases, and may have the same names.
    former: Mapping[int, FormerSeries]

    @cached_property
    def cases(self) -> Sequence[Case]:
        """One for each column."""
        return [*self.suite.cases, *(one.case for one in self.former.values())]

    @property
    def commits(self) -> list[str]:
        return [revision.id for revision in self.revisions]

    def has_ended(self, column: int) -> bool:
        return column in self.former or self.cases[column].benchmark.name in self.ended

    def derived_at(self, machine: str, environment: str, commit: str) -> list[tuple[Case, float]]:
        """The suite's values that asv's file does not hold."""
        if (run := self.run_at(Testbed(machine, environment), commit)) is None:
            return []
        differs = ~np.isnan(run.values[0]) & (run.values[0] != run.stored[0])
        columns = np.flatnonzero(differs[: len(self.suite.cases)])
        return list(zip(map(self.cases.__getitem__, columns.tolist()), run.values[0, columns].tolist(), strict=True))

    def run_at(self, testbed: Testbed, commit: str) -> Run | None:
        return self._by_place.get((testbed, commit))

    @cached_property
    def _by_place(self) -> dict[tuple[Testbed, str], Run]:
        return {(run.testbed, run.commit): run for run in self.runs}

    def testbeds(self) -> Iterator[tuple[Testbed, list[Run | None]]]:
        """Each testbed, with its run at each commit."""
        for testbed in sorted({run.testbed for run in self.runs}):
            yield testbed, [self.run_at(testbed, commit) for commit in self.commits]


def read_table(project: Project, history: History, only_commits: Collection[str] | None = None) -> ResultTable:
    """It changes no file, and says what it leaves out. A value does not depend on `only_commits`."""
    require_no_conflict(project.results_dir)
    suite = stored_suite(project)
    reader, files = RunReader(project, suite), []
    for path in (path for folder in machine_folders(project.results_dir) for path in result_files(folder)):
        try:
            stored = read_numbers(path)
            require_asv_version(path, stored, Results.api_version)
            files.append(reader.read(path, stored))
        except (Damaged, ValueError, LookupError, TypeError, AttributeError):
            say(_why_left_out(path))
    by_commit = {file.commit: file for file in files}
    commits = oldest_first(history, by_commit, {commit: file.date for commit, file in by_commit.items()})
    if unknown := by_commit.keys() - commits:
        say(f"Leaving out {counted(len(unknown), 'release')} that the index does not list. Check `opwatch.index_url`.")
    former = dict(enumerate(reader.columns.former, len(suite.cases)))
    cases = [*suite.cases, *(one.case for one in former.values())]
    by_place = {(file.testbed, file.commit): file for file in files}
    runs: list[Run] = []
    for testbed in dict.fromkeys(file.testbed for file in files):
        runs += _with_levels([by_place[testbed, one] for one in commits if (testbed, one) in by_place], cases)
    if only_commits is not None:
        commits = [commit for commit in commits if commit in only_commits]
        runs = [run for run in runs if run.commit in only_commits]
    revisions = [
        one.model_copy(update={"date": by_commit[one.id].date, "subject": by_commit[one.id].subject})
        if one.is_gone and not one.date
        else one
        for one in history.describe(commits)
    ]
    ended = {one.name for one in suite.benchmarks if has_ended(one)}
    return ResultTable(suite, runs, revisions, reader.standards, ended, former)


def _with_levels(files: Sequence[StoredRun], cases: Sequence[Case]) -> Iterator[Run]:
    """The files are those of one testbed, the oldest first."""
    if not files:
        return
    for file in files:
        file.stored, file.failed = widened(file.stored, len(cases), np.nan), widened(file.failed, len(cases), False)
    stored = np.array([file.stored[0] for file in files])
    higher_is_better = np.array([case.benchmark.higher_is_better for case in cases], bool)
    levels = derive_levels(stored, _links(files), higher_is_better)
    # The times of comparisons are never drawn on one line with values that were measured alone.
    levels_shown = np.where((levels.loose_group >= 0) & ~np.isnan(stored).all(axis=0), np.nan, levels.values)
    for row, file in enumerate(files):
        yield _run(file, Levels(*(one[row] for one in levels)), levels_shown[row])


def _links(files: Sequence[StoredRun]) -> np.ndarray:
    positions, found = {file.commit: position for position, file in enumerate(files)}, [np.empty(0, LINK)]
    wrong = [list(filter(file.is_wrong, file.notes)) for file in files]
    for head, file in enumerate(files):
        for base, links in ((positions[commit], links) for commit, links in file.links if commit in positions):
            links["base"], links["head"] = base, head
            # The speed of a wrong answer means nothing, unless the case has passed a newer check since.
            unfit = [
                column
                for end in (base, head)
                for column in wrong[end]
                if column not in files[end].stale or column in file.stale_links
            ]
            found.append(links[~np.isin(links["column"], unfit)] if unfit else links)
    return np.concatenate(found)


def _run(file: StoredRun, levels: Levels, shown: np.ndarray) -> Run:
    own, is_carried = file.stored[0], levels.is_carried
    with np.errstate(all="ignore"):
        values = np.vstack([shown, file.stored[1:] * np.where(shown == own, 1, shown / own)])
    measured = own.copy()
    measured[list(file.derived)] = np.nan
    for column, source in file.derived.items():
        is_carried[column] |= source == Source.CARRIED and shown[column] == own[column]
    # A comparison that gave a ratio outweighs a timeout or a crash.
    only_compared = np.isnan(own) & ~np.isnan(shown)
    stale = {column: why for column, why in file.stale.items() if not only_compared[column]}
    stale |= {column: Staleness.CHECK for column in file.stale_links if only_compared[column]}
    loose = {
        column: Loose(int(levels.loose_group[column]), float(levels.values[column]))
        for column in np.flatnonzero(levels.loose_group >= 0).tolist()
    }
    known: dict[str, Any] = vars(file) | {"stale": stale, "failed": file.failed & ~only_compared}
    return Run(**known, values=values, measured=measured, is_carried=is_carried, loose=loose)


def _why_left_out(path: Path) -> str:
    try:
        read_numbers(path)
        load_results(path)
    except Damaged as damage:
        return damage.left_out()
    return f"Leaving out {path}, whose values are not numbers."
