"""Reads one result file and its notes into arrays, as they are stored."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..asv_compat.old_results import as_floats, ran_nothing
from ..contract.messages import Status
from ..model.case import case_names
from ..model.measurement import RunContext, Source
from ..model.suite import Suite
from ..project.project import Project
from .benchmark_list import check_versions
from .former_series import Columns
from .levels import LINK
from .migrations.stored_credentials import without_secrets
from .notes import SUFFIX, Note, Notes, Pairing
from .notes_reader import NotesReader
from .provenance import NO_STANDARD, Provenance, Staleness, Standard
from .store import STANDARD, history_file

_KEYS = ("result", "stats_q_25", "stats_q_75")
# A value and its two quartiles, as a file has them.
_Numbers = tuple[Any, Any, Any]


class Testbed(NamedTuple):
    """Where results were measured. A series is one case in one testbed."""

    machine: str
    environment: str


@dataclass
class StoredRun:
    """One result file. Its arrays have a column for each series that was known when it was read."""

    testbed: Testbed
    commit: str
    # The revision's date and subject, as they were when it was measured.
    date: int
    subject: str
    # What asv tells its graphs apart by.
    graph_params: Mapping[str, str]
    # The hardware, packages and platform, for showing what differs between two runs.
    details: Mapping[str, Any]
    # Whether asv's own runner stored it, and ran nothing.
    seems_unbuilt: bool
    # That of the latest run. `contexts` has the columns that were measured in another.
    context: RunContext
    # Three rows: the value, its lower quartile and its upper quartile. NaN where there is none.
    stored: np.ndarray = field(repr=False)
    failed: np.ndarray = field(repr=False)
    # The rest are by column.
    stale: dict[int, Staleness]
    notes: dict[int, Note] = field(default_factory=dict)
    contexts: dict[int, RunContext] = field(default_factory=dict)
    bytes_moved: dict[int, int] = field(default_factory=dict)
    # The stored values that an earlier release may have derived.
    derived: dict[int, Source] = field(default_factory=dict)
    # The cases that have a value here in a former series: whether that is of another build, or of another version.
    has_other_build: dict[int, bool] = field(default_factory=dict)
    # By the base's commit. Their positions are not filled in.
    links: list[tuple[str, np.ndarray]] = field(default_factory=list, repr=False)
    # The columns that have a ratio, and passed an earlier check than today's.
    stale_links: set[int] = field(default_factory=set)

    def is_wrong(self, column: int) -> bool:
        return column in self.notes and self.notes[column].status == Status.WRONG and self.failed[column]

    def has_answer(self, column: int) -> bool:
        return not np.isnan(self.stored[0, column]) or (self.is_wrong(column) and column not in self.stale)


class RunReader:
    """Reads asv's JSON directly, because asv's loader makes a dictionary for every number."""

    def __init__(self, project: Project, suite: Suite) -> None:
        self.standards: dict[Testbed, Standard] = {}
        self.columns = Columns(suite, project.results_dir)
        self._project = project
        self._notes_readers: dict[Testbed, NotesReader] = {}
        self._checks = check_versions(suite)
        self._cases = suite.cases
        self._versions = {benchmark.name: benchmark.version for benchmark in suite.benchmarks}
        # By benchmark name: the parameters that it was last seen with, and the placement for those.
        self._placements: dict[str, tuple[Any, _Placement]] = {}

    def read(self, path: Path, stored: Mapping[str, Any]) -> StoredRun:
        values, failed, others = self._numbers(stored)
        testbed = Testbed(stored["params"]["machine"], stored["env_name"])
        reader = self._notes_reader(testbed)
        notes, stale = reader.read(path.with_suffix(SUFFIX), failed | ~np.isnan(values[0]))
        params = {**stored["params"], **{f"env-{name}": value for name, value in stored.get("env_vars", {}).items()}}
        context = notes.context.model_dump(exclude={"packages", "gpu_conditions"}, exclude_unset=True)
        details = {**params, **stored["requirements"], **context}
        seems_unbuilt = not self._project.framework and ran_nothing(stored)
        commit, date = stored["commit_hash"], int(stored["date"] or 0)
        run = StoredRun(
            testbed, commit, date, notes.subject, params, details, seems_unbuilt, notes.context, values, failed, stale
        )
        for column in [column for column, why in stale.items() if why == Staleness.BUILD and not failed[column]]:
            others.append((self._cases[column].name, self._cases[column].version, tuple(values[:, column].tolist())))
            values[:, column] = np.nan
            del stale[column]
        self._add_notes(run, notes)
        self._add_other_values(run, notes, others, reader)
        run.links = [(pairing.base, self._links(run, pairing)) for pairing in notes.pairings]
        return run

    def _add_notes(self, run: StoredRun, notes: Notes) -> None:
        columns = self.columns.current
        for name, note in notes.cases.items():
            if name in columns and note.version == self._cases[columns[name]].version:
                run.notes[columns[name]] = without_secrets(note)
        run.derived = {columns[name]: source for name, source in notes.derived.items() if name in columns}
        run.bytes_moved = {columns[name]: size for name, size in notes.bytes_moved.items() if name in columns}
        run.contexts = {columns[name]: notes.contexts[at] for name, at in notes.measured_in.items() if name in columns}

    def _add_other_values(
        self, run: StoredRun, notes: Notes, in_file: list[tuple[str, str | None, _Numbers]], reader: NotesReader
    ) -> None:
        """Those of former series, and those that were kept for a series that has since gone on."""
        standard, found = self.standards[run.testbed], {}

        def add(
            name: str, version: str | None, provenance: Provenance | None, numbers: _Numbers, source: Source, at: Any
        ) -> None:
            staleness = standard.staleness(name, provenance)
            is_other_build = staleness == Staleness.BUILD
            column = self.columns.of(name, version, standard.build_of(provenance) if is_other_build else None)
            is_current = column is not None and column < len(self._cases)
            if column is None or column in found or (is_current and run.has_answer(column)):
                return
            found[column] = numbers
            run.contexts[column] = notes.context if at is None else notes.contexts[at]
            run.derived.pop(column, None)
            run.derived |= {column: source} if source != Source.MEASURED else {}
            run.stale.pop(column, None)
            if is_current:
                run.failed[column] = False
                run.stale |= {column: staleness} if staleness else {}
            elif name in self.columns.current:
                run.has_other_build[self.columns.current[name]] = is_other_build

        for name, version, numbers in in_file:
            source = notes.derived.get(name, Source.MEASURED)
            add(name, version, reader.provenance(name), numbers, source, notes.measured_in.get(name))
        for one in (one for one in notes.kept if not one.is_replaced and _is_number(one.value)):
            stats = one.stats or {}
            add(
                one.name,
                one.version,
                one.basis,
                (one.value, stats.get("q_25"), stats.get("q_75")),
                one.source,
                one.context,
            )
        if found:
            run.stored = widened(run.stored, max(*found, len(self._cases) - 1) + 1, np.nan)
            run.stored[:, list(found)] = _as_array(*map(list, zip(*found.values(), strict=True)))

    def _links(self, run: StoredRun, pairing: Pairing) -> np.ndarray:
        standard, links = self.standards[run.testbed], []
        other_build = pairing.build if standard.build not in (None, pairing.build) else None
        for one in pairing.ratios:
            column = self.columns.of(one.name, one.version, other_build)
            if column is not None and one.estimate:
                # A brief timing is too rough to move a series.
                estimate = (1, 1, 1) if one.is_carried else one.estimate
                links.append((0, 0, column, *estimate, one.base_value, one.is_decided, one.is_carried))
                if column < len(self._cases) and standard.staleness_of(one.name, one.check, None):
                    run.stale_links.add(column)
        return np.array(links, LINK)

    def _notes_reader(self, testbed: Testbed) -> NotesReader:
        if testbed not in self.standards:
            # In a project with its own benchmarks, asv's own commands store results too, and record no provenance.
            path = history_file(self._project.results_dir, *testbed, STANDARD)
            self.standards[testbed] = Standard.read(path, self._checks) if self._project.framework else NO_STANDARD
            self._notes_readers[testbed] = NotesReader(self.standards[testbed], [case.name for case in self._cases])
        return self._notes_readers[testbed]

    def _numbers(self, stored: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray, list[tuple[str, Any, _Numbers]]]:
        """The suite's values and failures, and the name, version and numbers of each other value."""
        # Whole lists are gathered and converted at once, because a large history has millions of numbers.
        columns: list[int] = []
        gathered: dict[str, list[Any]] = defaultdict(list)
        others = []
        for name, row in stored["results"].items():
            if name not in self._versions and name not in self.columns.former_benchmarks:
                continue
            cells = dict(zip(stored["result_columns"], row, strict=False))
            version, params = cells.get("version"), cells.get("params") or []
            # As in asv, a result without a version belongs to any.
            if name in self._versions and version in (None, self._versions[name]):
                indices, own_columns, unknown = self._placement(name, params)
            else:
                indices, own_columns, unknown = [], [], dict(enumerate(case_names(name, params)))
            columns += own_columns
            for key in _KEYS:
                own = cells.get(key)
                if own and len(own) == len(indices) == indices[-1] + 1:
                    gathered[key] += own
                else:
                    gathered[key] += [own[index] for index in indices] if own else [None] * len(indices)
            for index, case_name in unknown.items() if cells.get("result") else ():
                if _is_number(cells["result"][index]):
                    value, low, high = (cells[key][index] if cells.get(key) else None for key in _KEYS)
                    others.append((case_name, version, (value, low, high)))
        results, numbers = gathered["result"], _as_array(*(gathered[key] for key in _KEYS))
        values, failed = np.full((3, len(self._cases)), np.nan), np.zeros(len(self._cases), bool)
        values[:, np.array(columns, int)] = numbers
        failed[[columns[at] for at in np.flatnonzero(np.isnan(numbers[0])).tolist() if results[at] is None]] = True
        return values, failed, others

    def _placement(self, name: str, params: Any) -> "_Placement":
        if name not in self._placements or self._placements[name][0] != params:
            names, columns = dict(enumerate(case_names(name, params))), self.columns.current
            known = {index: columns[one] for index, one in names.items() if one in columns}
            unknown = {index: one for index, one in names.items() if index not in known}
            self._placements[name] = params, _Placement(list(known), list(known.values()), unknown)
        return self._placements[name][1]


class _Placement(NamedTuple):
    # For the stored cases that the suite has: their indices in the file, and their columns in the table.
    indices: list[int]
    columns: list[int]
    # The names of the others, by index.
    unknown: dict[int, str]


def widened(array: np.ndarray, width: int, filler: Any) -> np.ndarray:
    if (more := width - array.shape[-1]) == 0:
        return array
    return np.concatenate([array, np.full((*array.shape[:-1], more), filler)], axis=-1)


def _is_number(value: Any) -> bool:
    return value == value and bool(np.isfinite(as_floats([value])[0]))


def _as_array(results: list[Any], lows: list[Any], highs: list[Any]) -> np.ndarray:
    numbers = np.array([as_floats(results), *(np.fromiter(row, float, len(results)) for row in (lows, highs))])
    numbers[1:, np.isnan(numbers[0]) | np.isnan(numbers[1])] = np.nan
    numbers[np.isinf(numbers)] = np.nan
    return numbers
