"""Walks a history in one environment: measures what is missing or stale, and pairs each point with the one before."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tqdm import tqdm

from ..builds.targets import RevisionTarget
from ..contract.messages import Status
from ..labs.protocol import Lab, open_store
from ..model.case import Case
from ..model.comparison import Comparison, Plan
from ..model.measurement import Measurement
from ..model.sampling import FOR_TRACKING
from ..model.selection import Selection
from ..model.steps import Step, StepKind, mark_undone
from ..model.verdict import Estimate, Outcome, Undecided, Verdict
from ..results.contexts import outcomes_of
from ..results.lineage import Lineage
from ..results.pairings import StoredRatio
from ..results.provenance import Staleness
from ..results.record import record_comparison
from ..stats.sequential import CONFIRM_ROUNDS_FOR_SMALL, SCREEN_LOOKS, shows_no_change, shows_small_change_at_most
from ..system.console import progress, say
from ..system.errors import BuildError
from ..system.text import counted, one_line
from .culprits import with_profile


class Tracker:
    """Stored values never decide what is paired, since one slow moment would then hide a real step."""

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
        self.undecided: list[Undecided] = []
        # The revisions that this run or an earlier one has compared with another, where either was asked for.
        self.compared: set[str] = set()
        self._lab, self._history = lab, lab.history
        self._cases = cases
        self._plan = replace(plan, leaves_small_changes=not retry)
        self._retry = retry
        self._describe_failures = describe_failures
        self._store = open_store(lab)
        self._step_log = self._store.step_log()
        # By commit, as far as it has been read.
        self._has_point: dict[str, dict[Case, bool]] = defaultdict(dict)
        # The base, the head and the case of each ratio that this run has taken.
        self._paired: set[tuple[str, str, Case]] = set()

    def run(self, commits: Sequence[str], measured: Collection[str], lineage: Lineage) -> list[Step]:
        """Returns the confirmed steps. `lineage` holds the commits, and the stored ones that a graph joins them to."""
        missing = self._missing(commits, measured)
        total, package = sum(map(len, missing.values())), self._lab.project.package
        say(f"{counted(len(commits), 'revision')} on {self._store.machine.name}, {counted(total, 'case')} to measure")
        asked, walked = set(commits), lineage.around(commits)
        steps: dict[int, list[Step]] = defaultdict(list)
        with progress(total, package, leave=True) as bar:
            for commit in filter(walked.__contains__, lineage.commits):
                bar.set_description(f"{package} {self._history.label(commit)}", refresh=False)
                if commit in missing:
                    self._carry_over(commit, lineage.parents.get(commit), missing, bar)
                if commit in missing:
                    # No further ahead than this, so that the builds are still cached when they are paired.
                    self._measure({one: missing.pop(one) for one in list(missing)[: self._lab.parallelism]}, bar)
                if commit in asked or not walked.isdisjoint(lineage.ancestors(commit)):
                    steps[lineage.lines[commit]] += self._steps_at(commit, asked, lineage)
        return [step for own in steps.values() for step in mark_undone(own)]

    def cases_with_points(self, commits: Sequence[str]) -> set[Case]:
        """At any of the commits."""
        left = set(self._cases)
        for commit in reversed(commits):
            left.difference_update(self._with_points(commit, list(left)))
        return set(self._cases) - left

    def is_uncompared(self, commit: str) -> bool:
        """Whether it has values, but no ancestor or descendant to hold them against."""
        return commit not in self.compared and bool(self._with_points(commit, self._cases))

    def _steps_at(self, new: str, asked: Collection[str], lineage: Lineage) -> list[Step]:
        """Pairs the revision's points with those before them, where either revision was asked for."""
        tried: set[tuple[str, Case]] = set()
        while True:
            bases = self._bases(new, lineage)
            # Pairing may show that a base's answer is wrong. The case then has an earlier base.
            untried = {old: [case for case in cases if (old, case) not in tried] for old, cases in bases.items()}
            if not any(untried.values()):
                self.compared.update(end for old in bases if new in asked or old in asked for end in (old, new))
                return [step for old, cases in bases.items() for step in self._confirmed(old, new, cases)]
            for old, cases in untried.items():
                tried.update((old, case) for case in cases)
                if cases and (new in asked or old in asked):
                    self._pair(old, new, cases)

    def _missing(self, commits: Sequence[str], measured: Collection[str]) -> dict[str, Sequence[Case]]:
        missing: dict[str, Sequence[Case]] = {}
        stale: Counter[Staleness | None] = Counter()
        with progress(len(commits) * len(self._cases), "reading results") as bar:
            for commit in commits:
                if cases := self._missing_at(commit, self._cases, stale) if commit in measured else self._cases:
                    missing[commit] = cases
                bar.update(len(self._cases))
        for staleness in filter(stale.__getitem__, Staleness):
            say(f"Measuring {counted(stale[staleness], 'stale result')} again. For each, {staleness}.")
        return missing

    def _missing_at(self, commit: str, cases: Sequence[Case], stale: Counter[Staleness | None]) -> list[Case]:
        results = self._store.revision(commit)
        stale.update(map(results.staleness, cases))

        def is_missing(case: Case) -> bool:
            if (status := results.status(case)) is None:
                return not results.is_carried(case)
            is_in_doubt = status != Status.MEASURED or results.has_unknown_check(case) or results.may_be_derived(case)
            # A build may have failed only because the network was down, so it is always tried again.
            return status == Status.UNBUILT or (self._retry and is_in_doubt)

        return list(filter(is_missing, cases))

    def _with_points(self, commit: str, cases: Sequence[Case]) -> list[Case]:
        known = self._has_point[commit]
        if unknown := [case for case in cases if case not in known]:
            known.update(zip(unknown, map(self._store.revision(commit).has_point, unknown), strict=True))
        return [case for case in cases if known[case]]

    def _bases(self, commit: str, lineage: Lineage) -> dict[str, list[Case]]:
        """The cases that have a point at the commit, by the nearest ancestor at which they have one too."""
        bases, left = {}, self._with_points(commit, self._cases)
        for old in lineage.ancestors(commit):
            if not left:
                break
            if found := self._with_points(old, left):
                bases[old], left = found, [case for case in left if not self._has_point[old][case]]
        return bases

    def _carry_over(self, new: str, old: str | None, missing: dict[str, Sequence[Case]], bar: "tqdm[Any]") -> None:
        """Pair the missing cases first, and take those that run no changed code out of `missing`."""
        # Two releases nearly always differ too widely for that.
        if old is None or self._history.published_version(new) or self._lab.project.settings.measure_all:
            return
        self._pair(old, new, self._with_points(old, missing[new]), is_before_measuring=True)
        left = self._missing_at(new, missing[new], Counter())
        bar.update(len(missing[new]) - len(left))
        missing[new] = left
        if not left:
            del missing[new]

    def _measure(self, missing: Mapping[str, Sequence[Case]], bar: "tqdm[Any]") -> None:
        to_measure = {RevisionTarget.at(self._history, commit): cases for commit, cases in missing.items()}
        results = {target: self._store.revision(target.commit) for target in to_measure}
        done: dict[RevisionTarget, list[Measurement]] = defaultdict(list)
        for target, finished in self._lab.measure(to_measure, FOR_TRACKING):
            own = results[target]
            for one in finished:
                # A value that was measured is only checked again.
                own.record(one, replace_value=own.may_be_derived(one.case))
            own.save()
            self._has_point.pop(target.commit, None)
            done[target] += finished
            bar.update(len(finished))
        for target, measurements in done.items():
            for line in self._describe_failures(measurements):
                say(f"{target.label}: {line}")
            self.had_failure |= any(one.failure and one.failure.leaves_gap for one in measurements)

    def _pair(self, old: str, new: str, cases: Sequence[Case], is_before_measuring: bool = False) -> None:
        """Compare the cases that have no verdict between the two revisions yet.

        Before measuring, a failure is passed over: measuring the revision alone meets it again, and stores it.
        """
        pair = _, head = self._store.pair(old, new)
        first, last = self._history.describe([old, new])
        logged = self._step_log.outcomes((first.name, last.name), cases)
        names = [
            case.name
            for case in cases
            if (old, new, case) not in self._paired
            and not self._is_settled(case, head.pairings.of(case).get(old), logged.get(case.name))
        ]
        if not names:
            return

        changes: list[Outcome] = []

        def save(part: Comparison) -> None:
            ran = part.with_findings(finding for finding in part.findings if not finding.failure)
            record_comparison(pair, ran if is_before_measuring else part)
            self._paired.update((old, new, finding.case) for finding in ran.findings)
            for one in (one for one in ran.findings if one.verdict == Verdict.UNSURE):
                is_small = one.estimate is not None and shows_small_change_at_most(one.estimate, one.factor)
                self.undecided.append(Undecided(old, new, one.case.name, is_small))
            for finding in () if is_before_measuring else part.findings:
                if finding.failure:
                    say(f"{first.label} to {last.label}: can't pair {finding.case.name}: {one_line(finding.reason)}")
                    self.undecided += [Undecided(old, new, finding.case.name)] * (
                        finding.failure.status != Status.WRONG
                    )
                    self.had_failure |= finding.failure.leaves_gap
            outcomes = outcomes_of(self._lab.project, ran)
            changes.extend(one for one in outcomes if one.verdict.is_change and one.ratio)
            # The log holds the changes, and whatever takes one of them back.
            if news := [one for one in outcomes if one.verdict.is_change or one.name in logged]:
                self._step_log.add([self._step(old, new, news)])

        sides = RevisionTarget.at(self._history, old), RevisionTarget.at(self._history, new)
        # Importing one file of plain benchmarks may affect those of another.
        modules = (
            tuple({case.benchmark.module for case in cases})
            if all(case.benchmark.facts.in_catalogue for case in cases)
            else None
        )
        plan = replace(self._plan, only_modules=modules)
        try:
            self._lab.compare(sides, Selection.of(names), plan, save)
        except BuildError as error:
            if not is_before_measuring:
                say(f"Can't pair {counted(len(names), 'case')}. {error}")
                self.had_failure = True
                self.undecided += (Undecided(old, new, name) for name in names)
        self._profile(old, new, changes)
        # A wrong answer takes a point away.
        for commit in (old, new):
            self._has_point.pop(commit, None)

    def _profile(self, old: str, new: str, changes: Sequence[Outcome]) -> None:
        """The largest slowdown, or with none the largest speed-up. Later, the two builds may have been deleted."""
        timings = {case.name: case for case in self._cases if case.is_timing}
        changes = [one for one in changes if one.name in timings]
        if changes := [one for one in changes if one.verdict == Verdict.SLOWER] or changes:
            self._step_log.add([with_profile(self._lab, self._step(old, new, changes), timings)])

    def _is_settled(self, case: Case, known: StoredRatio | None, logged: Outcome | None) -> bool:
        """Whether comparing the case again would add nothing to a stored ratio."""
        if known is None:
            return False
        ratio, factor = known.ratio, case.factor(self._plan.factor)
        if ratio.verdict.is_change:
            return logged is not None and logged.verdict == ratio.verdict
        if ratio.is_carried and (known.has_stale_check or self._lab.project.settings.measure_all):
            return False
        estimate = ratio.estimate and Estimate(*ratio.estimate)
        if ratio.is_decided:
            return known.factor <= factor or bool(estimate and shows_no_change(estimate, factor))
        if estimate is None or self._retry:
            return False
        # Its ratio is known, and lies near the factor. Another run would build both sides only to give up again.
        is_precise = estimate.high / estimate.low <= factor**2 and ratio.rounds >= CONFIRM_ROUNDS_FOR_SMALL
        # An interrupted comparison may have too few rounds for its interval to be trusted.
        is_small = shows_small_change_at_most(estimate, factor) and ratio.rounds >= SCREEN_LOOKS[1]
        return (is_precise or is_small) and known.factor <= factor

    def _confirmed(self, old: str, new: str, cases: Sequence[Case]) -> list[Step]:
        """The step between the two revisions, if there is one."""
        ends = self._history.name(old), self._history.name(new)
        outcomes = self._step_log.outcomes(ends, cases).values()
        changes = [one for one in outcomes if one.verdict in (Verdict.SLOWER, Verdict.FASTER)]
        return [self._step(old, new, changes)] if changes else []

    def _step(self, old: str, new: str, outcomes: Iterable[Outcome]) -> Step:
        first, last = self._history.describe([old, new])
        kind = StepKind.COMMIT if last.follows else StepKind.RANGE
        return Step.of(kind, first.name, last.name, last.subject, outcomes)
