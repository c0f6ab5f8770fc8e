"""The paired schedule: rounds of fresh processes, spent on the cases that are still undecided."""

import math
import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ..cases import Case
from ..verdict import BROKEN, FALSE_ALARM_RATE, SKIPPED, UNSURE, Estimate, Evidence, begin_confirming
from .pair import BASE, PairOptions, PairResult, SideEnded, measure_pair, usable_cpus
from .process import CaseEnded, OutOfTime
from .runner import Runner

# Under a time budget, cases join a batch while its first round has used less than this share of the time left.
_FIRST_ROUND_SHARE = 1 / 8
_MOST_PAIRS_IN_A_ROUND = 5


@dataclass(frozen=True)
class Plan:
    factor: float = 1.03
    # On the clock of time.monotonic.
    deadline: float = math.inf
    alarm_rate: float = FALSE_ALARM_RATE
    solo_levels: bool = False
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
        if self.trouble or not self.pairs:
            return None
        if self.evidence.found is None:
            low, high = self.pairs[0].extremes
            return Estimate(math.exp(self.pairs[0].log_ratio), math.exp(low), math.exp(high))
        return self.evidence.found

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
        self._rounds = 0
        self._start_up_seconds = 0.0
        self._pair_seconds: dict[int, float] = {}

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
                if not finding.trouble and finding.evidence.verdict is None:
                    finding.out_of_time = True
                    finding.evidence.give_up()
        finally:
            for runner in self._runners:
                runner.restart()

    def _rounds_while_wanted(self, batch: Sequence[Finding]) -> None:
        while wanting := [finding for finding in batch if finding.wants_round]:
            self._round(wanting)

    def _round(self, findings: Sequence[Finding], stop_at: float = math.inf) -> list[Finding]:
        """One more unit of evidence for each case. Returns the cases that it got to."""
        self._start_parents(findings[0])
        stop_at += self._start_up_seconds
        # With few cases left, starting the parents is most of a round, so each case gets several pairs.
        cost = sum(self._pair_seconds.get(id(finding), math.inf) for finding in findings)
        repeats = max(1, min(_MOST_PAIRS_IN_A_ROUND, round(self._start_up_seconds / cost)))
        reached = []
        for finding in findings:
            started = time.monotonic()
            try:
                pairs = [self._pair(finding, repeat) for repeat in range(repeats)]
            except SideEnded as trouble:
                finding.trouble = trouble
            else:
                finding.pairs += pairs
                finding.evidence.add(statistics.median(pair.log_ratio for pair in pairs))
            self._pair_seconds[id(finding)] = (time.monotonic() - started) / repeats
            reached.append(finding)
            self._on_progress()
            if time.monotonic() > stop_at:
                break
        return reached

    def _start_parents(self, finding: Finding) -> None:
        """All children of a parent share its memory layout, and with it a bias. So no parent serves twice."""
        self._rounds += 1
        if self._rounds == 1 and all(runner.is_running for runner in self._runners):
            return
        started = time.monotonic()
        # One hash seed for both, so that their dictionaries collide alike.
        variables = {"PYTHONHASHSEED": str(self._random.randrange(1, 2**32))}
        for runner, case in zip(self._runners, (finding.base, finding.head), strict=True):
            runner.restart(variables)
            runner.start_loading(case)
        for runner in self._runners:
            runner.finish_loading()
        self._start_up_seconds = time.monotonic() - started

    def _pair(self, finding: Finding, repeat: int) -> PairResult:
        cpus = usable_cpus()
        injected = self._plan.injected
        options = PairOptions(
            first=(self._rounds + repeat) % 2,
            cpu=self._random.choice(cpus) if cpus else None,
            solo_level=self._plan.solo_levels,
            stretch=None if injected is None else (1.0, injected.get(finding.case.name, 1.0)),
        )
        return measure_pair(self._runners, (finding.base, finding.head), options)
