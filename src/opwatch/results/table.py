"""All stored results of one history, as a table of series by revision."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from asv.results import iter_results_paths

from ..asv_compat.results import load_results
from ..builds.histories.protocol import History
from ..builds.histories.ranges import oldest_first
from ..model.case import Case, case_names
from ..model.measurement import Status
from ..model.suite import Suite
from ..system.console import say
from ..system.files import Damaged, read_json
from .benchmark_list import load_suite
from .notes import NO_NOTES, NOTES_FORMAT, SUFFIX, Note


class Setup(NamedTuple):
    """Where results were measured. A series is one case in one setup."""

    machine: str
    environment: str


@dataclass(frozen=True)
class Run:
    """One result file. Its arrays have one column for each case of the table."""

    setup: Setup
    commit: str
    # What asv tells its graphs apart by.
    graph_params: Mapping[str, str]
    # The hardware, packages and platform, for showing what differs between two runs.
    details: Mapping[str, Any]
    notes: Mapping[str, Note]
    # Three rows: the value, its lower quartile and its upper quartile. NaN where there is none.
    values: np.ndarray = field(repr=False)
    failed: np.ndarray = field(repr=False)

    def note(self, case: Case, column: int) -> Note | None:
        """Why a case has no value here. None if it has one, or was never tried."""
        note = self.notes.get(case.name)
        if note and note.version == case.version and math.isnan(self.values[0, column]):
            return note
        if self.failed[column]:
            return Note(status=Status.FAILED, reason="asv recorded no reason", version=case.version)
        return None


@dataclass(frozen=True)
class Table:
    cases: Sequence[Case]
    runs: Sequence[Run]
    # The oldest first.
    commits: Sequence[str]

    def setups(self) -> Iterator[tuple[Setup, list[Run | None]]]:
        """Each setup, with its run at each commit."""
        runs = {(run.setup, run.commit): run for run in self.runs}
        for setup in sorted({run.setup for run in self.runs}):
            yield setup, [runs.get((setup, commit)) for commit in self.commits]


def read_table(results_dir: Path, history: History, only_commits: Collection[str] | None = None) -> Table:
    suite = load_suite(results_dir)
    reader, runs = _RunReader(suite), []
    for folder, filename, _ in iter_results_paths(str(results_dir)):
        path = Path(folder, filename)
        try:
            stored = read_json(path)
            if only_commits is None or stored["commit_hash"] in only_commits:
                runs.append(reader.read(path, stored))
        except (Damaged, ValueError, LookupError, TypeError, AttributeError):
            say(_why_left_out(path))
    commits = oldest_first(history, (run.commit for run in runs))
    known = set(commits)
    return Table(suite.cases, [run for run in runs if run.commit in known], commits)


def _why_left_out(path: Path) -> str:
    try:
        load_results(path)
    except Damaged as damage:
        return damage.set_aside()
    return f"Leaving out {path}, whose values are not numbers."


class _RunReader:
    """Reads asv's JSON directly, because asv's loader makes a dictionary for every number."""

    def __init__(self, suite: Suite) -> None:
        self._versions = {benchmark.name: benchmark.version for benchmark in suite.benchmarks}
        self._columns = {case.name: column for column, case in enumerate(suite.cases)}
        # By benchmark name: the parameters that it was last seen with, and the placement for those.
        self._placements: dict[str, tuple[Any, list[tuple[int, int]]]] = {}

    def read(self, path: Path, stored: Mapping[str, Any]) -> Run:
        values, failed = self._numbers(stored)
        notes = NOTES_FORMAT.read_or_set_aside(path.with_suffix(SUFFIX)) or NO_NOTES
        params = {**stored["params"], **{f"env-{name}": value for name, value in stored.get("env_vars", {}).items()}}
        context = notes.context.model_dump(exclude={"packages"}, exclude_unset=True)
        setup = Setup(stored["params"]["machine"], stored["env_name"])
        details = {**params, **stored["requirements"], **context}
        return Run(setup, stored["commit_hash"], params, details, notes.cases, values, failed)

    def _numbers(self, stored: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        values = np.full((3, len(self._columns)), np.nan)
        failed = np.zeros(len(self._columns), bool)
        for name, row in stored["results"].items():
            cells = dict(zip(stored["result_columns"], row, strict=False))
            if name not in self._versions or cells.get("version") != self._versions[name]:
                continue
            results, lows, highs = (cells.get(key) for key in ("result", "stats_q_25", "stats_q_75"))
            for index, column in self._placement(name, cells.get("params") or []):
                value = results[index] if results else None
                if isinstance(value, int | float):
                    values[0, column] = value
                    if lows and highs and lows[index] is not None:
                        values[1, column], values[2, column] = lows[index], highs[index]
                failed[column] = value is None
        values[np.isinf(values)] = np.nan
        return values, failed

    def _placement(self, name: str, params: Any) -> list[tuple[int, int]]:
        """For each stored case that the table has: its index in the file, and its column in the table."""
        if name not in self._placements or self._placements[name][0] != params:
            names = enumerate(case_names(name, params))
            self._placements[name] = params, [(i, self._columns[one]) for i, one in names if one in self._columns]
        return self._placements[name][1]
