"""`opwatch calibrate`: which factor this machine can hold, from runs whose right answer is known."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from .builds.build import Build
from .cases import Selection
from .check import Comparison, check
from .errors import OpwatchError
from .measure.paired import Plan
from .measure.runner import RunOptions
from .verdict import FASTER, SKIPPED, SLOWER, UNSURE

FACTORS = (1.2, 1.1, 1.05, 1.03, 1.02, 1.01)
_FOUND_SHARE, _UNSURE_SHARE = 0.95, 0.03
_INJECTED_SHARE = 0.25


@dataclass
class Calibration:
    factor: float
    false_alarms: int = 0
    injected: int = 0
    found: int = 0
    cases: int = 0
    unsure: int = 0
    # Of a run on identical code.
    seconds: float = 0.0

    @property
    def slowdown(self) -> float:
        """Just past what `same` rules out: 5% for a factor of 1.03."""
        return 1 + (self.factor - 1) * 5 / 3

    @property
    def holds(self) -> bool:
        finds = self.found >= _FOUND_SHARE * self.injected
        return not self.false_alarms and finds and self.unsure <= _UNSURE_SHARE * self.cases

    def count(self, comparison: Comparison, injected: set[str]) -> None:
        for finding in comparison.findings:
            if finding.verdict != SKIPPED:
                self.cases += 1
                self.unsure += finding.verdict == UNSURE
                if finding.case.name in injected:
                    self.injected += 1
                    self.found += finding.verdict == SLOWER
                else:
                    self.false_alarms += finding.verdict in (SLOWER, FASTER)


def calibrate(
    build: Build, selection: Selection, options: RunOptions, factors: list[float], runs: int
) -> Iterator[Calibration]:
    """From the largest factor down, until one does not hold."""
    chance = random.Random()
    for factor in sorted(factors, reverse=True):
        result = Calibration(factor)
        for _ in range(runs):
            identical = check(build, build, selection, options, Plan(factor))
            timed = [f.case.name for f in identical.findings if f.estimate and f.case.metric == "time"]
            if not timed:
                raise OpwatchError(f"No selected timing runs here: {identical.findings[0].reason}")
            result.count(identical, set())
            result.seconds += identical.seconds / runs
            names = set(chance.sample(timed, max(1, round(_INJECTED_SHARE * len(timed)))))
            plan = Plan(factor, injected=dict.fromkeys(names, result.slowdown))
            result.count(check(build, build, selection, options, plan), names)
        yield result
        if not result.holds:
            return
