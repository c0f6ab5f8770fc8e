"""The two sides of a comparison, simulated."""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from opwatch.measure.pair import OnRound, RoundOptions, RoundRequest, RoundResult, SideFailed
from opwatch.model.case import Case
from opwatch.model.footprint import CodeChange, Footprint
from opwatch.model.measurement import Failure, RunContext
from opwatch.model.suite import Suite
from opwatch.model.verdict import Side
from opwatch.stats.values import log_increase
from opwatch.system.errors import OutOfTime

_ROUND_SECONDS = 0.05
_NEW_PARENTS_SECONDS = 0.5


@dataclass(frozen=True)
class Noise:
    """Standard deviations of the log ratio in a round of a timing, by source. Other values have no noise."""

    # From the round's own turns. This is the only part that the round itself can estimate.
    turns: float = 0.002
    # Drawn again for every pair of child processes.
    children: float = 0.003
    # Shared by all rounds of a case that have the same pair of parents.
    parents: float = 0.0


@dataclass
class VirtualClock:
    seconds: float = 0.0


class SimulatedPair:
    """`true_value` gives a side's value for a case, or its failure. `is_affected` stands in for footprints."""

    def __init__(
        self,
        labels: tuple[str, str],
        suite: Suite,
        true_value: Callable[[Side, Case], float | Failure],
        noise: Noise,
        clock: VirtualClock,
        chance: random.Random,
        is_affected: Callable[[Case], bool] | None = None,
    ) -> None:
        self.labels = labels
        self.code_change: CodeChange | None = None
        self.parents_started = 0
        self._is_affected = is_affected
        self._suite = suite
        self._true_value = true_value
        self._noise = noise
        self._clock = clock
        self._chance = chance
        self._deadline = math.inf
        self._parent_bias: dict[Case, float] = defaultdict(lambda: chance.gauss(0, noise.parents))

    def now(self) -> float:
        return self._clock.seconds

    def describe(self, seconds_to_compare_code: float | None) -> tuple[Suite, Suite]:
        self.code_change = CodeChange() if seconds_to_compare_code is not None and self._is_affected else None
        return self._suite, self._suite

    def contexts(self) -> tuple[RunContext, RunContext]:
        return RunContext(platform="simulated"), RunContext(platform="simulated")

    def set_deadline(self, deadline: float) -> None:
        self._deadline = deadline

    def begin_rounds(self, first_cases: tuple[Case, Case], needs_new_parents: bool) -> bool:
        if self.parents_started and not needs_new_parents:
            return False
        self._spend(_NEW_PARENTS_SECONDS)
        self._parent_bias.clear()
        self.parents_started += 1
        return True

    def try_head(self, case: Case) -> Failure | None:
        value = self._true_value(Side.HEAD, case)
        return value if isinstance(value, Failure) else None

    def measure_round(self, cases: tuple[Case, Case], options: RoundOptions) -> RoundResult:
        self._spend(_ROUND_SECONDS)
        values = []
        for side, slowdown in zip(Side, options.slowdowns or (1.0, 1.0), strict=True):
            value = self._true_value(side, cases[side])
            if isinstance(value, Failure):
                raise SideFailed(side, value)
            values.append(value * slowdown)
        case, (base, head) = cases[Side.HEAD], values
        footprint = Footprint(self._is_affected(case)) if options.traces and self._is_affected else None
        if not case.is_timing:
            return RoundResult(log_increase(base, head), None, base, head, footprint)
        noise = self._parent_bias[case] + self._chance.gauss(0, math.hypot(self._noise.turns, self._noise.children))
        return RoundResult(math.log(head / base) + noise, self._noise.turns, base, footprint=footprint)

    def choose_for_lanes(self, requests: Sequence[RoundRequest]) -> list[RoundRequest]:
        return []

    def measure_in_lanes(self, requests: Sequence[RoundRequest], on_round: OnRound) -> None:
        raise AssertionError("a simulated machine has one core")

    def _spend(self, seconds: float) -> None:
        self._clock.seconds += seconds
        if self._clock.seconds > self._deadline:
            raise OutOfTime
