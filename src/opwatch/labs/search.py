"""Connects narrowing, which knows only positions in a range, to the revisions and cases of a lab."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from ..builds.targets import RevisionTarget
from ..model.case import Case
from ..model.comparison import Comparison, Plan
from ..model.selection import Selection
from ..model.steps import Step, largest_first, mark_undone
from ..model.verdict import Outcome
from ..results.journal import Journal, Question
from ..stats.narrowing import Narrowing, Purpose
from ..system.console import say
from ..system.errors import BuildError, OutOfTime
from ..system.text import counted
from .culprits import leading_functions
from .protocol import Lab

_PROBE_ROUNDS = 2
# The share of a time budget that the sweep may use. The rest is kept for narrowing what the sweep has seen.
_SWEEP_SHARE = 3 / 4
_STEPS_PROFILED = 5


class Search:
    """One search of a range. `on_compared` receives the old and the new commit, and each finished part."""

    def __init__(
        self,
        lab: Lab,
        commits: Sequence[str],
        cases: Sequence[Case],
        plan: Plan,
        journal: Journal | None = None,
        on_compared: Callable[[str, str, Comparison], None] | None = None,
    ) -> None:
        self.cases = {case.name: case for case in cases}
        self.narrowing = Narrowing(self.compare)
        self._lab = lab
        self._commits = commits
        self._plan = plan
        sweep_deadline = lab.now() + (plan.deadline - lab.now()) * _SWEEP_SHARE
        self._probe_plan = replace(plan, max_rounds=_PROBE_ROUNDS, deadline=sweep_deadline)
        self._journal = journal or Journal()
        self._on_compared = on_compared
        self._did_build: dict[str, bool] = {}

    @property
    def build_count(self) -> int:
        return len(self._did_build)

    def compare(self, purpose: Purpose, old: int, new: int, names: Collection[str]) -> dict[str, Outcome]:
        """Measure only what the journal does not know. Raises OutOfTime."""
        question = Question(purpose, self._commits[old], self._commits[new], self._plan.factor)
        unknown = [name for name in names if name not in self._answers(question)]
        if unknown and self._builds(question.old) and self._builds(question.new):
            self._measure(question, unknown)
        return {name: outcome for name, outcome in self._answers(question).items() if name in names}

    def narrow(self) -> bool:
        """Narrow every change that was added to `narrowing`. Returns False if the time budget ran out."""
        try:
            self.narrowing.run()
        except OutOfTime:
            return False
        return True

    def steps(self) -> tuple[Step, ...]:
        """What was found so far, the largest first."""
        history, steps = self._lab.history, []
        for span, outcomes in sorted(self.narrowing.steps().items(), key=lambda item: (item[0].old, item[0].new)):
            old, new = self._commits[span.old], self._commits[span.new]
            steps.append(
                Step.of(span.kind, history.name(old), history.name(new), history.subject(new), outcomes.values())
            )
        ordered = largest_first(mark_undone(steps))
        return (*map(self._with_profile, ordered[:_STEPS_PROFILED]), *ordered[_STEPS_PROFILED:])

    def _answers(self, question: Question) -> dict[str, Outcome]:
        answers = self._journal.answers(question).items()
        return {name: one for name, one in answers if name in self.cases and one.version == self.cases[name].version}

    def _builds(self, commit: str) -> bool:
        if self._lab.now() > self._plan.deadline:
            raise OutOfTime
        if commit not in self._did_build:
            try:
                self._lab.build([self._target(commit)])
                self._did_build[commit] = True
            except BuildError as error:
                say(f"{error}\nStepping around it.")
                self._did_build[commit] = False
        return self._did_build[commit]

    def _measure(self, question: Question, names: list[str]) -> None:
        base, head = self._target(question.old), self._target(question.new)
        say(f"{question.purpose} {base.label} to {head.label}: {counted(len(names), 'case')}")

        def save(part: Comparison) -> None:
            if findings := [finding for finding in part.findings if not finding.ran_out_of_time]:
                if self._on_compared:
                    self._on_compared(question.old, question.new, part.with_findings(findings))
                self._journal.add(question, (finding.outcome() for finding in findings))

        plan = self._probe_plan if question.purpose == Purpose.PROBE else self._plan
        comparison = self._lab.compare((base, head), Selection.of(names), plan, save)
        if any(finding.ran_out_of_time for finding in comparison.findings):
            raise OutOfTime

    def _with_profile(self, step: Step) -> Step:
        """Profile the step's largest change in time."""
        largest = next((one for one in step.cases if one.ratio and self.cases[one.name].is_timing), None)
        if largest is None or self._lab.now() >= self._plan.deadline:
            return step
        base, head = (self._target(self._lab.history.resolve(name)) for name in step.ends)
        profile = leading_functions(self._lab, (base, head), self.cases[largest.name], faster=largest.size < 0)
        return step.with_cases(
            one.model_copy(update={"profile": profile}) if one is largest else one for one in step.cases
        )

    def _target(self, commit: str) -> RevisionTarget:
        return RevisionTarget.at(self._lab.history, commit)
