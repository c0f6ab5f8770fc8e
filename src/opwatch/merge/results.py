"""Joins results folders into a project's own.

A shard's cases replace what is stored for them. Anything else is taken only where the project has nothing.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asv import util
from asv.benchmarks import Benchmarks
from asv.machine import Machine

from ..builds import releases
from ..errors import OpwatchError
from ..files import load_versioned, read_versioned, write_versioned
from ..formats import Journal, Notes, ReleaseDates, ShardReceipt, Steps
from ..project import Project
from ..recovery import BENCHMARKS_FILE, MACHINE_FILE, load_benchmarks, load_machine, load_results, recover, result_files
from ..search import steps
from ..search.prober import JOURNAL_FORMAT
from ..shards import RECEIPT_FORMAT, RECEIPTS, require_whole_run
from ..store import NOTES_FORMAT, NOTES_SUFFIX, Sheet

# A history's folder may be given itself, or as part of a results folder or a project.
_DEPTHS = ("", "*/", "results/*/")


@dataclass(frozen=True)
class Merged:
    files: int
    exit_code: int


class _Source:
    """The results of one history, from one run."""

    def __init__(self, folder: Path, project: Project) -> None:
        self.folder = folder
        self.receipts = [(path, load_versioned(path, RECEIPT_FORMAT, ShardReceipt)) for path in folder.glob(RECEIPTS)]
        self.owned = {name for _, receipt in self.receipts for name in receipt["cases"]}
        self.machines = sorted(path.parent for path in folder.glob(f"*/{MACHINE_FILE}"))
        history = self.receipts[0][1]["history"] if self.receipts else folder.resolve().name
        self.target = project.results_root / history if project.framework else project.results_dir

    def require_sound(self) -> None:
        load_benchmarks(self.folder / BENCHMARKS_FILE)
        load_versioned(self.folder / releases.RECORD, releases.FORMAT, ReleaseDates)
        for machine in self.machines:
            for path in result_files(machine):
                load_results(path)
            for path in machine.glob(f"*{NOTES_SUFFIX}"):
                load_versioned(path, *_format_of(path))

    def join(self) -> int:
        self._join_benchmarks()
        if dates := load_versioned(self.folder / releases.RECORD, releases.FORMAT, ReleaseDates):
            known = read_versioned(self.target / releases.RECORD, releases.FORMAT, ReleaseDates).get("dates", {})
            write_versioned(self.target / releases.RECORD, releases.FORMAT, {"dates": dates["dates"] | known})
        return sum(self._join_machine(machine) for machine in self.machines)

    def _join_benchmarks(self) -> None:
        path = self.target / BENCHMARKS_FILE
        theirs, ours = load_benchmarks(self.folder / BENCHMARKS_FILE), load_benchmarks(path) if path.exists() else {}
        util.write_json(str(path), ours | theirs if self.receipts else theirs | ours, Benchmarks.api_version)

    def _join_machine(self, machine: Path) -> int:
        target = self.target / machine.name
        util.write_json(str(target / MACHINE_FILE), load_machine(machine / MACHINE_FILE), Machine.api_version)
        paths = list(result_files(machine))
        for path in paths:
            theirs = Sheet(load_results(path), self.folder)
            ours = Sheet.like(theirs, self.target)
            ours.take(theirs, self.owned)
            ours.save()
        for path in machine.glob(f"steps-*{NOTES_SUFFIX}"):
            _join_steps(path, target / path.name, self.owned)
        for path in machine.glob(f"hunt-*{NOTES_SUFFIX}"):
            _join_journal(path, target / path.name, self.owned)
        return len(paths)


def merge_results(project: Project, folders: Sequence[Path]) -> Merged:
    """Everything is checked before anything is written."""
    sources = [_Source(history, project) for folder in folders for history in _histories_in(folder)]
    receipts = [receipt for source in sources for receipt in source.receipts]
    for target in {source.target for source in sources}:
        if own := [receipt for source in sources if source.target == target for receipt in source.receipts]:
            require_whole_run(own)
    for path, receipt in receipts:
        if receipt["exit_code"] is None:
            raise OpwatchError(f"Shard {receipt['index']} in {path.parent} did not finish. Run it again to resume.")
    for source in sources:
        source.require_sound()
        recover(source.target)
    _require_same_hardware(sources)
    files = sum(source.join() for source in sources)
    return Merged(files, max((receipt["exit_code"] for _, receipt in receipts), default=0))


def _histories_in(folder: Path) -> list[Path]:
    for depth in _DEPTHS:
        if found := sorted(path.parent for path in folder.glob(f"{depth}{BENCHMARKS_FILE}")):
            return found
    raise OpwatchError(f"{folder} is not a results folder: it has no {BENCHMARKS_FILE}.")


def _require_same_hardware(sources: Sequence[_Source]) -> None:
    first: dict[Path, Path] = {}
    for source in sources:
        for machine in source.machines:
            ours, theirs = source.target / machine.name / MACHINE_FILE, machine / MACHINE_FILE
            other = first.setdefault(ours, ours if ours.exists() else theirs)
            if load_machine(other) != load_machine(theirs):
                raise OpwatchError(f"{other} and {theirs} give one name to different hardware. Nothing was merged.")


def _format_of(path: Path) -> tuple[int, Any]:
    formats = {"steps": (steps.FORMAT, Steps), "hunt": (JOURNAL_FORMAT, Journal)}
    return formats.get(path.name.partition("-")[0], (NOTES_FORMAT, Notes))


def _join_steps(source: Path, target: Path, owned: Collection[str]) -> None:
    log = steps.StepLog(target)
    known = {(step["after"], step["commit"], case["name"]) for step in log.steps for case in step["cases"]}

    def is_wanted(step: steps.Step, name: str) -> bool:
        return name in owned or (step["after"], step["commit"], name) not in known

    theirs = steps.StepLog(source).steps
    log.add({**step, "cases": [case for case in step["cases"] if is_wanted(step, case["name"])]} for step in theirs)


def _join_journal(source: Path, target: Path, owned: Collection[str]) -> None:
    journal = read_versioned(target, JOURNAL_FORMAT, Journal).get("comparisons", {})
    for key, outcomes in load_versioned(source, JOURNAL_FORMAT, Journal)["comparisons"].items():
        ours = journal.setdefault(key, {})
        ours |= {name: outcome for name, outcome in outcomes.items() if name in owned or name not in ours}
    write_versioned(target, JOURNAL_FORMAT, {"comparisons": journal})
