"""`opwatch track`: measure what is missing, and confirm what seems to have moved."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from asv.results import iter_results_for_machine
from asv.util import pick_n

from .builds.history import with_start
from .builds.sides import side_at
from .cases import Case, Selection
from .check import Comparison
from .console import counted, progress, say
from .errors import COULD_NOT_MEASURE, BuildError, OpwatchError
from .lab import Lab
from .measure.paired import Plan
from .measure.solo import Measurement
from .project import Project
from .record import record_comparison, record_measurements
from .report.comparison import finding_json
from .report.history import without_value
from .search.narrowing import COMMIT, RANGE, changed
from .search.steps import Step, StepLog, largest_first, make_step, mark_undone
from .shards import Receipt, Shard
from .store import UNBUILT, Sheet, record_path
from .suite import BUILDS_TO_TRY

_FIRST_RUN_REVISIONS = 3


def track(
    labs: Sequence[Lab],
    ranges: Sequence[str],
    selection: Selection,
    factor: float,
    steps: int | None,
    retry: bool,
    shard: Shard | None = None,
) -> tuple[list[Step], int]:
    """With one lab for each environment. Returns the confirmed steps and the exit code."""
    project = labs[0].project
    if project.framework is None:
        raise OpwatchError("`opwatch track` needs a config with opwatch.framework. Use `asv run` here.")
    project.history.pull()
    host = labs[0].machine()
    host.save(project.conf.results_dir)
    measured = {one.commit_hash for one in iter_results_for_machine(project.conf.results_dir, host.machine)}
    commits = _revisions(project, ranges, measured)
    commits = pick_n(commits, steps) if steps else commits
    found = labs[0].discover([side_at(project.history, commit) for commit in commits[::-1][:BUILDS_TO_TRY]])
    cases, plan, receipt = selection.pick(found.cases), Plan(factor), None
    found.save(project.conf)
    if shard:
        mark = shard.mark(cases, "track", project.history_name, tuple(ranges), commits[-1], steps, factor)
        cases, plan = shard.take(cases), shard.share_of(plan)
        receipt = Receipt(project.results_dir, mark, cases)
    trackers = [_Tracker(lab, host, plan) for lab in labs]
    for tracker in trackers:
        tracker.run(commits, measured, cases, retry)
    exit_code = 0 if not found.broken and all(tracker.clean for tracker in trackers) else COULD_NOT_MEASURE
    if receipt:
        receipt.write(exit_code)
    return largest_first(step for tracker in trackers for step in tracker.steps), exit_code


class _Tracker:
    def __init__(self, lab: Lab, host: Any, plan: Plan) -> None:
        self._lab, self._project, self._history = lab, lab.project, lab.project.history
        self._host, self._plan = host, plan
        self._log = StepLog(record_path(lab.project.results_dir, host.machine, lab.environment.name, "steps"))
        self.steps: list[Step] = []
        # Whether everything was either measured or skipped.
        self.clean = True

    def run(self, commits: list[str], measured: set[str], cases: list[Case], retry: bool) -> None:
        missing = {commit: lacking for commit in commits if (lacking := self._missing(commit, cases, retry))}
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
                if commit in missing:
                    # No further ahead, so that the builds are still cached when their steps are confirmed.
                    self._measure({one: missing.pop(one) for one in list(missing)[: self._lab.width]}, bar)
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

    def _sheet(self, commit: str) -> Sheet:
        return Sheet.open(
            self._project.results_dir, self._host, self._lab.environment, commit, self._history.get_date(commit)
        )

    def _missing(self, commit: str, cases: list[Case], retry: bool) -> list[Case]:
        sheet = self._sheet(commit)
        # A build may have failed for want of a network, so it is always tried again.
        return [
            case
            for case in cases
            if (status := sheet.status(case)) in (None, UNBUILT) or (retry and status != "measured")
        ]

    def _measure(self, missing: Mapping[str, list[Case]], bar: Any) -> None:
        sides = {side_at(self._history, commit): cases for commit, cases in missing.items()}
        sheets = {side: self._sheet(str(side.commit)) for side in sides}
        done: dict[str, list[Measurement]] = defaultdict(list)
        for side, finished in self._lab.measure(sides):
            record_measurements(sheets[side], finished)
            done[side.label] += finished
            bar.update(len(finished))
        for label, measurements in done.items():
            for line in without_value(measurements):
                say(f"{label}: {line}")
            self.clean &= all(one.ended is None or one.ended.status == "skipped" for one in measurements)

    def _confirm(self, old: str, new: str, cases: list[Case]) -> None:
        """Where two stored points differ, pair the builds. The paired ratio then replaces the newer point."""
        history, base, head = self._history, self._sheet(old), self._sheet(new)
        ends = history.full_name(old), history.full_name(new)
        known = {case.name: self._log.outcome(*ends, case.name, case.benchmark["version"]) for case in cases}
        kind = COMMIT if len(history.get_hashes_from_range(f"{old}..{new}")) == 1 else RANGE

        def is_suspect(case: Case) -> bool:
            expected = (known[case.name] or {}).get("ratio") or 1
            surprise = abs(math.log(head.value(case) / base.value(case) / expected))
            return surprise > math.log(case.factor(self._plan.factor))

        def keep(part: Comparison) -> None:
            record_comparison(base, head, part)
            outcomes = {finding.case.name: finding_json(finding) for finding in part.findings}
            self._log.add([make_step(history, kind, old, new, outcomes.values())])
            known.update(outcomes)

        if suspects := [case.name for case in cases if is_suspect(case)]:
            try:
                self._lab.check(
                    [side_at(history, old), side_at(history, new)], Selection.of(suspects), self._plan, keep
                )
            except BuildError as error:
                say(f"Can't confirm {counted(len(suspects), 'suspected change')}. {error}")
                self.clean = False
                return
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
