"""`opwatch track`: measure what is missing, confirm what seems to have moved, and publish the site."""

import logging
import math
import os
import shlex
import sys
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from asv.console import log
from asv.util import pick_n
from tqdm import tqdm

from ..builds.histories.ranges import including_start, oldest_first, on_branches
from ..builds.targets import RevisionTarget
from ..labs.listing import find_cases
from ..labs.protocol import Lab, open_store
from ..model.case import Case
from ..model.comparison import Comparison, Plan
from ..model.measurement import Measurement, Status
from ..model.selection import Selection
from ..model.shards import Shard
from ..model.steps import Step, StepKind, largest_first, mark_undone
from ..project.project import Project
from ..report.failures import failure_lines
from ..report.steps import changelog
from ..results.benchmark_list import save_suite
from ..results.receipts import finish_receipt, start_receipt
from ..results.record import record_comparison, record_measurements
from ..stats.narrowing import changed
from ..system.console import progress, say, show
from ..system.errors import BuildError, OpwatchError
from ..system.exits import ExitCode
from ..system.text import counted
from .publish import publish

_REVISIONS_IN_FIRST_RUN = 3
_STEPS_SHOWN = 5


def track(
    lab: Lab,
    ranges: Sequence[str],
    selection: Selection,
    factor: float,
    max_revisions: int | None = None,
    retry: bool = False,
    shard: Shard | None = None,
) -> ExitCode:
    project, history = lab.project, lab.history
    if project.framework is None:
        raise OpwatchError("`opwatch track` needs a config with opwatch.framework. Use `asv run` here.")
    labs = lab.in_each_environment()
    history.fetch()
    measured = open_store(labs[0]).measured_commits()
    commits = _commits_to_track(lab, ranges, measured)
    commits = pick_n(commits, max_revisions) if max_revisions else commits
    suite, cases = find_cases(labs[0], commits, selection)
    save_suite(project.results_dir, suite)

    plan, receipt = Plan(factor), None
    if shard:
        mark = shard.mark(cases, "track", project.history_name, tuple(ranges), commits[-1], max_revisions, factor)
        cases, plan = shard.take(cases), plan.share(shard.fraction)
        receipt = start_receipt(project.results_dir, mark, cases)
    trackers = [_Tracker(one, cases, plan) for one in labs]
    steps = largest_first(step for tracker in trackers for step in tracker.run(commits, measured, retry))
    had_failure = suite.broken or any(tracker.had_failure for tracker in trackers)
    exit_code = ExitCode.COULD_NOT_MEASURE if had_failure else ExitCode.OK
    if receipt:
        finish_receipt(project.results_dir, receipt, exit_code)

    with log.set_level(logging.WARNING):
        publish(project, history)
    show(f"Largest changes:\n\n{changelog(steps[:_STEPS_SHOWN])}" if steps else "No change was confirmed.")
    show(f"\nTo open the site: {_preview_command(project)}")
    return exit_code


def _commits_to_track(lab: Lab, ranges: Sequence[str], measured: set[str]) -> list[str]:
    """The oldest first. Without a range: those measured before and all newer ones, or at first the newest few."""
    history, branches = lab.history, lab.project.branches
    if ranges:
        return oldest_first(history, (commit for one in ranges for commit in including_start(history, one)))
    known, new = measured & on_branches(history, branches), history.newer_than(measured, branches)
    if not known and not new:
        raise OpwatchError("This history has no revision that can run here.")
    return oldest_first(history, [*known, *new] if known else new[:_REVISIONS_IN_FIRST_RUN])


class _Tracker:
    """Walks the history in one environment, from the oldest revision to the newest."""

    def __init__(self, lab: Lab, cases: Sequence[Case], plan: Plan) -> None:
        # Whether a case or a build has failed. A skip is not a failure.
        self.had_failure = False
        self._lab, self._history = lab, lab.history
        self._cases = cases
        self._plan = plan
        self._store = open_store(lab)
        self._step_log = self._store.step_log()

    def run(self, commits: Sequence[str], measured: Collection[str], retry: bool) -> list[Step]:
        """Returns the confirmed steps."""
        missing = {commit: cases for commit in commits if (cases := self._missing_cases(commit, retry))}
        total, package = sum(map(len, missing.values())), self._lab.project.package
        say(f"{counted(len(commits), 'revision')} on {self._store.machine.name}, {counted(total, 'case')} to measure")
        steps: list[Step] = []
        last_point: dict[Case, str] = {}
        with progress(total, package, leave=True) as bar:
            for commit in self._with_stored_neighbours(commits, measured):
                bar.set_description(f"{package} {self._history.label(commit)}", refresh=False)
                if commit in missing:
                    # No further ahead than this, so that the builds are still cached when their steps are confirmed.
                    self._measure({one: missing.pop(one) for one in list(missing)[: self._lab.parallelism]}, bar)
                results = self._store.revision(commit)
                by_last_point = defaultdict(list)
                for case in self._cases:
                    if (results.value(case) or 0) > 0:
                        if case in last_point:
                            by_last_point[last_point[case]].append(case)
                        last_point[case] = commit
                steps += filter(None, (self._confirm(old, commit, cases) for old, cases in by_last_point.items()))
        return mark_undone(steps)

    def _missing_cases(self, commit: str, retry: bool) -> list[Case]:
        results = self._store.revision(commit)
        # A build may have failed only because the network was down, so it is always tried again.
        return [
            case
            for case in self._cases
            if (status := results.status(case)) in (None, Status.UNBUILT) or (retry and status != Status.MEASURED)
        ]

    def _with_stored_neighbours(self, commits: Sequence[str], measured: Collection[str]) -> list[str]:
        """Adds the stored points inside the range and the nearest one at each end, since a graph joins them all."""
        stored = on_branches(self._history, self._lab.project.branches).intersection(measured)
        line = oldest_first(self._history, {*commits, *stored})
        return line[max(0, line.index(commits[0]) - 1) : line.index(commits[-1]) + 2]

    def _measure(self, missing: Mapping[str, list[Case]], bar: "tqdm[Any]") -> None:
        work = {RevisionTarget.at(self._history, commit): cases for commit, cases in missing.items()}
        results = {target: self._store.revision(target.commit) for target in work}
        done: dict[RevisionTarget, list[Measurement]] = defaultdict(list)
        for target, finished in self._lab.measure(work):
            record_measurements(results[target], finished)
            done[target] += finished
            bar.update(len(finished))
        for target, measurements in done.items():
            for line in failure_lines(measurements):
                say(f"{target.label}: {line}")
            self.had_failure |= any(one.failure and not one.failure.is_skip for one in measurements)

    def _confirm(self, old: str, new: str, cases: Sequence[Case]) -> Step | None:
        """Where two stored points differ, compare their builds in pairs. That ratio then replaces the newer point."""
        history, (base, head) = self._history, self._store.pair(old, new)
        ends, subject = (history.name(old), history.name(new)), history.subject(new)
        kind = StepKind.COMMIT if len(history.in_range(f"{old}..{new}")) == 1 else StepKind.RANGE
        known = self._step_log.outcomes(ends, cases)

        def is_suspect(case: Case) -> bool:
            expected = (known[case.name].ratio if case.name in known else None) or 1
            surprise = abs(math.log(head.value(case) / base.value(case) / expected))
            return surprise > math.log(case.factor(self._plan.factor))

        def save(part: Comparison) -> None:
            record_comparison((base, head), part)
            self._step_log.add([Step.of(kind, *ends, subject, (finding.outcome() for finding in part.findings))])

        if suspects := [case.name for case in cases if is_suspect(case)]:
            sides = RevisionTarget.at(history, old), RevisionTarget.at(history, new)
            try:
                self._lab.compare(sides, Selection.of(suspects), self._plan, save)
            except BuildError as error:
                say(f"Can't confirm {counted(len(suspects), 'suspected change')}. {error}")
                self.had_failure = True
                return None
        confirmed = changed(self._step_log.outcomes(ends, cases))
        return Step.of(kind, *ends, subject, confirmed.values()) if confirmed else None


def _preview_command(project: Project) -> str:
    asv, folder = Path(sys.executable).with_name("asv"), project.started_in
    program = asv.relative_to(folder) if asv.is_relative_to(folder) else asv
    return shlex.join([str(program), "preview", "--browser", "--html-dir", os.path.relpath(project.html_dir, folder)])
