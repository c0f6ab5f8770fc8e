"""Decides which cases get the next round. Every case gets a first round before any gets a second."""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from ..model.comparison import HEAD_NOT_TRIED, Finding, Plan
from ..model.verdict import Side
from ..stats.sequential import CONFIRM_LOOKS, SCREEN_LOOKS, begin_confirming, learn_scatter
from ..system.errors import OutOfTime
from ..system.hardware import usable_cpus
from .case_progress import CaseProgress
from .pair import RoundOptions, RoundRequest, RoundResult, ScheduledPair, SideFailed, attempt

# The share of the false-alarm rate for the test by size, which every case takes.
_SIZE_SHARE = 1 / 4
# The share of the rest for the cases that their first round makes suspects, if there are any.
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
_ERROR_SHARE_OF_BIAS = 0.7
# What a round is assumed to take until one has been timed.
_FIRST_ROUND_SECONDS = 0.05
# The time for the postponed cases, as a share of what the others took.
_PATIENCE = 1 / 2


class Schedule:
    """`on_news` is called for a case after each round that leaves it undecided, and once when it is finished."""

    def __init__(
        self, pair: ScheduledPair, unmeasured: Sequence[Finding], plan: Plan, on_news: Callable[[CaseProgress], None]
    ) -> None:
        self._pair = pair
        size_alarm_rate = _SIZE_SHARE * plan.false_alarm_rate / max(1, len(unmeasured))
        self._cases = [CaseProgress(finding, size_alarm_rate, plan) for finding in unmeasured]
        # The cases whose turn it is.
        self._active: list[CaseProgress] = []
        # After this time, a postponed single value gets more rounds only if it looks slower.
        self._end_of_patience = math.inf
        self._plan = plan
        self._on_news = on_news
        self._random = random.Random(plan.seed)

    def run(self) -> list[Finding]:
        """Returns the final findings, in the order that they were given."""
        self._pair.set_deadline(self._plan.deadline)
        try:
            self._run_in_order()
        except OutOfTime:
            for case in self._stop_unfinished(ran_out_of_time=True):
                self._on_news(case)
        return [case.finding for case in self._cases]

    def findings_after_interrupt(self) -> list[Finding]:
        self._stop_unfinished(was_interrupted=True)
        return [case.finding for case in self._cases]

    def _run_in_order(self) -> None:
        postponed = [case for case in self._cases if case.finding.case.metric.name in self._plan.postponed_metrics]
        started, main = self._pair.now(), [case for case in self._cases if case not in postponed]
        self._run_stages(main)
        if main:
            self._end_of_patience = self._pair.now() + _PATIENCE * (self._pair.now() - started)
        for case in postponed:
            case.values_in_store = sum(one.finding.rounds for one in main)
        self._run_stages(postponed)

    def _run_stages(self, cases: list[CaseProgress]) -> None:
        if not cases:
            return
        self._active = cases
        for case in cases:
            if case.is_finished:
                self._finish(case)
        self._one_round_each(self._wanting())
        rate = (1 - _SIZE_SHARE) * self._plan.false_alarm_rate * len(cases) / len(self._cases)
        if suspects := [case.test for case in self._unfinished() if case.is_affected and case.test.is_suspect]:
            begin_confirming(suspects, rate * _SUSPECTS_SHARE)
            rate *= 1 - _SUSPECTS_SHARE
        while unfinished := self._unfinished():
            if not any(case.wants_round and not case.test.is_confirming for case in unfinished):
                begin_confirming((case.test for case in unfinished), rate)
            learn_scatter([case.test for case in self._cases])
            self._one_round_each(self._urgent() or self._wanting())

    def _unfinished(self) -> list[CaseProgress]:
        return [case for case in self._active if not case.is_finished]

    def _wanting(self) -> list[CaseProgress]:
        """Shuffled, so that no case always follows the same one, or is always the one that a budget leaves out."""
        wanting = [case for case in self._active if case.wants_round]
        groups = defaultdict(list)
        for case in self._random.sample(wanting, len(wanting)):
            groups[case.finding.case.setup_key].append(case)
        # Each device's cases stay together, because every return to the GPU costs a new context.
        by_devices = defaultdict(list)
        for group in groups.values():
            by_devices[tuple(case.device for case in group[0].finding.cases)].append(group)
        # So do cases that can share a setup. One that needs a process of its own would end the shared one.
        # Timings go first, because they leave the operator warm for the other metrics.
        return [
            case
            for group in chain(*by_devices.values())
            for case in sorted(
                group, key=lambda one: (not one.finding.case.shares_process, not one.finding.case.is_timing)
            )
        ]

    def _urgent(self) -> list[CaseProgress]:
        """Under a time budget: the cases that look slower, the worst first, as many as there is time to confirm."""
        seconds_left = self._plan.deadline - self._pair.now()
        # While there is time for all, rounds of their own would only cost more imports.
        if seconds_left > SCREEN_LOOKS[-1] * sum(case.round_seconds for case in self._active if case.wants_round):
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
        progress = {self._request(case): case for case in cases}

        def on_round(request: RoundRequest, result: RoundResult | SideFailed, seconds: float) -> None:
            self._add(progress.pop(request), result, seconds, shares_parents=False)

        in_lanes = self._pair.choose_for_lanes(list(progress))
        taken = set(in_lanes)
        others = [request for request in progress if request not in taken]
        # The kind that holds the most urgent case goes first.
        if others and progress[others[0]] is cases[0]:
            self._one_after_another({request: progress.pop(request) for request in others})
        if in_lanes:
            self._pair.measure_in_lanes(in_lanes, on_round)
        if progress:
            self._one_after_another(progress)

    def _one_after_another(self, cases: Mapping[RoundRequest, CaseProgress]) -> None:
        # Children of one parent share its memory layout, and so may share a bias. New parents cost their imports.
        needs_new = any(case.needs_new_parents for case in cases.values())
        are_new = self._pair.begin_rounds(next(iter(cases)).cases, needs_new)
        for request, case in cases.items():
            started = self._pair.now()
            result = attempt(self._pair.measure_round, request.cases, request.options)
            self._add(case, result, self._pair.now() - started, shares_parents=not are_new)

    def _add(self, case: CaseProgress, result: RoundResult | SideFailed, seconds: float, shares_parents: bool) -> None:
        case.round_seconds = seconds
        case.seconds_spent += seconds
        if isinstance(result, SideFailed):
            case.fail(result.side, result.failure)
        else:
            case.add(result, shares_parents)
        if not case.is_finished and (self._has_had_rough_look(case) or self._has_outlasted_patience(case)):
            case.give_up()
        if case.is_finished:
            self._finish(case)
        else:
            self._on_news(case)

    def _has_outlasted_patience(self, case: CaseProgress) -> bool:
        test = case.test
        is_harmless = len(test.rounds) >= SCREEN_LOOKS[0] and test.lean <= math.log(test.factor)
        return is_harmless and not case.finding.case.is_timing and self._pair.now() > self._end_of_patience

    def _has_had_rough_look(self, case: CaseProgress) -> bool:
        if self._plan.max_rounds is None:
            return False
        # A further round only weeds out flukes among the values that come near the factor.
        is_plain = case.test.is_exact or abs(case.test.lean) < math.log(case.finding.factor) / 2
        return is_plain or case.finding.rounds == self._plan.max_rounds

    def _finish(self, case: CaseProgress) -> None:
        finding = case.finding
        if finding.head_failure == HEAD_NOT_TRIED:
            failure = self._pair.try_head(finding.head)
            is_at_fault = failure is not None and (failure.may_be_typo or not failure.is_skip)
            case.finding = replace(finding, head_failure=failure if is_at_fault else None)
        self._on_news(case)

    def _stop_unfinished(self, ran_out_of_time: bool = False, was_interrupted: bool = False) -> list[CaseProgress]:
        unfinished = [case for case in self._cases if not case.is_finished]
        for case in unfinished:
            case.give_up()
            case.finding = replace(case.finding, ran_out_of_time=ran_out_of_time, was_interrupted=was_interrupted)
        return unfinished

    def _request(self, case: CaseProgress) -> RoundRequest:
        return RoundRequest(case.finding.cases, self._round_options(case), case.round_seconds or _FIRST_ROUND_SECONDS)

    def _round_options(self, case: CaseProgress) -> RoundOptions:
        effort = _CONFIRM_EFFORT if case.test.is_confirming else _SCREEN_EFFORT
        margin = math.log(case.finding.factor)
        # Halving the standard error takes four times as long.
        time_multiple = min(max(1.0, (math.log(1.03) / margin) ** 2), _MAX_TIME_MULTIPLE)
        # A large change is plain without much precision.
        if case.test.is_confirming and case.test.precision is None:
            margin = max(margin, abs(case.test.lean) / 4)
        injected, cpus = self._plan.injected_slowdowns, usable_cpus()
        change = self._pair.code_change
        return RoundOptions(
            traces=change is not None and change.is_worth_tracing and not case.finding.rounds,
            first=Side(case.finding.rounds % 2),
            cpu=self._random.choice(cpus) if cpus else None,
            # Once a round is more precise than its processes are alike, time is better spent on new processes.
            target_error=max(effort.error_share * margin, _ERROR_SHARE_OF_BIAS * case.test.process_bias),
            max_seconds=effort.seconds * time_multiple,
            lean=case.test.lean if case.finding.rounds else None,
            times_base_alone=self._plan.times_base_alone,
            times_page_faults=self._plan.times_page_faults,
            slowdowns=None if injected is None else (1.0, injected.get(case.finding.case.name, 1.0)),
        )
