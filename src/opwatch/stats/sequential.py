"""The sequential test that turns the rounds of one case into a verdict.

It has two stages. The screen settles the cases that are clearly unchanged. Confirming gives the rest new rounds, and
only those can show a change.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..model.verdict import LEVEL, Estimate, Verdict
from .estimators import estimate

# A case is tested only after these numbers of rounds, so the error rates of all looks add up to a known total.
SCREEN_LOOKS = (3, 4, 6)
CONFIRM_LOOKS = (2, 4, 6, 8, 11, 15, 20, 28)
_LOOKS_FOR_CHANGE = CONFIRM_LOOKS[1:]
_SCREEN_ERROR_RATE = 0.01
_CONFIRM_ERROR_RATE = (1 - LEVEL - len(SCREEN_LOOKS) * _SCREEN_ERROR_RATE) / len(CONFIRM_LOOKS)
# How far one process is assumed to be off, as a log ratio, even when its own turns agree.
_PROCESS_BIAS = 0.005
_EXACT_PROCESS_BIAS = 0.0005
# The verdict `same` rules out a change of this many times the factor's margin.
_SAME_MARGINS = 1.5


def change_shown_by(found: Estimate, factor: float) -> Verdict | None:
    if found.low > 1 and found.ratio > factor:
        return Verdict.SLOWER
    return Verdict.FASTER if found.high < 1 and found.ratio < 1 / factor else None


def shows_no_change(found: Estimate, factor: float) -> bool:
    bound = 1 + _SAME_MARGINS * (factor - 1)
    return 1 / bound < found.low and found.high < bound and 1 / factor <= found.ratio <= factor


@dataclass
class SequentialTest:
    """Takes one log ratio from each round, until it has a verdict."""

    factor: float
    # Whether the values have no noise to average, as with a count of bytes.
    is_exact: bool = False
    screen_rounds: list[float] = field(default_factory=list)
    confirm_rounds: list[float] = field(default_factory=list)
    # The standard error of each round that has one.
    round_errors: list[float] = field(default_factory=list)
    # This case's share of the run's false-alarm rate. It is set when confirming begins.
    false_alarm_rate: float | None = None
    verdict: Verdict | None = None
    estimate: Estimate | None = None

    @property
    def rounds(self) -> list[float]:
        return self.screen_rounds + self.confirm_rounds

    @property
    def is_confirming(self) -> bool:
        return self.false_alarm_rate is not None

    @property
    def wants_round(self) -> bool:
        """Whether the current stage needs another round."""
        if self.verdict is not None or self.is_confirming:
            return self.verdict is None
        # More screening would be wasted on a case that already looks changed.
        looks_changed = self.estimate is not None and abs(math.log(self.estimate.ratio)) > math.log(self.factor)
        return len(self.screen_rounds) < SCREEN_LOOKS[-1] and not looks_changed

    def add(self, log_ratio: float, error: float | None) -> None:
        if error is not None or self.is_exact:
            self.round_errors.append(error or 0.0)
        if self.false_alarm_rate is None:
            self.screen_rounds.append(log_ratio)
            if len(self.screen_rounds) in SCREEN_LOOKS or self.is_exact:
                self._test_for_no_change(_SCREEN_ERROR_RATE)
        else:
            self.confirm_rounds.append(log_ratio)
            if len(self.confirm_rounds) in CONFIRM_LOOKS:
                self._test_for_change(self.false_alarm_rate)

    def give_up(self) -> None:
        """Stop without a decision, whatever the rounds so far suggest."""
        self.verdict = Verdict.UNSURE
        if self.round_errors or len(self.rounds) > 1:
            self.estimate = estimate(self.rounds, _CONFIRM_ERROR_RATE, self._prior_variance)

    @property
    def _prior_variance(self) -> float | None:
        bias = _EXACT_PROCESS_BIAS if self.is_exact else _PROCESS_BIAS
        return statistics.median(self.round_errors) ** 2 + bias**2 if self.round_errors else None

    def _test_for_no_change(self, error_rate: float) -> None:
        self.estimate = estimate(self.rounds, error_rate, self._prior_variance)
        if shows_no_change(self.estimate, self.factor):
            self.verdict = Verdict.SAME

    def _test_for_change(self, false_alarm_rate: float) -> None:
        self._test_for_no_change(_CONFIRM_ERROR_RATE)
        change = change_shown_by(self.estimate, self.factor) if self.estimate else None
        # The screen chose this case because it looked changed, so its rounds would bias this test.
        strict = estimate(self.confirm_rounds, 2 * false_alarm_rate / len(_LOOKS_FOR_CHANGE))
        count = len(self.confirm_rounds)
        if change and count in _LOOKS_FOR_CHANGE and change_shown_by(strict, self.factor) == change:
            self.verdict = change
        elif self.verdict is None and count == CONFIRM_LOOKS[-1]:
            # If only the strict interval shows no change, report that one, since it is the reason for `unsure`.
            self.verdict, self.estimate = Verdict.UNSURE, strict if change else self.estimate


def begin_confirming(screened: Sequence[SequentialTest], false_alarm_rate: float) -> None:
    """Share the false-alarm rate among the tests that the screen left undecided."""
    undecided = [test for test in screened if test.verdict is None]
    for test in undecided:
        test.false_alarm_rate = false_alarm_rate / len(undecided)
