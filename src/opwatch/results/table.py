"""All stored results of one history, as a table of series by revision."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from asv.results import Results

from ..asv_compat.old_results import NOTHING_RAN, as_floats, ran_nothing
from ..asv_compat.result_arrays import read_numbers
from ..asv_compat.results import load_results, require_asv_version
from ..builds.histories.protocol import History
from ..builds.histories.ranges import oldest_first
from ..model.case import Case, case_names
from ..model.measurement import Status
from ..model.steps import Revision
from ..model.suite import Suite
from ..project.project import Project
from ..system.console import say
from ..system.files import Damaged
from ..system.text import counted
from .basis import NO_STANDARD, Staleness, Standard
from .benchmark_list import check_versions, has_ended
from .machines import machine_folders, result_files
from .notes import SUFFIX, Note
from .notes_reader import NotesReader
from .recovery import require_no_conflict, stored_suite
from .store import STANDARD, history_file


class Setup(NamedTuple):
    """Where results were measured. A series is one case in one setup."""

    machine: str
    environment: str


@dataclass(frozen=True)
class Run:
    """One result file. Its arrays have one column for each case of the table."""

    setup: Setup
    commit: str
    # The revision's date and subject, as they were when it was measured.
    date: int
    subject: str
    # What asv tells its graphs apart by.
    graph_params: Mapping[str, str]
    # The hardware, packages and platform, for showing what differs between two runs.
    details: Mapping[str, Any]
    notes: Mapping[str, Note]
    # Three rows: the value, its lower quartile and its upper quartile. NaN where there is none.
    values: np.ndarray = field(repr=False)
    failed: np.ndarray = field(repr=False)
    # By column.
    stale: Mapping[int, Staleness]
    # The names of the cases whose value is that of another revision.
    carried_over: frozenset[str] = frozenset()
    # The names of the benchmarks whose results here are of another version, and are left out.
    edited: frozenset[str] = frozenset()
    # Whether asv's own runner stored it, and ran nothing.
    seems_unbuilt: bool = False

    def has_value(self, column: int) -> bool:
        """Whether it has one that belongs in its series. That of another build does not."""
        return not math.isnan(self.values[0, column]) and self.stale.get(column) != Staleness.BUILD

    def note(self, case: Case, column: int) -> Note | None:
        """Why a case has no value here. None if it has one, or was never tried."""
        note = self.notes.get(case.name)
        if note and note.version == case.version and math.isnan(self.values[0, column]):
            return note
        if self.failed[column] and self.seems_unbuilt:
            return Note(status=Status.UNBUILT, reason=NOTHING_RAN, version=case.version)
        if self.failed[column]:
            return Note(status=Status.FAILED, reason="asv recorded no reason", version=case.version)
        return None


@dataclass(frozen=True)
class Table:
    suite: Suite
    runs: Sequence[Run]
    # The oldest first.
    revisions: Sequence[Revision]
    standards: Mapping[Setup, Standard]
    # The names of the benchmarks that are no longer declared.
    ended: Collection[str]

    @property
    def cases(self) -> Sequence[Case]:
        return self.suite.cases

    @property
    def commits(self) -> list[str]:
        return [revision.id for revision in self.revisions]

    def setups(self) -> Iterator[tuple[Setup, list[Run | None]]]:
        """Each setup, with its run at each commit."""
        runs = {(run.setup, run.commit): run for run in self.runs}
        for setup in sorted({run.setup for run in self.runs}):
            yield setup, [runs.get((setup, commit)) for commit in self.commits]


def read_table(project: Project, history: History, only_commits: Collection[str] | None = None) -> Table:
    """It changes no file, and says what it leaves out."""
    require_no_conflict(project.results_dir)
    suite = stored_suite(project)
    reader, runs = _RunReader(project, suite), []
    for path in (path for folder in machine_folders(project.results_dir) for path in result_files(folder)):
        try:
            stored = read_numbers(path)
            require_asv_version(path, stored, Results.api_version)
            if only_commits is None or stored["commit_hash"] in only_commits:
                runs.append(reader.read(path, stored))
        except (Damaged, ValueError, LookupError, TypeError, AttributeError):
            say(_why_left_out(path))
    if names := sorted(reader.edited):
        say(
            f"Leaving out the values of earlier versions of {counted(len(names), 'benchmark')}, such as {names[0]}. "
            "Undo the edit to see them, or `opwatch track` their revisions again."
        )
    by_commit = {run.commit: run for run in runs}
    commits = oldest_first(history, by_commit, {commit: run.date for commit, run in by_commit.items()})
    if unknown := by_commit.keys() - commits:
        say(f"Leaving out {counted(len(unknown), 'release')} that the index does not list. Check `opwatch.index_url`.")
    revisions = [
        one.model_copy(update={"date": by_commit[one.id].date, "subject": by_commit[one.id].subject})
        if one.is_gone and not one.date
        else one
        for one in history.describe(commits)
    ]
    ended = {one.name for one in suite.benchmarks if has_ended(one)}
    return Table(suite, [run for run in runs if run.commit not in unknown], revisions, reader.standards, ended)


def _why_left_out(path: Path) -> str:
    try:
        read_numbers(path)
        load_results(path)
    except Damaged as damage:
        return damage.left_out()
    return f"Leaving out {path}, whose values are not numbers."


class _RunReader:
    """Reads asv's JSON directly, because asv's loader makes a dictionary for every number."""

    def __init__(self, project: Project, suite: Suite) -> None:
        self.standards: dict[Setup, Standard] = {}
        # The benchmarks that have results of another version.
        self.edited: set[str] = set()
        self._project = project
        self._notes_readers: dict[Setup, NotesReader] = {}
        self._checks = check_versions(suite)
        self._cases = suite.cases
        self._versions = {benchmark.name: benchmark.version for benchmark in suite.benchmarks}
        self._columns = {case.name: column for column, case in enumerate(suite.cases)}
        # By benchmark name: the parameters that it was last seen with, and the placement for those.
        self._placements: dict[str, tuple[Any, tuple[list[int], list[int]]]] = {}

    def read(self, path: Path, stored: Mapping[str, Any]) -> Run:
        values, failed, edited = self._numbers(stored)
        self.edited |= edited
        setup = Setup(stored["params"]["machine"], stored["env_name"])
        notes, stale = self._notes_reader(setup).read(path.with_suffix(SUFFIX), failed | ~np.isnan(values[0]))
        params = {**stored["params"], **{f"env-{name}": value for name, value in stored.get("env_vars", {}).items()}}
        context = notes.context.model_dump(exclude={"packages", "gpu_conditions"}, exclude_unset=True)
        details = {**params, **stored["requirements"], **context}
        commit, date = stored["commit_hash"], int(stored["date"] or 0)
        return Run(
            setup,
            commit,
            date,
            notes.subject,
            params,
            details,
            notes.cases,
            values,
            failed,
            stale,
            frozenset(notes.carried_over),
            edited,
            seems_unbuilt=not self._project.framework and ran_nothing(stored),
        )

    def _notes_reader(self, setup: Setup) -> NotesReader:
        if setup not in self.standards:
            # In a project with its own benchmarks, asv's own commands store results too, and record no basis.
            path = history_file(self._project.results_dir, *setup, STANDARD)
            self.standards[setup] = Standard.read(path, self._checks) if self._project.framework else NO_STANDARD
            self._notes_readers[setup] = NotesReader(self.standards[setup], [case.name for case in self._cases])
        return self._notes_readers[setup]

    def _numbers(self, stored: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray, frozenset[str]]:
        edited = set()
        # Whole lists are gathered and converted at once, because a large history has millions of numbers.
        columns: list[int] = []
        gathered: dict[str, list[Any]] = {"result": [], "stats_q_25": [], "stats_q_75": []}
        for name, row in stored["results"].items():
            cells = dict(zip(stored["result_columns"], row, strict=False))
            if name not in self._versions:
                continue
            # As in asv, a result without a version belongs to any.
            if cells.get("version") not in (None, self._versions[name]):
                edited.add(name)
                continue
            indices, own_columns = self._placement(name, cells.get("params") or [])
            columns += own_columns
            for key, numbers in gathered.items():
                own = cells.get(key)
                if own and len(own) == len(indices) == indices[-1] + 1:
                    numbers += own
                else:
                    numbers += [own[index] for index in indices] if own else [None] * len(indices)
        return (*_as_arrays(len(self._columns), columns, *gathered.values()), frozenset(edited))

    def _placement(self, name: str, params: Any) -> tuple[list[int], list[int]]:
        """For the stored cases that the table has: their indices in the file, and their columns in the table."""
        if name not in self._placements or self._placements[name][0] != params:
            known = {index: one for index, one in enumerate(case_names(name, params)) if one in self._columns}
            self._placements[name] = params, (list(known), [self._columns[one] for one in known.values()])
        return self._placements[name][1]


def _as_arrays(
    width: int, columns: list[int], results: list[Any], lows: list[Any], highs: list[Any]
) -> tuple[np.ndarray, np.ndarray]:
    """A run's `values` and `failed`."""
    numbers = np.array([as_floats(results), *(np.fromiter(row, float, len(columns)) for row in (lows, highs))])
    is_missing = np.isnan(numbers[0])
    numbers[1:, is_missing | np.isnan(numbers[1])] = np.nan
    numbers[np.isinf(numbers)] = np.nan
    values, failed = np.full((3, width), np.nan), np.zeros(width, bool)
    values[:, np.array(columns, int)] = numbers
    failed[[columns[index] for index in np.flatnonzero(is_missing).tolist() if results[index] is None]] = True
    return values, failed
