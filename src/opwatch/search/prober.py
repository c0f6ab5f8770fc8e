"""Compares revisions of a range for a search, and remembers the answers if the search is to resume."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

from ..builds.sides import Side, side_at
from ..cases import Selection
from ..check import Comparison, Keep
from ..console import counted, say
from ..errors import BuildError
from ..files import read_versioned, write_versioned
from ..formats import Journal
from ..lab import Lab
from ..measure.paired import Plan
from ..measure.process import OutOfTime
from ..report.comparison import finding_json
from ..suite import BUILDS_TO_TRY
from .narrowing import Outcome
from .sweep import PROBE

JOURNAL_FORMAT = 1
_PROBE_ROUNDS = 2
# Of a time budget. The rest is for what the sweep has seen, so that a short hunt still names its largest steps.
_SWEEP_SHARE = 3 / 4


class Prober:
    def __init__(self, lab: Lab, commits: Sequence[str], selection: Selection, plan: Plan) -> None:
        self.lab = lab
        self.commits = commits
        self.plan = plan
        now = time.monotonic()
        self._probe_plan = replace(plan, most_rounds=_PROBE_ROUNDS, deadline=now + (plan.deadline - now) * _SWEEP_SHARE)
        self.built: set[str] = set()
        self._unbuildable: set[str] = set()
        self.suite = lab.discover(self.sides(*commits[::-1][:BUILDS_TO_TRY]))
        self.cases = {case.name: case for case in selection.pick(self.suite.cases)}
        self._journal_path: Path | None = None
        self._journal: dict[str, dict[str, Outcome]] = {}
        self.on_comparison: Callable[[str, str, Comparison], None] = lambda old, new, comparison: None

    def sides(self, *commits: str) -> list[Side]:
        return [side_at(self.lab.project.history, commit) for commit in commits]

    def keep_journal(self, path: Path, resume: bool) -> None:
        """The search is deterministic given its answers, so resuming it is replaying them."""
        self._journal_path = path
        self._journal = read_versioned(path, JOURNAL_FORMAT, Journal).get("comparisons", {})
        for known in () if resume else self._journal.values():
            for name in self.cases:
                known.pop(name, None)

    def compare(self, purpose: str, old: int, new: int, names: Collection[str]) -> dict[str, Outcome]:
        pair = self.commits[old], self.commits[new]
        known = self._journal.setdefault(f"{purpose} {pair[0]} {pair[1]} {self.plan.factor}", {})
        missing = [
            name for name in names if known.get(name, {}).get("version") != self.cases[name].benchmark["version"]
        ]

        def keep(part: Comparison) -> None:
            if findings := [finding for finding in part.findings if not finding.out_of_time]:
                self.on_comparison(*pair, replace(part, findings=findings))
                known.update({finding.case.name: finding_json(finding) for finding in findings})
                if self._journal_path:
                    write_versioned(self._journal_path, JOURNAL_FORMAT, {"comparisons": self._journal})

        if missing and all(map(self._builds, pair)):
            self._measure(purpose, pair, missing, keep)
        return {name: dict(known[name]) for name in names if name in known}

    def _builds(self, commit: str) -> bool:
        if time.monotonic() > self.plan.deadline:
            raise OutOfTime
        if commit not in self.built:
            self.built.add(commit)
            try:
                self.lab.build(self.sides(commit))
            except BuildError as error:
                say(f"{error}\nStepping around it.")
                self._unbuildable.add(commit)
        return commit not in self._unbuildable

    def _measure(self, purpose: str, pair: tuple[str, str], names: list[str], keep: Keep) -> None:
        sides = self.sides(*pair)
        say(f"{purpose} {sides[0].label} to {sides[1].label}: {counted(len(names), 'case')}")
        plan = self._probe_plan if purpose == PROBE else self.plan
        if any(finding.out_of_time for finding in self.lab.check(sides, Selection.of(names), plan, keep).findings):
            raise OutOfTime
