"""Compares revisions of a range for a search, and remembers the answers if the search is to resume."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from .. import suite
from ..builds.sides import Builder
from ..cases import Selection
from ..check import Comparison, check
from ..console import counted, say
from ..errors import BuildError
from ..files import read_versioned, write_versioned
from ..measure.paired import Plan
from ..measure.process import OutOfTime
from ..measure.runner import RunOptions
from ..project import Project
from ..report.comparison import finding_json
from .narrowing import Outcome
from .sweep import PROBE

JOURNAL_FORMAT = 1
_PROBE_ROUNDS = 2


class Prober:
    def __init__(self, project: Project, commits: Sequence[str], selection: Selection, plan: Plan) -> None:
        self._project = project
        self.commits = commits
        self.plan = plan
        self.builder = Builder(project)
        self.options = RunOptions.of(project.conf)
        self.built: set[str] = set()
        self._unbuildable: set[str] = set()
        builds = (partial(self.builder.commit, commit) for commit in reversed(commits))
        self.suite = suite.discover(self.builder.bare(commits[-1]), builds, project.conf.benchmark_dir)
        self.cases = {case.name: case for case in selection.pick(self.suite.cases)}
        self._journal_path: Path | None = None
        self._journal: dict[str, dict[str, Outcome]] = {}
        self.on_comparison: Callable[[str, str, Comparison], None] = lambda old, new, comparison: None

    def keep_journal(self, path: Path, resume: bool) -> None:
        """The search is deterministic given its answers, so resuming it is replaying them."""
        self._journal_path = path
        self._journal = read_versioned(path, JOURNAL_FORMAT).get("comparisons", {}) if resume else {}

    def compare(self, purpose: str, old: int, new: int, names: Collection[str]) -> dict[str, Outcome]:
        pair = self.commits[old], self.commits[new]
        known = self._journal.setdefault(f"{purpose} {pair[0]} {pair[1]} {self.plan.factor}", {})
        missing = [
            name for name in names if known.get(name, {}).get("version") != self.cases[name].benchmark["version"]
        ]
        if missing and (comparison := self._measure(purpose, pair, missing)):
            known |= {f.case.name: finding_json(f) for f in comparison.findings if not f.out_of_time}
            self.on_comparison(*pair, comparison)
            if self._journal_path:
                write_versioned(self._journal_path, JOURNAL_FORMAT, {"comparisons": self._journal})
            if any(finding.out_of_time for finding in comparison.findings):
                raise OutOfTime
        return {name: dict(known[name]) for name in names if name in known}

    def _measure(self, purpose: str, pair: tuple[str, str], names: list[str]) -> Comparison | None:
        builds = []
        for commit in pair:
            if time.monotonic() > self.plan.deadline:
                raise OutOfTime
            if commit in self._unbuildable:
                return None
            self.built.add(commit)
            try:
                builds.append(self.builder.commit(commit))
            except BuildError as error:
                say(f"{error}\nStepping around it.")
                self._unbuildable.add(commit)
                return None
        say(f"{purpose} {builds[0].label} to {builds[1].label}: {counted(len(names), 'case')}")
        plan = replace(self.plan, most_rounds=_PROBE_ROUNDS if purpose == PROBE else None)
        return check(builds[0], builds[1], Selection(tier="full", names=frozenset(names)), self.options, plan)
