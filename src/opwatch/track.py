"""`opwatch track`: measure what is missing, and confirm what seems to have moved."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from asv.results import iter_results_for_machine
from asv.util import pick_n

from . import suite
from .builds.history import with_start
from .cases import Case, Selection
from .check import check
from .console import counted, progress, say
from .errors import BuildError, OpwatchError
from .measure.paired import Plan
from .measure.runner import RunOptions
from .project import Project
from .record import Recording, record_comparison, record_revision
from .report.comparison import finding_json
from .report.history import without_value
from .search.narrowing import COMMIT, RANGE, changed
from .search.steps import Step, StepLog, largest_first, make_step, mark_undone
from .store import UNBUILT, Sheet, record_path

_FIRST_RUN_REVISIONS = 3


def track(
    project: Project, ranges: Sequence[str], selection: Selection, factor: float, steps: int | None, retry: bool
) -> tuple[list[Step], bool]:
    """Returns the confirmed steps, and whether everything was either measured or skipped."""
    if project.framework is None:
        raise OpwatchError("`opwatch track` needs a config with opwatch.framework. Use `asv run` here.")
    project.history.pull()
    host = project.machine()
    measured = {one.commit_hash for one in iter_results_for_machine(project.conf.results_dir, host.machine)}
    commits = _revisions(project, ranges, measured)
    commits = pick_n(commits, steps) if steps else commits
    trackers = [_Tracker(project, host, environment, factor) for environment in project.environments()]
    for tracker in trackers:
        tracker.run(commits, measured, selection, retry)
    return largest_first(step for tracker in trackers for step in tracker.steps), all(t.clean for t in trackers)


class _Tracker:
    def __init__(self, project: Project, host: Any, environment: Any, factor: float) -> None:
        self._project, self._history = project, project.history
        self._host, self._environment = host, environment
        self._factor = factor
        self._options = RunOptions.of(project.conf)
        self._log = StepLog(record_path(project.results_dir, host.machine, environment.name, "steps"))
        self.steps: list[Step] = []
        self.clean = True

    def run(self, commits: list[str], measured: set[str], selection: Selection, retry: bool) -> None:
        conf = self._project.conf
        builds = (partial(self._build, commit) for commit in reversed(commits))
        found = suite.discover(self._environment.bare(), builds, conf.benchmark_dir)
        cases = selection.pick(found.cases)
        self.clean = not found.broken
        self._host.save(conf.results_dir)
        found.save(conf)
        missing = {commit: self._missing(commit, cases, retry) for commit in commits}
        total = sum(map(len, missing.values()))
        say(f"{counted(len(commits), 'revision')} on {self._host.machine}, {counted(total, 'case')} to measure")
        # The stored neighbours of the range count too, since a graph joins them to it.
        positions = self._history.get_revisions({*commits, *measured})
        line = sorted({*commits, *(measured & self._on_branches())}, key=positions.__getitem__)
        line = line[max(0, line.index(commits[0]) - 1) : line.index(commits[-1]) + 2]
        last_with_value: dict[Case, str] = {}
        with progress(total, str(self._project.framework), leave=True) as bar:
            for commit in line:
                bar.set_description(f"{self._project.framework} {self._history.label(commit)}", refresh=False)
                if missing.get(commit):
                    self._measure(commit, missing[commit], bar)
                sheet = self._sheet(commit)
                with_value = [case for case in cases if (sheet.value(case) or 0) > 0]
                for earlier in dict.fromkeys(last_with_value[case] for case in with_value if case in last_with_value):
                    self._confirm(
                        earlier, commit, [case for case in with_value if last_with_value.get(case) == earlier]
                    )
                last_with_value |= dict.fromkeys(with_value, commit)
        mark_undone(self.steps)

    def _on_branches(self) -> set[str]:
        return {commit for branch in self._project.conf.branches for commit in self._history.get_branch_commits(branch)}

    def _build(self, commit: str) -> Any:
        return self._environment.build(self._history, commit)

    def _sheet(self, commit: str) -> Sheet:
        return Sheet.open(
            self._project.results_dir, self._host, self._environment, commit, self._history.get_date(commit)
        )

    def _missing(self, commit: str, cases: list[Case], retry: bool) -> list[Case]:
        sheet = self._sheet(commit)
        # A build may have failed for want of a network, so it is always tried again.
        return [
            case
            for case in cases
            if (status := sheet.status(case)) in (None, UNBUILT) or (retry and status != "measured")
        ]

    def _measure(self, commit: str, cases: list[Case], bar: Any) -> None:
        done = []
        for one in record_revision(
            self._sheet(commit), partial(self._build, commit), cases, self._options, Recording()
        ):
            done.append(one)
            bar.update()
        for line in without_value(done):
            say(f"{self._history.label(commit)}: {line}")
        self.clean &= all(one.ended is None or one.ended.status == "skipped" for one in done)

    def _confirm(self, old: str, new: str, cases: list[Case]) -> None:
        """Where two stored points differ, pair the builds. The paired ratio then replaces the newer point."""
        history, base, head = self._history, self._sheet(old), self._sheet(new)
        ends = history.full_name(old), history.full_name(new)
        known = {case.name: self._log.outcome(*ends, case.name, case.benchmark["version"]) for case in cases}

        def is_suspect(case: Case) -> bool:
            expected = (known[case.name] or {}).get("ratio") or 1
            surprise = abs(math.log(head.value(case) / base.value(case) / expected))
            return surprise > math.log(case.factor(self._factor))

        kind = COMMIT if len(history.get_hashes_from_range(f"{old}..{new}")) == 1 else RANGE
        if suspects := frozenset(case.name for case in cases if is_suspect(case)):
            try:
                builds = self._build(old), self._build(new)
            except BuildError as error:
                say(f"Can't confirm {counted(len(suspects), 'suspected change')}. {error}")
                self.clean = False
                return
            comparison = check(*builds, Selection(tier="full", names=suspects), self._options, Plan(self._factor))
            record_comparison(base, head, comparison)
            outcomes = {finding.case.name: finding_json(finding) for finding in comparison.findings}
            self._log.add([make_step(history, kind, old, new, outcomes.values())])
            known |= outcomes
        if confirmed := changed({name: dict(outcome) for name, outcome in known.items() if outcome}):
            self.steps.append(make_step(history, kind, old, new, confirmed.values()))


def _revisions(project: Project, ranges: Sequence[str], measured: set[str]) -> list[str]:
    """Oldest first."""
    history, branches = project.history, project.conf.branches
    if ranges:
        commits = {commit for range_spec in ranges for commit in with_start(history, range_spec)}
    else:
        new = history.get_new_branch_commits(branches, measured)
        known = measured & {commit for branch in branches for commit in history.get_branch_commits(branch)}
        commits = {*known, *(new if known else new[:_FIRST_RUN_REVISIONS])}
        if not commits:
            raise OpwatchError("This history has no revision that can run here.")
    positions = history.get_revisions(commits)
    return sorted(commits, key=positions.__getitem__)
