"""Walks a history in one environment: measures what is missing or stale, and confirms what seems to have moved."""

import contextlib
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tqdm import tqdm

from ..builds.targets import RevisionTarget
from ..model.case import Case
from ..model.comparison import Comparison, Plan
from ..model.measurement import Measurement, Status
from ..model.selection import Selection
from ..model.steps import Step, StepKind, mark_undone
from ..model.verdict import Basis, Outcome, Verdict
from ..results.basis import Staleness
from ..results.lineage import Lineage
from ..results.record import record_comparison, record_measurements
from ..stats.values import log_increase
from ..system.console import progress, say
from ..system.errors import BuildError
from ..system.text import counted, one_line
from .protocol import Lab, open_store


class Tracker:
    def __init__(
        self,
        lab: Lab,
        cases: Sequence[Case],
        plan: Plan,
        retry: bool,
        describe_failures: Callable[[Iterable[Measurement]], list[str]],
    ) -> None:
        # Whether a case or a build has failed in this run. A skip is not a failure.
        self.had_failure = False
        # How many suspected changes were compared without a verdict.
        self.unconfirmed = 0
        self._lab, self._history = lab, lab.history
        self._cases = cases
        self._plan = plan
        self._retry = retry
        self._describe_failures = describe_failures
        self._store = open_store(lab)
        self._step_log = self._store.step_log()

    def run(self, commits: Sequence[str], measured: Collection[str], lineage: Lineage) -> list[Step]:
        """Returns the confirmed steps. `lineage` holds the commits, and the stored ones that a graph joins them to."""
        missing = self._missing(commits, measured)
        total, package = sum(map(len, missing.values())), self._lab.project.package
        say(f"{counted(len(commits), 'revision')} on {self._store.machine.name}, {counted(total, 'case')} to measure")
        walked = lineage.around(commits)
        forks = {old for new, old in lineage.parents.items() if lineage.lines[old] != lineage.lines[new]}
        # Each case's newest commit with a value: so far on each line, and as it was where a line branches off.
        on_line: dict[int, dict[Case, str]] = {}
        at_fork: dict[str | None, dict[Case, str]] = {}
        steps: dict[int, list[Step]] = defaultdict(list)
        with progress(total, package, leave=True) as bar:
            for commit in lineage.commits:
                line = lineage.lines[commit]
                if line not in on_line:
                    on_line[line] = dict(at_fork.get(lineage.parents.get(commit), {}))
                if commit in walked:
                    bar.set_description(f"{package} {self._history.label(commit)}", refresh=False)
                    if commit in missing:
                        self._carry_over(commit, lineage.parents.get(commit), missing, bar)
                    if commit in missing:
                        # No further ahead than this, so that the builds are still cached when steps are confirmed.
                        self._measure({one: missing.pop(one) for one in list(missing)[: self._lab.parallelism]}, bar)
                    steps[line] += self._steps_at(commit, on_line[line])
                if commit in forks:
                    at_fork[commit] = dict(on_line[line])
        return [step for own in steps.values() for step in mark_undone(own)]

    def _missing(self, commits: Sequence[str], measured: Collection[str]) -> dict[str, Sequence[Case]]:
        missing: dict[str, Sequence[Case]] = {}
        stale: Counter[Staleness | None] = Counter()
        with progress(len(commits) * len(self._cases), "reading results") as bar:
            for commit in commits:
                if cases := self._missing_at(commit, stale) if commit in measured else self._cases:
                    missing[commit] = cases
                bar.update(len(self._cases))
        for staleness in filter(stale.__getitem__, Staleness):
            say(f"Measuring {counted(stale[staleness], 'stale result')} again. For each, {staleness}.")
        return missing

    def _missing_at(self, commit: str, stale: Counter[Staleness | None]) -> list[Case]:
        results = self._store.revision(commit)
        stale.update(map(results.staleness, self._cases))
        # A build may have failed only because the network was down, so it is always tried again.
        return [
            case
            for case in self._cases
            if (status := results.status(case)) in (None, Status.UNBUILT)
            or (self._retry and (status != Status.MEASURED or results.has_unknown_check(case)))
        ]

    def _carry_over(self, new: str, old: str | None, missing: dict[str, Sequence[Case]], bar: "tqdm[Any]") -> None:
        """Give the cases that run no changed code their values at `old`, and take them out of `missing`."""
        # Two releases nearly always differ too widely for that.
        if old is None or self._history.published_version(new) or self._lab.project.settings.measure_all:
            return
        pair = base, head = self._store.pair(old, new)
        names = [
            case.name for case in missing[new] if base.status(case) == Status.MEASURED and head.value(case) is None
        ]
        if not names:
            return
        carried: set[Case] = set()

        def save(part: Comparison) -> None:
            unchanged = [finding for finding in part.findings if finding.basis == Basis.UNCHANGED]
            record_comparison(pair, part.with_findings(unchanged))
            carried.update(finding.case for finding in unchanged)
            bar.update(len(unchanged))

        sides = RevisionTarget.at(self._history, old), RevisionTarget.at(self._history, new)
        # Measuring the revision alone meets the same error, and stores it.
        with contextlib.suppress(BuildError):
            self._lab.compare(sides, Selection.of(names), replace(self._plan, settles_only_unchanged=True), save)
        missing[new] = [case for case in missing[new] if case not in carried]
        if not missing[new]:
            del missing[new]

    def _measure(self, missing: Mapping[str, Sequence[Case]], bar: "tqdm[Any]") -> None:
        work = {RevisionTarget.at(self._history, commit): cases for commit, cases in missing.items()}
        results = {target: self._store.revision(target.commit) for target in work}
        done: dict[RevisionTarget, list[Measurement]] = defaultdict(list)
        for target, finished in self._lab.measure(work):
            # A value that is only checked again may come from a paired comparison, which is the better one.
            record_measurements(results[target], finished, replace_values=False)
            done[target] += finished
            bar.update(len(finished))
        for target, measurements in done.items():
            for line in self._describe_failures(measurements):
                say(f"{target.label}: {line}")
            self.had_failure |= any(one.failure and one.failure.leaves_gap for one in measurements)

    def _steps_at(self, commit: str, last_points: dict[Case, str]) -> list[Step]:
        """Also moves `last_points` on to this commit."""
        results = self._store.revision(commit)
        with_value = [case for case in self._cases if results.number(case) is not None]
        by_last_point = defaultdict(list)
        for case in filter(last_points.__contains__, with_value):
            by_last_point[last_points[case]].append(case)
        steps = [step for old, cases in by_last_point.items() if (step := self._confirm(old, commit, cases))]
        # Confirming may have shown that an answer is wrong, which removes its value.
        results = self._store.revision(commit) if by_last_point else results
        last_points.update((case, commit) for case in with_value if results.number(case) is not None)
        return steps

    def _confirm(self, old: str, new: str, cases: Sequence[Case]) -> Step | None:
        """Where two stored points differ, compare their builds in pairs. That ratio then replaces the newer point."""
        history, (base, head) = self._history, self._store.pair(old, new)
        first, last = history.describe([old, new])
        ends, kind = (first.name, last.name), StepKind.COMMIT if last.follows else StepKind.RANGE
        known = self._step_log.outcomes(ends, cases)

        def is_suspect(case: Case) -> bool:
            before, after = base.number(case), head.number(case)
            if before is None or after is None:
                return False
            surprise = log_increase(before, after) - self._expected(known.get(case.name))
            return abs(surprise) > math.log(case.factor(self._plan.factor))

        def save(part: Comparison) -> None:
            record_comparison((base, head), part)
            for finding in part.findings:
                self.unconfirmed += finding.failure is not None or finding.verdict == Verdict.UNSURE
                if finding.failure:
                    say(f"{first.label} to {last.label}: can't confirm {finding.case.name}: {one_line(finding.reason)}")
                    self.had_failure |= finding.failure.leaves_gap
            if outcomes := [finding.outcome() for finding in part.findings if not finding.failure]:
                self._step_log.add([Step.of(kind, *ends, last.subject, outcomes)])

        if suspects := [case.name for case in cases if is_suspect(case)]:
            sides = RevisionTarget.at(history, old), RevisionTarget.at(history, new)
            try:
                self._lab.compare(sides, Selection.of(suspects), self._plan, save)
            except BuildError as error:
                say(f"Can't confirm {counted(len(suspects), 'suspected change')}. {error}")
                self.had_failure = True
                self.unconfirmed += len(suspects)
        still_right = [case for case in cases if None not in (base.number(case), head.number(case))]
        outcomes = self._step_log.outcomes(ends, still_right).values()
        confirmed = [one for one in outcomes if one.verdict in (Verdict.SLOWER, Verdict.FASTER)]
        return Step.of(kind, *ends, last.subject, confirmed) if confirmed else None

    def _expected(self, known: Outcome | None) -> float:
        """The log increase that an earlier comparison found. An undecided one counts only if it was precise."""
        if known is None or known.basis == Basis.UNCHANGED:
            return 0.0
        if known.verdict == Verdict.UNSURE:
            low, high = known.interval or (1, math.inf)
            if self._retry or high / low > known.factor**2:
                return 0.0
        if known.ratio is None:
            return log_increase(known.base_value or 0, known.head_value or 0)
        return math.log(known.ratio) * (-1 if (known.base_value or 0) < 0 else 1)
