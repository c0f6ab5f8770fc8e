"""Connects narrowing, which knows only positions in a range, to the revisions and cases of a lab."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from ..builds.histories.routes import Route
from ..builds.targets import RevisionTarget
from ..labs.protocol import Lab
from ..model.case import Case
from ..model.comparison import Comparison, Plan
from ..model.question import Purpose, Question
from ..model.selection import Selection
from ..model.steps import (
    Doubt,
    Fork,
    NotMeasured,
    SearchReport,
    Step,
    StepKind,
    StepOutcome,
    largest_first,
    mark_undone,
)
from ..model.verdict import Outcome, Verdict
from ..results.contexts import outcomes_of
from ..results.journal import Journal
from ..system.console import say
from ..system.errors import BuildError, OutOfTime
from ..system.text import counted, one_line
from .culprits import STEPS_PROFILED, with_profile
from .positions.narrowing import Narrowing, Span
from .positions.questions import Outcomes, has_run, is_in_doubt
from .positions.unmeasured import MeasuredRevisions

_PROBE_ROUNDS = 2
# The survey is thinned to end within this share of a time budget, which leaves time for the changes that wait for it.
_SURVEY_SHARE = 3 / 4
# After this share, no more changes are looked for. The rest is for narrowing the last one, and for the profiles.
_LOOKING_SHARE = 19 / 20


class Search:
    """One search of a range.

    `on_compared` receives the old and the new commit, and each finished part. `on_step` receives a commit's step as
    soon as it is confirmed, and again with any further cases.
    """

    def __init__(
        self,
        lab: Lab,
        route: Route,
        cases: Sequence[Case],
        plan: Plan,
        journal: Journal | None = None,
        on_compared: Callable[[str, str, Comparison], None] | None = None,
        on_step: Callable[[Step], None] = lambda step: None,
    ) -> None:
        self.cases = {case.name: case for case in cases}
        self.narrowing = Narrowing(self._compare, [route.base.end] if route.base else [])
        self.narrowing.on_commit = self._announce
        self.revisions = MeasuredRevisions(route.commits)
        # What could not be searched, each in a sentence.
        self.omissions: list[str] = []
        # Set if Ctrl-C or a signal ended the search. The command raises it again once it has reported.
        self.interrupt: KeyboardInterrupt | None = None
        self._finished = True
        self._lab = lab
        self._route, self._commits = route, route.commits
        self._plan = plan
        self._survey_deadline = lab.now() + (plan.deadline - lab.now()) * _SURVEY_SHARE
        self._looking_deadline = lab.now() + (plan.deadline - lab.now()) * _LOOKING_SHARE
        self._journal = journal or Journal()
        self._on_compared, self._on_step = on_compared, on_step
        self._did_build: dict[str, bool] = {}
        self._measured: set[tuple[Question, str]] = set()
        # The last failure of each of the user's own benchmarks that failed on both sides of a probe.
        self._faults: dict[str, Outcome] = {}
        self._skip_reasons: dict[str, str] = {}
        self._ran: set[str] = set()

    @contextlib.contextmanager
    def stage(self) -> Iterator[None]:
        """Work that the time budget or an interrupt may end. The report then says that the search did not finish."""
        try:
            yield
        except OutOfTime:
            self._finished = False
        except KeyboardInterrupt as interrupt:
            self._finished, self.interrupt = False, interrupt
        finally:
            self._journal.flush()

    @contextlib.contextmanager
    def extra(self) -> Iterator[None]:
        """Work that only adds detail to a report. An interrupt ends it, and what was found still stands."""
        try:
            yield
        except KeyboardInterrupt as interrupt:
            self.interrupt = interrupt

    @property
    def has_time(self) -> bool:
        return not self.interrupt and self._lab.now() < self._plan.deadline

    @property
    def deadline(self) -> float:
        """It moves on by the time that installing releases takes."""
        return self._plan.deadline

    def seconds_to_survey(self) -> float:
        return self._survey_deadline - self._lab.now()

    def require_time_to_look(self) -> None:
        if self.interrupt or self._lab.now() > self._looking_deadline:
            raise OutOfTime

    def first_that_builds(self, start: int, last: int) -> int:
        """`last` if none before it does. A resumed search builds nothing to find that out. Raises OutOfTime."""
        probed = self._journal.probed_from()
        for position, commit in enumerate(self._commits[start:last], start):
            if commit in probed or self._builds(position):
                return position
            # It lies before the search, so the report does not count it as a build.
            del self._did_build[commit]
        return last

    def _builds(self, position: int) -> bool:
        commit = self._commits[position]
        if self.interrupt or self._lab.now() > self._plan.deadline:
            raise OutOfTime
        if commit not in self._did_build:
            started = self._lab.now()
            try:
                self._lab.build([self._target(commit)])
                self._did_build[commit] = True
            except BuildError as error:
                say(f"{error}\nStepping around it.")
                self._did_build[commit] = False
                self.revisions.unbuilt.add(commit)
            if self._lab.project.tracks_releases:
                self._postpone(self._lab.now() - started)
        return self._did_build[commit]

    def _postpone(self, seconds: float) -> None:
        self._plan = replace(self._plan, deadline=self._plan.deadline + seconds)
        self._survey_deadline += seconds
        self._looking_deadline += seconds

    def note_never_ran(self, names: Collection[str]) -> None:
        """A benchmark that is itself at fault leaves the search incomplete. A case that is skipped does not."""
        self.omissions += [f"{name} never ran: {self._faults[name].reason}" for name in names if name in self._faults]

    def report(self, ends: Collection[Outcome] = ()) -> SearchReport:
        """What was found so far, the largest step first. `ends` are the outcomes from end to end, if known."""
        by_side: dict[str | None, list[Step]] = defaultdict(list)
        for span, outcomes in sorted(self.narrowing.steps().items(), key=lambda item: (item[0].old, item[0].new)):
            step = self._step(span, outcomes.values())
            by_side[step.side].append(step)
        marked = (mark_undone(steps, () if side == "base" else ends) for side, steps in by_side.items())
        ordered = largest_first(step for steps in marked for step in steps)
        return SearchReport(
            steps=(*map(self._with_profile, ordered[:STEPS_PROFILED]), *ordered[STEPS_PROFILED:]),
            builds=len(self._did_build),
            finished=self._finished,
            undecided=tuple(
                Doubt(after=self._name(old), commit=self._name(new), case=outcome)
                for (old, new, _), outcome in self.narrowing.doubts().items()
            ),
            omissions=tuple(dict.fromkeys(self.omissions)),
            never_ran={name: reason for name, reason in self._skip_reasons.items() if name not in self._ran},
            revisions=len(set(self._commits)),
            not_measured=self._not_measured(),
            interrupted=self.interrupt is not None,
            fork=self._fork(),
        )

    def _announce(self, span: Span, outcomes: Outcomes) -> None:
        step, label = self._step(span, outcomes.values()), self._lab.history.label(self._commits[span.new])
        say(f"Found {label} in {counted(len(outcomes), 'case')}: {one_line(step.subject)}")
        self._on_step(step)

    def _not_measured(self) -> tuple[NotMeasured, ...]:
        breaks = defaultdict(list)
        for span, outcomes in self.narrowing.steps().items():
            for name in (name for name, outcome in outcomes.items() if outcome.verdict == Verdict.BROKEN):
                mended = (at for at in self.narrowing.mended.get(name, ()) if at > span.new)
                breaks[name].append(range(span.new, min(mended, default=len(self._commits))))
        # A case that never ran is reported by itself.
        names = self.cases.keys() - (self._skip_reasons.keys() - self._ran)
        gaps = self.revisions.gaps(names, self.narrowing.candidates, breaks)
        return tuple(NotMeasured(commit=self._name(at), position=at, reason=why) for at, why in gaps.items())

    def _step(self, span: Span, outcomes: Collection[Outcome]) -> Step:
        history, base = self._lab.history, self._route.base
        old, new = self._commits[span.old], self._commits[span.new]
        # Neighbours in a range need not be parent and child. Only a commit that differs from its parent is blamed.
        is_child = span.new - span.old == 1 and history.describe([old, new])[1].follows
        crosses_branches = base is not None and span.old <= base.end < span.new
        is_creep = span.kind == StepKind.CREEP and not crosses_branches
        kind = StepKind.COMMIT if is_child else StepKind.CREEP if is_creep else StepKind.RANGE
        cases = (StepOutcome(**dict(one), undone_by=self._mended_by(one, span.new)) for one in outcomes)
        step = Step.of(kind, history.name(old), history.name(new), history.subject(new), cases)
        if base is None or crosses_branches:
            return step
        return step.model_copy(update={"side": "base" if span.new <= base.end else "head"})

    def _mended_by(self, outcome: Outcome, position: int) -> str | None:
        end = min(leg.end for leg in self._route.legs if position <= leg.end)
        later = [at for at in self.narrowing.mended.get(outcome.name, ()) if position < at <= end]
        return self._name(min(later)) if later and outcome.verdict == Verdict.BROKEN else None

    def _fork(self) -> Fork | None:
        if self._route.base is None:
            return None
        (base, head), merge_base = map(self._name, self._route.ends), self._route.merge_base
        return Fork(base=base, head=head, merge_base=merge_base and self._lab.history.name(merge_base))

    def _name(self, position: int) -> str:
        return self._lab.history.name(self._commits[position])

    def _compare(self, purpose: Purpose, old: int, new: int, names: Collection[str]) -> dict[str, Outcome]:
        """Measure only what the journal does not know. Raises OutOfTime."""
        question = Question(purpose, self._commits[old], self._commits[new], self._plan.factor)
        known = self._answers(question)
        unknown = [name for name in names if name not in known]
        if unknown and purpose in (Purpose.PROBE, Purpose.VISIT):
            self.require_time_to_look()
        if unknown and self._builds(old) and self._builds(new):
            candidates = (self.narrowing.candidates[name] & self.revisions.read for name in unknown)
            self._measure(question, unknown, all(any(old < at <= new for at in one) for one in candidates))
        answers = {name: outcome for name, outcome in self._answers(question).items() if name in names}
        self.revisions.learn(old, new, answers)
        self._faults |= {
            name: one
            for name, one in answers.items()
            if one.verdict == Verdict.SKIPPED and one.incomplete and not one.machine_fault
        }
        faults = {one.reason for one in answers.values() if one.machine_fault}
        self.omissions += [f"Some cases were left out at some revisions, by {reason}" for reason in faults]
        self._skip_reasons |= {
            name: one.reason or "" for name, one in answers.items() if one.verdict == Verdict.SKIPPED
        }
        self._ran |= {name for name, one in answers.items() if has_run(one) or one.verdict == Verdict.BROKEN}
        return answers

    def _answers(self, question: Question) -> dict[str, Outcome]:
        """What an earlier run left in doubt is no answer, so that running again can settle it."""
        return {
            name: one
            for name, one in self._journal.answers(question).items()
            if name in self.cases and one.version == self.cases[name].version
            if (question, name) in self._measured or not one.machine_fault
            if question.purpose.is_rough or (question, name) in self._measured or not is_in_doubt(one)
        }

    def _measure(self, question: Question, names: list[str], all_run_edited_code: bool) -> None:
        base, head = self._target(question.old), self._target(question.new)
        say(f"{question.purpose} {base.label} to {head.label}: {counted(len(names), 'case')}")

        def save(part: Comparison) -> None:
            if findings := [
                finding for finding in part.findings if not (finding.ran_out_of_time or finding.was_interrupted)
            ]:
                if self._on_compared:
                    self._on_compared(question.old, question.new, part.with_findings(findings))
                self._journal.add(question, outcomes_of(self._lab.project, part.with_findings(findings)))

        self._measured.update((question, name) for name in names)
        plan = replace(self._plan, max_rounds=_PROBE_ROUNDS) if question.purpose.is_rough else self._plan
        # Tracing would only show again what the diffs have shown, or cost more than the round that it might save.
        plan = replace(plan, measures_all=plan.measures_all or all_run_edited_code or question.purpose == Purpose.TRY)
        # One plain benchmark's file may affect another's when it is imported, but an operator's does not.
        if all(self.cases[name].operator for name in names):
            plan = replace(plan, only_modules=tuple({self.cases[name].benchmark.module for name in names}))
        comparison = self._lab.compare((base, head), Selection.of(names), plan, save)
        if any(finding.ran_out_of_time for finding in comparison.findings):
            raise OutOfTime

    def _with_profile(self, step: Step) -> Step:
        if self.has_time:
            with self.extra():
                step = with_profile(self._lab, step, self.cases)
        return step

    def _target(self, commit: str) -> RevisionTarget:
        return RevisionTarget.at(self._lab.history, commit)
