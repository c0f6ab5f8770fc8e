"""Decides which cases get the next round. Every case gets a first round before any gets a second."""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..model.comparison import HEAD_NOT_TRIED, Finding, Plan
from ..model.verdict import Side
from ..stats.sequential import CONFIRM_LOOKS, begin_confirming, learn_scatter
from ..system.errors import OutOfTime
from ..system.hardware import usable_cpus
from .case_progress import CaseProgress
from .pair import Pair, RoundOptions, SideFailed

# The share of the false-alarm rate for the cases that their first round makes suspects, if there are any.
_SUSPECTS_SHARE = 1 / 2
# Under a time budget, a suspect goes before the other cases for this many rounds.
_ROUNDS_WITH_PRIORITY = CONFIRM_LOOKS[4]
_ROUNDS_TO_CONFIRM = CONFIRM_LOOKS[1]


class _Effort(NamedTuple):
    # The standard error to aim for in one round, as a share of the factor's margin.
    error_share: float
    # The time limit of one round, for a factor of 1.03 or more.
    seconds: float


_SCREEN_EFFORT, _CONFIRM_EFFORT = _Effort(0.5, 0.1), _Effort(0.33, 0.25)
_MAX_TIME_MULTIPLE = 10.0


class Schedule:
    """`on_finished` is called for each case as soon as it has its final verdict."""

    def __init__(
        self, pair: Pair, unmeasured: Sequence[Finding], plan: Plan, on_finished: Callable[[Finding], None]
    ) -> None:
        self._pair = pair
        self._cases = [CaseProgress(finding) for finding in unmeasured]
        self._plan = plan
        self._on_finished = on_finished
        self._random = random.Random(plan.seed)

    def run(self) -> list[Finding]:
        """Returns the final findings, in the order that they were given."""
        self._pair.set_deadline(self._plan.deadline)
        try:
            self._run_stages()
        except OutOfTime:
            for case in self._stop_unfinished(ran_out_of_time=True):
                self._on_finished(case.finding)
        return [case.finding for case in self._cases]

    def findings_after_interrupt(self) -> list[Finding]:
        self._stop_unfinished(was_interrupted=True)
        return [case.finding for case in self._cases]

    def _run_stages(self) -> None:
        for case in self._cases:
            if case.is_finished:
                self._finish(case)
        self._one_round_each(self._wanting())
        rate = self._plan.false_alarm_rate
        if suspects := [case.test for case in self._unfinished() if case.is_affected and case.test.is_suspect]:
            begin_confirming(suspects, rate * _SUSPECTS_SHARE)
            rate *= 1 - _SUSPECTS_SHARE
        while unfinished := self._unfinished():
            if not any(case.wants_round and not case.test.is_confirming for case in unfinished):
                begin_confirming((case.test for case in unfinished), rate)
            learn_scatter([case.test for case in self._cases])
            self._one_round_each(self._urgent() or self._wanting())

    def _unfinished(self) -> list[CaseProgress]:
        return [case for case in self._cases if not case.is_finished]

    def _wanting(self) -> list[CaseProgress]:
        """Shuffled, so that no case always follows the same one, or is always the one that a budget leaves out."""
        wanting = [case for case in self._cases if case.wants_round]
        groups = defaultdict(list)
        for case in self._random.sample(wanting, len(wanting)):
            groups[case.finding.case.setup_key].append(case)
        # Cases that can share a setup stay together. One that needs a process of its own would end the shared one.
        return [
            case
            for group in groups.values()
            for case in sorted(group, key=lambda case: not case.finding.case.shares_process)
        ]

    def _urgent(self) -> list[CaseProgress]:
        """Under a time budget: the cases that look slower, the worst first, as many as there is time to confirm."""
        seconds_left = self._plan.deadline - self._pair.now()
        if seconds_left == math.inf:
            return []
        urgent: list[CaseProgress] = []
        for case in sorted(self._wanting(), key=lambda case: -case.test.lean):
            test = case.test
            if test.lean > math.log(test.factor) and len(test.confirm_rounds) < _ROUNDS_WITH_PRIORITY:
                seconds_left -= case.round_seconds * _ROUNDS_TO_CONFIRM
                if urgent and seconds_left < 0:
                    break
                urgent.append(case)
        return urgent

    def _one_round_each(self, cases: Sequence[CaseProgress]) -> None:
        # Children of one parent share its memory layout, and so may share a bias.
        # The test needs independent rounds, so a case never has the same parents twice.
        # An operator's other metrics are exact, or far noisier than that bias, so new children will do for them.
        if any(case.finding.case.is_timing or not case.finding.case.operator for case in cases):
            self._pair.new_parents(cases[0].finding.cases)
        else:
            self._pair.end_children()
        for case in cases:
            started = self._pair.now()
            self._measure(case)
            case.round_seconds = self._pair.now() - started
            if case.is_finished:
                self._finish(case)

    def _measure(self, case: CaseProgress) -> None:
        try:
            case.add(self._pair.measure_round(case.finding.cases, self._round_options(case)))
        except SideFailed as error:
            case.fail(error.side, error.failure)
        is_left_out = self._plan.settles_only_unchanged and (case.is_affected or case.test.is_past_brief_looks)
        if not case.is_finished and (is_left_out or case.finding.rounds == self._plan.max_rounds):
            case.give_up()

    def _finish(self, case: CaseProgress) -> None:
        finding = case.finding
        if finding.head_failure == HEAD_NOT_TRIED:
            failure = self._pair.try_head(finding.head)
            is_at_fault = failure is not None and (failure.may_be_typo or not failure.is_skip)
            case.finding = replace(finding, head_failure=failure if is_at_fault else None)
        self._on_finished(case.finding)

    def _stop_unfinished(self, ran_out_of_time: bool = False, was_interrupted: bool = False) -> list[CaseProgress]:
        unfinished = self._unfinished()
        for case in unfinished:
            case.give_up()
            case.finding = replace(case.finding, ran_out_of_time=ran_out_of_time, was_interrupted=was_interrupted)
        return unfinished

    def _round_options(self, case: CaseProgress) -> RoundOptions:
        effort = _CONFIRM_EFFORT if case.test.is_confirming else _SCREEN_EFFORT
        margin = math.log(case.finding.factor)
        # Halving the standard error takes four times as long.
        time_multiple = min(max(1.0, (math.log(1.03) / margin) ** 2), _MAX_TIME_MULTIPLE)
        # A large change is plain without much precision.
        margin = max(margin, abs(case.test.lean) / 4) if case.test.is_confirming else margin
        injected, cpus = self._plan.injected_slowdowns, usable_cpus()
        change = self._pair.code_change
        return RoundOptions(
            traces=change is not None and change.is_worth_tracing and not case.finding.rounds,
            first=Side(case.finding.rounds % 2),
            cpu=self._random.choice(cpus) if cpus else None,
            target_error=effort.error_share * margin,
            max_seconds=effort.seconds * time_multiple,
            times_base_alone=self._plan.times_base_alone,
            slowdowns=None if injected is None else (1.0, injected.get(case.finding.case.name, 1.0)),
        )
