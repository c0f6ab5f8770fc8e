"""All stored results of one history, as a table of series by revision."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from asv.benchmarks import Benchmarks
from asv.results import iter_results_paths

from .cases import Case, case_names, cases_of
from .console import say
from .files import Damaged, read_json, read_versioned
from .formats import Notes
from .project import Project
from .recovery import BENCHMARKS_FILE, load_results, set_aside_benchmarks
from .store import NOTES_FORMAT, NOTES_SUFFIX
from .suite import declared

# The machine, and asv's name of the environment.
Setup = tuple[str, str]


@dataclass
class Run:
    """One result file, without its numbers."""

    setup: Setup
    commit: str
    # What asv tells its graphs apart by.
    params: dict[str, str]
    environment: dict[str, Any]
    notes: dict[str, dict[str, str]]
    # For each case of the table: its value, its quartiles, and whether asv has it as failed.
    values: np.ndarray = field(repr=False)
    failed: np.ndarray = field(repr=False)

    def note(self, case: Case, column: int) -> dict[str, str] | None:
        """Why a case has no value here, unless it was never tried."""
        note = self.notes.get(case.name)
        if note and note["version"] == case.benchmark["version"] and math.isnan(self.values[0, column]):
            return note
        return {"status": "failed", "reason": "asv recorded no reason"} if self.failed[column] else None


@dataclass
class Table:
    cases: list[Case]
    runs: list[Run]
    # Oldest first.
    commits: list[str]

    def setups(self) -> Iterator[tuple[Setup, list[Run | None]]]:
        """Each with its run at every commit."""
        runs = {(run.setup, run.commit): run for run in self.runs}
        for setup in sorted({run.setup for run in self.runs}):
            yield setup, [runs.get((setup, commit)) for commit in self.commits]


def require_benchmarks(project: Project) -> None:
    """Results mean nothing without their list of benchmarks, so a lost one is made again from the declarations."""
    set_aside_benchmarks(project.results_dir)
    if project.framework and not (project.results_dir / BENCHMARKS_FILE).exists():
        declared(project.conf.benchmark_dir, project.framework).complain().save(project.conf)


def read_table(conf: Any, history: Any, only: Collection[str] | None = None) -> Table:
    """Reads asv's files directly: its own loader makes a dictionary for every number."""
    benchmarks = Benchmarks.load(conf)
    cases = list(cases_of(benchmarks.values()))
    columns = {case.name: column for column, case in enumerate(cases)}
    placements: dict[str, tuple[Any, list[tuple[int, int]]]] = {}

    def placement(name: str, params: Any) -> list[tuple[int, int]]:
        if name not in placements or placements[name][0] != params:
            names = enumerate(case_names(name, params))
            placements[name] = params, [(index, columns[one]) for index, one in names if one in columns]
        return placements[name][1]

    runs = []
    for folder, filename, _ in iter_results_paths(conf.results_dir):
        path = Path(folder, filename)
        try:
            stored = read_json(path)
            if only is None or stored["commit_hash"] in only:
                runs.append(_read_run(path, stored, benchmarks, placement, len(cases)))
        except (Damaged, ValueError, LookupError, TypeError, AttributeError):
            say(_why_left_out(path))
    positions = history.get_revisions({run.commit for run in runs})
    runs = [run for run in runs if run.commit in positions]
    return Table(cases, runs, sorted({run.commit for run in runs}, key=positions.__getitem__))


def _why_left_out(path: Path) -> str:
    try:
        load_results(path)
    except Damaged as damage:
        return damage.set_aside()
    return f"Leaving out {path}, whose values are not numbers."


def _read_run(path: Path, stored: Mapping[str, Any], benchmarks: Mapping[str, Any], placement: Any, width: int) -> Run:
    values = np.full((3, width), np.nan)
    failed = np.zeros(width, bool)
    for name, row in stored["results"].items():
        cells = dict(zip(stored["result_columns"], row, strict=False))
        if name not in benchmarks or cells.get("version") != benchmarks[name]["version"]:
            continue
        results, lows, highs = (cells.get(key) for key in ("result", "stats_q_25", "stats_q_75"))
        for index, column in placement(name, cells.get("params") or []):
            value = results[index] if results else None
            if isinstance(value, int | float):
                values[0, column] = value
                if lows and highs and lows[index] is not None:
                    values[1, column], values[2, column] = lows[index], highs[index]
            failed[column] = value is None
    values[np.isinf(values)] = np.nan
    notes = read_versioned(path.with_suffix(NOTES_SUFFIX), NOTES_FORMAT, Notes)
    params = {**stored["params"], **{f"env-{name}": value for name, value in stored.get("env_vars", {}).items()}}
    context = {key: value for key, value in notes.get("context", {}).items() if key != "packages"}
    environment = {**params, **stored["requirements"], **context}
    setup = stored["params"]["machine"], stored["env_name"]
    return Run(setup, stored["commit_hash"], params, environment, notes.get("cases", {}), values, failed)
