"""Joins other results folders into a project's own.

A shard's cases replace what is stored for them. Anything else is copied only where the project has nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..asv_compat.results import load_results
from ..builds.histories.releases import DATES_FILE, DATES_FORMAT, ReleaseDates
from ..model.shards import require_whole_run
from ..project.project import Project
from ..system.errors import OpwatchError
from ..system.exits import ExitCode
from .benchmark_list import read_entries, write_entries
from .former_series import FORMER_FILE, FORMER_FORMAT, former_entries, remember_entries
from .journal import JOURNAL_FORMAT, Journal
from .machines import BENCHMARKS_FILE, MACHINE_FILE, load_machine, machine_folders, result_files, save_machine
from .migrations.format_1 import convert_notes, read_notes
from .notes import SUFFIX
from .provenance import STANDARD_FORMAT
from .receipts import read_receipts
from .recovery import recover, require_no_conflict
from .revision import RevisionResults
from .steps import STEPS_FORMAT, StepLog
from .store import JOURNAL, STANDARD, STEPS

# The user may name a history's folder, a results folder, or a whole project.
_PATHS_TO_HISTORY = ("", "*/", "results/*/")


@dataclass(frozen=True)
class Merged:
    files: int
    exit_code: ExitCode


def merge_results(project: Project, folders: Sequence[Path]) -> Merged:
    """Everything is checked before anything is written."""
    sources = [_Source(history, project) for folder in folders for history in _histories_in(folder)]
    for target in {source.target for source in sources}:
        if receipts := [one for source in sources if source.target == target for one in source.receipts]:
            require_whole_run(receipts)
    exit_codes = []
    for path, receipt in (one for source in sources for one in source.receipts):
        if receipt.exit_code is None:
            raise OpwatchError(f"Shard {receipt.index} in {path.parent} did not finish. Run it again to resume.")
        exit_codes.append(receipt.exit_code)
    for source in sources:
        source.require_undamaged()
        require_no_conflict(source.target)
        recover(source.target)
    _require_same_hardware(sources)
    return Merged(sum(source.copy() for source in sources), ExitCode.worst(exit_codes))


class _Source:
    """The results of one history, from one run."""

    def __init__(self, folder: Path, project: Project) -> None:
        self.folder = folder
        self.receipts = read_receipts(folder)
        self.machines = machine_folders(folder)
        self.target = project.results_dir_of(self.receipts[0][1].history if self.receipts else folder.resolve().name)
        self._own_cases = {name for _, receipt in self.receipts for name in receipt.cases}

    def require_undamaged(self) -> None:
        read_entries(self.folder)
        DATES_FORMAT.read(self.folder / DATES_FILE)
        FORMER_FORMAT.read(self.folder / FORMER_FILE)
        for machine in self.machines:
            for path in result_files(machine):
                load_results(path)
                read_notes(path.with_suffix(SUFFIX))
            for path in _history_files(machine, STEPS):
                STEPS_FORMAT.read(path)
            for path in _history_files(machine, JOURNAL):
                JOURNAL_FORMAT.read(path)
            for path in _history_files(machine, STANDARD):
                STANDARD_FORMAT.read(path)

    def copy(self) -> int:
        """Returns the number of result files."""
        theirs = read_entries(self.folder)
        ours = read_entries(self.target) if (self.target / BENCHMARKS_FILE).exists() else {}
        entries = ours | theirs if self.receipts else theirs | ours
        displaced = (
            one for name, one in [*ours.items(), *theirs.items()] if _series_of(one) != _series_of(entries[name])
        )
        remember_entries(self.target, [*former_entries(self.folder), *displaced])
        write_entries(self.target, entries)
        convert_notes(self.target)
        if releases := DATES_FORMAT.read(self.folder / DATES_FILE):
            known = DATES_FORMAT.read_or_set_aside(self.target / DATES_FILE)
            dates = releases.dates | (known.dates if known else {})
            DATES_FORMAT.write(self.target / DATES_FILE, ReleaseDates(dates=dates))
        return sum(self._copy_machine(machine) for machine in self.machines)

    def _copy_machine(self, machine: Path) -> int:
        save_machine(load_machine(machine), self.target)
        paths = list(result_files(machine))
        for path in paths:
            theirs = RevisionResults(load_results(path), self.folder)
            ours = theirs.counterpart_in(self.target)
            ours.copy_from(theirs, self._own_cases)
            ours.save()
        for path in _history_files(machine, STEPS):
            StepLog(self.target / machine.name / path.name).copy_from(StepLog(path), self._own_cases)
        for path in _history_files(machine, JOURNAL):
            Journal(self.target / machine.name / path.name).copy_from(Journal(path), self._own_cases)
        for path in _history_files(machine, STANDARD):
            self._copy_standard(path, self.target / machine.name / path.name)
        return len(paths)

    def _copy_standard(self, source: Path, target: Path) -> None:
        """A shard is the latest run, so its way of building counts."""
        theirs, ours = STANDARD_FORMAT.read(source), STANDARD_FORMAT.read_or_set_aside(target)
        if theirs and (self.receipts or ours is None):
            STANDARD_FORMAT.write(target, (ours or theirs).model_copy(update={"build": theirs.build}))


def _series_of(entry: dict[str, Any]) -> tuple[Any, ...]:
    return entry.get("version"), entry["params"]


def _history_files(machine: Path, kind: str) -> list[Path]:
    return sorted(machine.glob(f"{kind}-*{SUFFIX}"))


def _histories_in(folder: Path) -> list[Path]:
    for prefix in _PATHS_TO_HISTORY:
        if found := sorted(path.parent for path in folder.glob(f"{prefix}{BENCHMARKS_FILE}")):
            return found
    raise OpwatchError(f"{folder} is not a results folder: it has no {BENCHMARKS_FILE}.")


def _require_same_hardware(sources: Sequence[_Source]) -> None:
    first_seen: dict[Path, Path] = {}
    for source in sources:
        for theirs in source.machines:
            ours = source.target / theirs.name
            other = first_seen.setdefault(ours, ours if (ours / MACHINE_FILE).exists() else theirs)
            if load_machine(other) != load_machine(theirs):
                raise OpwatchError(
                    f"{other / MACHINE_FILE} and {theirs / MACHINE_FILE} give one name to different hardware. "
                    "Nothing was merged."
                )
