"""The paired schedule: rounds of fresh processes, spent on the cases that are still undecided."""

import math
import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..cases import Case
from ..verdict import BROKEN, FALSE_ALARM_RATE, SKIPPED, UNSURE, Estimate, Evidence, begin_confirming
from .pair import BASE, PairOptions, PairResult, SideEnded, measure_pair, usable_cpus
from .process import CaseEnded, OutOfTime
from .runner import Runner

# Under a time budget, cases join a batch while its first round has used less than this share of the time left.
_FIRST_ROUND_SHARE = 1 / 8
_SCREEN_ROUNDS_FOR_EACH_PARENT = 3
# The standard error asked of one round, as a share of the factor's margin, and the seconds allowed at factor 1.03.
_SCREEN_EFFORT, _CONFIRM_EFFORT = (0.5, 0.1), (0.33, 0.25)


@dataclass(frozen=True)
class Plan:
    factor: float = 1.03
    # On the clock of time.monotonic.
    deadline: float = math.inf
    alarm_rate: float = FALSE_ALARM_RATE
    solo_levels: bool = False
    # For a rough look, which decides nothing that needs more rounds.
    most_rounds: int | None = None
    # For calibration: case name to the slowdown injected into the head.
    injected: Mapping[str, float] | None = None


@dataclass
class Finding:
    """One case on both sides, and what is known of it so far."""

    base: Case
    head: Case
    evidence: Evidence
    pairs: list[PairResult] = field(default_factory=list)
    trouble: SideEnded | None = None
    out_of_time: bool = False
    # The top lines of `explain`, for the worst findings.
    profile: list[dict[str, Any]] = field(default_factory=list)

    @property
    def case(self) -> Case:
        return self.head

    @property
    def verdict(self) -> str:
        if self.trouble:
            # With both sides in memory at once, the second may lack room through no fault of its own.
            return SKIPPED if self.trouble.side == BASE or self.trouble.ended.for_memory else BROKEN
        return self.evidence.verdict or UNSURE

    @property
    def estimate(self) -> Estimate | None:
        return None if self.trouble else self.evidence.found

    @property
    def level(self) -> float | None:
        return statistics.median(pair.level for pair in self.pairs) if self.pairs else None

    @property
    def reason(self) -> str | None:
        if self.trouble:
            ended = self.trouble.ended
            what = {"wrong": "wrong answer"}.get(ended.status, ended.status.replace("_", " "))
            return f"{'base' if self.trouble.side == BASE else 'head'}: {what}: {ended.reason}"
        if self.verdict != UNSURE:
            return None
        rounds = len(self.evidence.rounds)
        return (
            f"the time budget ran out after {rounds} rounds" if self.out_of_time else f"too noisy after {rounds} rounds"
        )

    @property
    def wants_round(self) -> bool:
        return self.trouble is None and self.evidence.wants_round

    @property
    def is_finished(self) -> bool:
        return bool(self.trouble or self.evidence.verdict)

    def run_out_of_time(self) -> None:
        if not self.is_finished:
            self.out_of_time = True
            self.evidence.give_up()

    def end(self, side: int, ended: CaseEnded) -> None:
        self.trouble = SideEnded(side, ended)


class Schedule:
    def __init__(
        self, runners: tuple[Runner, Runner], plan: Plan, on_progress: Callable[[], object] = lambda: None
    ) -> None:
        self._runners = runners
        self._plan = plan
        self._on_progress = on_progress
        self._random = random.Random()
        self._rounds_of_these_parents = 0

    def run(self, findings: Sequence[Finding]) -> None:
        waiting = [finding for finding in findings if finding.wants_round]
        rate_for_each = self._plan.alarm_rate / max(len(waiting), 1)
        for runner in self._runners:
            runner.deadline = self._plan.deadline
        try:
            while waiting:
                now = time.monotonic()
                batch = self._round(waiting, stop_at=now + (self._plan.deadline - now) * _FIRST_ROUND_SHARE)
                waiting = waiting[len(batch) :]
                self._rounds_while_wanted(batch)
                begin_confirming([f.evidence for f in batch if not f.trouble], rate_for_each * len(batch))
                self._rounds_while_wanted(batch)
        except OutOfTime:
            for finding in findings:
                finding.run_out_of_time()
        finally:
            for runner in self._runners:
                runner.restart()

    def _rounds_while_wanted(self, batch: Sequence[Finding]) -> None:
        while wanting := [finding for finding in batch if finding.wants_round]:
            # In a new order, so that no case always meets the heap that another one left.
            self._round(self._random.sample(wanting, len(wanting)))

    def _round(self, findings: Sequence[Finding], stop_at: float = math.inf) -> list[Finding]:
        """One more unit of evidence for each case. Returns the cases that it got to."""
        started = time.monotonic()
        self._start_processes(findings[0])
        stop_at += time.monotonic() - started
        reached = []
        for finding in findings:
            try:
                pair = self._pair(finding)
            except SideEnded as trouble:
                finding.trouble = trouble
            else:
                finding.pairs.append(pair)
                finding.evidence.add(pair.log_ratio, pair.error)
                if not finding.is_finished and len(finding.pairs) == self._plan.most_rounds:
                    finding.evidence.give_up()
            reached.append(finding)
            self._on_progress()
            if time.monotonic() > stop_at:
                break
        return reached

    def _start_processes(self, finding: Finding) -> None:
        """The children of one parent share its memory layout, and may share a bias. No alarm rests on two of them."""
        running = all(runner.is_running for runner in self._runners)
        self._rounds_of_these_parents += 1
        if (
            running
            and not finding.evidence.is_confirming
            and self._rounds_of_these_parents <= _SCREEN_ROUNDS_FOR_EACH_PARENT
        ):
            for runner in self._runners:
                runner.end_child()
            return
        self._rounds_of_these_parents = 1
        # One hash seed for both, so that their dictionaries collide alike.
        variables = {"PYTHONHASHSEED": str(self._random.randrange(1, 2**32))}
        for runner, case in zip(self._runners, (finding.base, finding.head), strict=True):
            runner.restart(variables)
            runner.start_loading(case)
        for runner in self._runners:
            runner.finish_loading()

    def _pair(self, finding: Finding) -> PairResult:
        evidence, injected, cpus = finding.evidence, self._plan.injected, usable_cpus()
        share, seconds = _CONFIRM_EFFORT if evidence.is_confirming else _SCREEN_EFFORT
        margin = math.log(evidence.factor)
        options = PairOptions(
            first=len(finding.pairs) % 2,
            cpu=self._random.choice(cpus) if cpus else None,
            precision=share * margin,
            seconds=seconds * min(max(1.0, (math.log(1.03) / margin) ** 2), 10.0),
            solo_level=self._plan.solo_levels,
            stretch=None if injected is None else (1.0, injected.get(finding.case.name, 1.0)),
        )
        return measure_pair(self._runners, (finding.base, finding.head), options)
