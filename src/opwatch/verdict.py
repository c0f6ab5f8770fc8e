"""Pure statistics: log ratios in, verdicts out. docs/method.md derives the error rates."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import stdtrit

FALSE_ALARM_RATE = 0.01
LEVEL = 0.95

# A case is looked at only after these numbers of rounds, so the errors of all looks add up to a known total.
SCREEN_LOOKS = (3, 4, 6)
CONFIRM_LOOKS = (2, 4, 6, 8, 11, 15, 20, 28)
_ALARM_LOOKS = CONFIRM_LOOKS[1:]
_SCREEN_ERROR = 0.01
_CONFIRM_ERROR = (1 - LEVEL - len(SCREEN_LOOKS) * _SCREEN_ERROR) / len(CONFIRM_LOOKS)
_ROUNDS_FOR_EACH_TRIM = 7
# What the scatter within rounds says about the scatter between them counts as this many rounds.
_PRIOR_ROUNDS = 4
_PROCESS_BIAS, _EXACT_BIAS = 0.005, 0.0005

SLOWER, FASTER, SAME, UNSURE, BROKEN, SKIPPED = "slower", "faster", "same", "unsure", "broken", "skipped"


@dataclass(frozen=True)
class Estimate:
    """A ratio of new over old, with its interval."""

    ratio: float
    low: float
    high: float


def turn_log_ratios(first: Sequence[float], second: Sequence[float]) -> np.ndarray:
    """Log of second over first, for turns taken alternately. Each meets both neighbours, so drift cancels."""
    a, b = np.log(first), np.log(second)
    return np.concatenate([b - a, b[:-1] - a[1:]])


def median_and_error(log_ratios: Sequence[float] | np.ndarray) -> tuple[float, float]:
    """The standard error is read off the order statistics. Each turn is in two ratios, so half of them count."""
    ordered = sorted(log_ratios)
    count = len(ordered)
    reach = min(math.sqrt(2 / count), 0.5)
    outside = int((0.5 - reach) * count)
    error = (ordered[-1 - outside] - ordered[outside]) / (2 * reach) * 0.5 / math.sqrt(count / 2)
    return float(statistics.median(ordered)), float(error)


def estimate(log_ratios: Sequence[float], error_rate: float, prior_variance: float | None = None) -> Estimate:
    """A trimmed mean with its two-sided Tukey-McLaughlin interval: Student's, until there is enough to trim.

    With a prior variance it is the moderated interval, which few rounds can neither inflate nor collapse.
    """
    values = np.sort(log_ratios)
    count = len(values)
    cut = count // _ROUNDS_FOR_EACH_TRIM
    kept = values[cut : count - cut]
    squares = count * float(np.clip(values, kept[0], kept[-1]).var())
    degrees = len(kept) - 1
    if prior_variance is not None:
        squares, degrees = squares + _PRIOR_ROUNDS * prior_variance, degrees + _PRIOR_ROUNDS
    centre = float(kept.mean())
    reach = min(-float(stdtrit(degrees, error_rate / 2)) * math.sqrt(squares / degrees / len(kept)), 20.0)
    return Estimate(math.exp(centre), math.exp(centre - reach), math.exp(centre + reach))


def is_change(found: Estimate, factor: float) -> str | None:
    if found.low > 1 and found.ratio > factor:
        return SLOWER
    return FASTER if found.high < 1 and found.ratio < 1 / factor else None


def is_same(found: Estimate, factor: float) -> bool:
    bound = 1 + 1.5 * (factor - 1)
    return 1 / bound < found.low and found.high < bound and 1 / factor <= found.ratio <= factor


@dataclass
class Evidence:
    """The sequential test of one case. It gets one log ratio a round, each from processes of its own."""

    factor: float
    # A count of bytes, say, which has no noise to average.
    is_exact: bool = False
    screen: list[float] = field(default_factory=list)
    fresh: list[float] = field(default_factory=list)
    # Each round's own standard error, where it has one.
    errors: list[float] = field(default_factory=list)
    # This case's share of the run's false-alarm rate. It has one only once the screen has let it through.
    alarm_rate: float | None = None
    verdict: str | None = None
    found: Estimate | None = None

    @property
    def rounds(self) -> list[float]:
        return self.screen + self.fresh

    @property
    def wants_round(self) -> bool:
        if self.verdict is not None or self.is_confirming:
            return self.verdict is None
        # More screening is wasted on a case that already looks changed.
        looks_changed = self.found is not None and abs(math.log(self.found.ratio)) > math.log(self.factor)
        return len(self.screen) < SCREEN_LOOKS[-1] and not looks_changed

    @property
    def is_confirming(self) -> bool:
        return self.alarm_rate is not None

    def add(self, log_ratio: float, error: float | None) -> None:
        if error is not None or self.is_exact:
            self.errors.append(error or 0.0)
        if self.alarm_rate is None:
            self.screen.append(log_ratio)
            if len(self.screen) in SCREEN_LOOKS or self.is_exact:
                self._look_for_sameness(_SCREEN_ERROR)
        else:
            self.fresh.append(log_ratio)
            if len(self.fresh) in CONFIRM_LOOKS:
                self._look_for_change(self.alarm_rate)

    def _look_for_sameness(self, error_rate: float) -> None:
        self.found = estimate(self.rounds, error_rate, self._prior_variance)
        if is_same(self.found, self.factor):
            self.verdict = SAME

    @property
    def _prior_variance(self) -> float | None:
        bias = _EXACT_BIAS if self.is_exact else _PROCESS_BIAS
        return statistics.median(self.errors) ** 2 + bias**2 if self.errors else None

    def _look_for_change(self, alarm_rate: float) -> None:
        self._look_for_sameness(_CONFIRM_ERROR)
        change = is_change(self.found, self.factor) if self.found else None
        # Only rounds made after the case was singled out count towards an alarm.
        strict = estimate(self.fresh, 2 * alarm_rate / len(_ALARM_LOOKS))
        if change and len(self.fresh) in _ALARM_LOOKS and is_change(strict, self.factor) == change:
            self.verdict = change
        elif self.verdict is None and len(self.fresh) == CONFIRM_LOOKS[-1]:
            # Show the interval that held the alarm back.
            self.verdict, self.found = UNSURE, strict if change else self.found

    def give_up(self) -> None:
        """Out of time. Whatever it looks like, it is not decided."""
        self.verdict = UNSURE
        if self.errors or len(self.rounds) > 1:
            self.found = estimate(self.rounds, _CONFIRM_ERROR, self._prior_variance)


def begin_confirming(screened: Sequence[Evidence], alarm_rate: float) -> None:
    """Share the rate among the cases that the screen left undecided."""
    suspects = [evidence for evidence in screened if evidence.verdict is None]
    for evidence in suspects:
        evidence.alarm_rate = alarm_rate / len(suspects)
