"""Decides which case gets the next round, and when processes are replaced."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..model.comparison import Finding, Plan
from ..model.verdict import Side, Verdict
from ..stats.sequential import SequentialTest, begin_confirming
from ..system.errors import OutOfTime
from ..system.hardware import usable_cpus
from .pair import Pair, RoundOptions, SideFailed

# Under a time budget, cases join a batch until their first rounds have used this share of the time left.
_FIRST_ROUNDS_SHARE = 1 / 8
_SCREEN_ROUNDS_PER_PARENT = 3


class _Effort(NamedTuple):
    # The standard error to aim for in one round, as a share of the factor's margin.
    error_share: float
    # The time limit of one round, for a factor of 1.03 or more.
    seconds: float


_SCREEN_EFFORT, _CONFIRM_EFFORT = _Effort(0.5, 0.1), _Effort(0.33, 0.25)
_MAX_TIME_MULTIPLE = 10.0


@dataclass
class _CaseInProgress:
    finding: Finding
    test: SequentialTest

    @property
    def is_finished(self) -> bool:
        return bool(self.finding.failure or self.test.verdict)

    @property
    def wants_round(self) -> bool:
        return self.finding.failure is None and self.test.wants_round

    def update_finding(self) -> None:
        self.finding = replace(self.finding, verdict=self.test.verdict or Verdict.UNSURE, estimate=self.test.estimate)


class Schedule:
    """`on_finished` is called for each case as soon as it has its final verdict."""

    def __init__(self, pair: Pair, plan: Plan, on_finished: Callable[[Finding], None]) -> None:
        self._pair = pair
        self._plan = plan
        self._on_finished = on_finished
        self._random = random.Random(plan.seed)
        # The parents that listed the benchmarks have imported every file, so they are replaced like used ones.
        self._rounds_with_these_parents = _SCREEN_ROUNDS_PER_PARENT

    def run(self, unmeasured: Sequence[Finding]) -> list[Finding]:
        """Returns the final findings, in the same order."""
        cases = [_CaseInProgress(one, SequentialTest(one.factor, one.case.metric.is_exact)) for one in unmeasured]
        for case in cases:
            if case.is_finished:
                self._on_finished(case.finding)
        self._pair.set_deadline(self._plan.deadline)
        try:
            self._run_batches([case for case in cases if case.wants_round])
        except OutOfTime:
            for case in cases:
                if not case.is_finished:
                    case.finding = replace(case.finding, ran_out_of_time=True)
                    case.test.give_up()
                    case.update_finding()
                    self._on_finished(case.finding)
        return [case.finding for case in cases]

    def _run_batches(self, waiting: list[_CaseInProgress]) -> None:
        """Without a time budget, all cases form one batch."""
        rate_per_case = self._plan.false_alarm_rate / max(len(waiting), 1)
        while waiting:
            seconds = (self._plan.deadline - self._pair.now()) * _FIRST_ROUNDS_SHARE
            batch = self._one_round_each(waiting, seconds)
            waiting = waiting[len(batch) :]
            self._finish_stage(batch)
            begin_confirming([case.test for case in batch if not case.finding.failure], rate_per_case * len(batch))
            self._finish_stage(batch)

    def _finish_stage(self, batch: Sequence[_CaseInProgress]) -> None:
        while wanting := [case for case in batch if case.wants_round]:
            # Shuffled, so that no case always runs on the heap that one other case has left.
            self._one_round_each(self._random.sample(wanting, len(wanting)))

    def _one_round_each(self, cases: Sequence[_CaseInProgress], seconds: float = math.inf) -> list[_CaseInProgress]:
        """Give each case a round, in new processes, for at most this long. Returns the cases that got one."""
        self._replace_processes(cases[0])
        stop_at = self._pair.now() + seconds
        reached = []
        for case in cases:
            self._measure(case)
            reached.append(case)
            if case.is_finished:
                self._on_finished(case.finding)
            if self._pair.now() > stop_at:
                break
        return reached

    def _replace_processes(self, first: _CaseInProgress) -> None:
        # Children of one parent share its memory layout, and so may share a bias.
        # Every confirming round therefore has its own parents.
        if first.test.is_confirming or self._rounds_with_these_parents >= _SCREEN_ROUNDS_PER_PARENT:
            self._pair.new_parents(first.finding.cases)
            self._rounds_with_these_parents = 0
        else:
            self._pair.new_children(first.finding.cases)
        self._rounds_with_these_parents += 1

    def _measure(self, case: _CaseInProgress) -> None:
        try:
            result = self._pair.measure_round(case.finding.cases, self._round_options(case))
        except SideFailed as error:
            case.finding = case.finding.failed(error.side, error.failure)
            return
        case.finding = replace(case.finding, base_values=(*case.finding.base_values, result.base_value))
        case.test.add(result.log_ratio, result.error)
        if not case.is_finished and case.finding.rounds == self._plan.max_rounds:
            case.test.give_up()
        case.update_finding()

    def _round_options(self, case: _CaseInProgress) -> RoundOptions:
        effort = _CONFIRM_EFFORT if case.test.is_confirming else _SCREEN_EFFORT
        margin = math.log(case.finding.factor)
        # Halving the standard error takes four times as long.
        time_multiple = min(max(1.0, (math.log(1.03) / margin) ** 2), _MAX_TIME_MULTIPLE)
        injected, cpus = self._plan.injected_slowdowns, usable_cpus()
        return RoundOptions(
            first=Side(case.finding.rounds % 2),
            cpu=self._random.choice(cpus) if cpus else None,
            target_error=effort.error_share * margin,
            max_seconds=effort.seconds * time_multiple,
            times_base_alone=self._plan.times_base_alone,
            slowdowns=None if injected is None else (1.0, injected.get(case.finding.case.name, 1.0)),
        )
