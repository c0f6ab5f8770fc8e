"""The sequential test that turns the rounds of one case into a verdict.

It has two stages. The screen settles the cases that are clearly unchanged. Confirming gives the rest new rounds, and
only those can show a small change. A change that is far larger than any noise needs fewer rounds, in either stage.
"""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import scipy

from ..model.verdict import LEVEL, PARENT_BIAS, Estimate, Verdict
from .estimators import chance_of_size, estimate

# A case is tested only after these numbers of rounds, so the error rates of all looks add up to a known total.
SCREEN_LOOKS = (3, 4, 6)
CONFIRM_LOOKS = (2, 4, 6, 8, 11, 15, 20, 28)
_LOOKS_FOR_CHANGE = CONFIRM_LOOKS[1:]
# Code that takes one of two speeds in each process can make three rounds agree in 1 run in 64, whatever their size.
_LOOKS_FOR_SIZE = SCREEN_LOOKS[1:]
_SCREEN_ERROR_RATE = 0.01
_CONFIRM_ERROR_RATE = (1 - LEVEL - len(SCREEN_LOOKS) * _SCREEN_ERROR_RATE) / len(CONFIRM_LOOKS)
# The least that a pair of processes is assumed to be off by, as a log ratio, even when its own turns agree.
_PROCESS_BIAS = 0.005
_EXACT_PROCESS_BIAS = 0.0005
# A single round says nothing about that bias, so it is assumed to be large.
_UNKNOWN_PROCESS_BIAS = 0.03
# What is assumed for a round that has one value of each side, and so no standard error.
_UNKNOWN_NOISE = 0.1
# Beside a factor this large, that is small.
_COARSE_FACTOR = 1.2
# Two speeds that are equally likely make this many pairs of parents agree on a slowdown in 1 run in 256.
_AGREEING_PARENTS = 4
# For a smaller change than this, the wider interval would cost more rounds than the parents do.
_BIASES_IN_CLEAR_CHANGE = 5
# A large change stops early only if its interval reaches no further than this share of it, in logs.
_WIDTH_FOR_SIZE = 1 / 3
# How many cases it takes to learn from a run how much its rounds scatter.
_CASES_TO_LEARN_FROM = 16
# The verdict `same` rules out a change of this many times the factor's margin.
_SAME_MARGINS = 1.5
# A small change is one of less than this many margins, and this ratio.
_SMALL_MARGINS, _SMALL_RATIO = 3, 1.1
# Where small changes may be left undecided: the rounds for a case that is plainly small, and for any other.
_ROUNDS_FOR_SMALL, CONFIRM_ROUNDS_FOR_SMALL = SCREEN_LOOKS[1], CONFIRM_LOOKS[4]
# A ratio this far past the factor looks slower, however noisy its rounds are.
_GROSS_RATIO = 1.2
# Turns a median absolute deviation into the standard deviation of a normal distribution.
_SIGMA_PER_MAD = 1.4826


def _lies_within(found: Estimate, bound: float) -> bool:
    return 1 / bound < found.low and found.high < bound


def shows_no_change(found: Estimate, factor: float) -> bool:
    return _lies_within(found, 1 + _SAME_MARGINS * (factor - 1)) and 1 / factor <= found.ratio <= factor


def small_change_bound(factor: float) -> float:
    return min(1 + _SMALL_MARGINS * (factor - 1), _SMALL_RATIO)


def shows_small_change_at_most(found: Estimate, factor: float) -> bool:
    return _lies_within(found, small_change_bound(factor))


@dataclass
class SequentialTest:
    """Takes one log ratio from each round, until it has a verdict. A positive log ratio is worse."""

    factor: float
    # Whether the values have no noise to average, as with a count of bytes.
    is_exact: bool = False
    # This case's share of the false-alarm rate for the test by size.
    size_alarm_rate: float = 0.0
    # Whether a case that is slow to decide may end as `unsure` if its change looks small.
    leaves_small_changes: bool = False
    # As in `Plan`.
    precision: float | None = None
    shared_bias: float = PARENT_BIAS
    screen_rounds: list[float] = field(default_factory=list)
    confirm_rounds: list[float] = field(default_factory=list)
    # The rounds that had parent processes of their own.
    independent_rounds: list[float] = field(default_factory=list)
    # The standard error of each round that has one.
    round_errors: list[float] = field(default_factory=list)
    # This case's share of the run's false-alarm rate. It is set when confirming begins.
    false_alarm_rate: float | None = None
    # The variance between rounds in this run, as a multiple of what was expected. None until that is known.
    scatter: float | None = None
    verdict: Verdict | None = None
    estimate: Estimate | None = None
    # Set with the verdict `unsure`: whether the rounds point to a slowdown all the same.
    looks_slower: bool = False
    # The verdict that it has reached, while further rounds only narrow its interval.
    _held_back: Verdict | None = None

    @property
    def rounds(self) -> list[float]:
        return self.screen_rounds + self.confirm_rounds

    @property
    def is_confirming(self) -> bool:
        return self.false_alarm_rate is not None

    @property
    def wants_round(self) -> bool:
        """Whether the current stage needs another round."""
        if self.verdict is not None or self.is_confirming or self._held_back:
            return self.verdict is None
        # More screening would be wasted on a case that already looks changed.
        looks_changed = self.estimate is not None and abs(math.log(self.estimate.ratio)) > math.log(self.factor)
        return len(self.screen_rounds) < SCREEN_LOOKS[-1] and not looks_changed

    @property
    def lean(self) -> float:
        """The median log ratio so far."""
        return statistics.median(self.rounds) if self.rounds else 0.0

    @property
    def is_suspect(self) -> bool:
        """Whether the rounds so far are past the factor by more than their own noise, in either direction."""
        noise = math.sqrt(self.expected_variance or 0)
        return self.verdict is None and abs(self.lean) > math.log(self.factor) + noise

    def can_share_parents(self, are_known_alike: bool) -> bool:
        """Whether the bias of two parent processes is too small to matter to the next round.

        Unknown code may pick a speed as it is imported, so several pairs of parents must first have agreed.
        """
        margin, own = math.log(self.factor), self.independent_rounds
        if abs(self.lean) <= margin:
            agree = len(own) >= _AGREEING_PARENTS and max(map(abs, own)) <= margin
            return self.factor >= _COARSE_FACTOR and (are_known_alike or agree)
        clear = max(margin + 2 * PARENT_BIAS, _BIASES_IN_CLEAR_CHANGE * PARENT_BIAS)
        return len(own) >= _AGREEING_PARENTS and all(one * math.copysign(1, self.lean) > clear for one in own)

    @property
    def expected_variance(self) -> float | None:
        """The variance between rounds that their own turns predict. None for a case that takes no turns."""
        bias = _EXACT_PROCESS_BIAS if self.is_exact else _PROCESS_BIAS
        return statistics.median(self.round_errors) ** 2 + bias**2 if self.round_errors else None

    @property
    def process_bias(self) -> float:
        """The standard deviation between rounds that their own turns do not explain. 0 until a few rounds show it."""
        if len(self.round_errors) < SCREEN_LOOKS[0]:
            return 0.0
        lean = self.lean
        variance = (_SIGMA_PER_MAD * statistics.median(abs(one - lean) for one in self.rounds)) ** 2
        return math.sqrt(max(0.0, variance - statistics.median(self.round_errors) ** 2))

    def add(self, log_ratio: float, error: float | None, shares_parents: bool = False) -> None:
        if not shares_parents:
            self.independent_rounds.append(log_ratio)
        if error is not None or self.is_exact:
            self.round_errors.append(error or 0.0)
        if self._held_back:
            self.confirm_rounds.append(log_ratio)
            self._narrow()
            return
        if self.false_alarm_rate is None:
            self.screen_rounds.append(log_ratio)
            if len(self.screen_rounds) in SCREEN_LOOKS or self.is_exact:
                self._test_for_no_change(_SCREEN_ERROR_RATE)
        else:
            self.confirm_rounds.append(log_ratio)
            if len(self.confirm_rounds) in CONFIRM_LOOKS:
                self._test_for_change(self.false_alarm_rate)
        if self.verdict is None and len(self.rounds) in _LOOKS_FOR_SIZE:
            self._test_by_size()
        if self.verdict and not self._is_precise:
            self._held_back, self.verdict = self.verdict, None

    def stop_narrowing(self) -> None:
        """Ask for no more precision. A verdict that was held back stands, if the rounds since then agree."""
        self.precision, held, found = None, self._held_back, self.estimate
        if held and found:
            otherwise = Verdict.SAME if shows_no_change(found, self.factor) else Verdict.UNSURE
            self.verdict = held if found.change(self.factor) == held else otherwise

    @property
    def _is_precise(self) -> bool:
        return not (self.precision and self.estimate) or self.estimate.high / self.estimate.ratio <= self.precision

    def _narrow(self) -> None:
        """It stops on the interval's width and not on its place, so these looks are no further tests."""
        self.estimate = self._estimate(self.rounds, _SCREEN_ERROR_RATE, self._prior_variance)
        if self._is_precise:
            self.stop_narrowing()

    def accept_brief_look(self) -> bool:
        """For unchanged code: settle on `same`, if the median of its rounds is within the factor."""
        # On a busy machine, a brief timing can be far off. More rounds outvote it in the median, but not in the mean.
        if abs(self.lean) > math.log(self.factor):
            return False
        rough = self.rough_estimate()
        self.verdict, self.estimate = Verdict.SAME, Estimate(math.exp(self.lean), rough.low, rough.high)
        return True

    def give_up(self) -> None:
        """Stop without a decision, whatever the rounds so far suggest, unless only its precision was lacking."""
        if self._held_back:
            self.stop_narrowing()
            return
        self.verdict, self.looks_slower = Verdict.UNSURE, self.lean > math.log(self.factor)
        if self.rounds:
            self.estimate = self.rough_estimate()

    def rough_estimate(self) -> Estimate:
        """An interval for any number of rounds, down to one."""
        variance = (self.expected_variance or _UNKNOWN_NOISE**2) + (0 if self.is_exact else _UNKNOWN_PROCESS_BIAS**2)
        is_too_few = len(self.rounds) < SCREEN_LOOKS[0]
        return self._estimate(self.rounds, _SCREEN_ERROR_RATE, variance if is_too_few else self._prior_variance)

    def _estimate(self, rounds: Sequence[float], error_rate: float, prior_variance: float | None = None) -> Estimate:
        """What rounds have from shared parents does not show in their scatter, so it widens the interval."""
        shared = len(self.rounds) - len(self.independent_rounds)
        # The first round of those parents has their bias too.
        bias = self.shared_bias * min(1.0, 2 * shared / len(rounds))
        return estimate(rounds, error_rate, prior_variance, bias)

    @property
    def _prior_variance(self) -> float | None:
        if self.is_exact:
            return self.expected_variance
        return self.scatter and self.expected_variance and self.scatter * self.expected_variance

    def _test_for_no_change(self, error_rate: float) -> None:
        self.estimate = self._estimate(self.rounds, error_rate, self._prior_variance)
        if shows_no_change(self.estimate, self.factor):
            self.verdict = Verdict.SAME
        elif self.leaves_small_changes and self._is_not_worth_more_rounds(self.estimate):
            self.verdict = Verdict.UNSURE

    def _is_not_worth_more_rounds(self, found: Estimate) -> bool:
        size = abs(math.log(found.ratio))
        if found.change(self.factor):
            return False
        if len(self.confirm_rounds) >= CONFIRM_ROUNDS_FOR_SMALL:
            return size < math.log(small_change_bound(self.factor))
        is_harmless = size <= math.log(self.factor) and shows_small_change_at_most(found, self.factor)
        return is_harmless and len(self.rounds) >= _ROUNDS_FOR_SMALL

    def _test_by_size(self) -> None:
        # This is the screen's own interval, so looking at it again costs no confidence.
        found = self._estimate(self.rounds, _SCREEN_ERROR_RATE, self._prior_variance)
        change = found.change(self.factor)
        is_vague = math.log(found.high / found.ratio) > _WIDTH_FOR_SIZE * abs(math.log(found.ratio))
        if is_vague and len(self.rounds) < _LOOKS_FOR_SIZE[-1]:
            return
        if change and chance_of_size(self.rounds) <= self.size_alarm_rate / len(_LOOKS_FOR_SIZE):
            self.verdict, self.estimate = change, found

    def _test_for_change(self, false_alarm_rate: float) -> None:
        self._test_for_no_change(_CONFIRM_ERROR_RATE)
        assert self.estimate is not None
        change = self.estimate.change(self.factor)
        # The screen chose this case because it looked changed, so its rounds would bias this test.
        strict = self._estimate(self.confirm_rounds, 2 * false_alarm_rate / len(_LOOKS_FOR_CHANGE))
        count = len(self.confirm_rounds)
        if change and count in _LOOKS_FOR_CHANGE and strict.change(self.factor) == change:
            self.verdict = change
        elif self.verdict is None and count == CONFIRM_LOOKS[-1]:
            self.looks_slower = change == Verdict.SLOWER or self.estimate.ratio > _GROSS_RATIO * self.factor
            # If only the strict interval shows no change, report that one, since it is the reason for `unsure`.
            self.verdict, self.estimate = Verdict.UNSURE, strict if change else self.estimate


def begin_confirming(tests: Iterable[SequentialTest], false_alarm_rate: float) -> None:
    """Share a false-alarm rate among those of the tests that are undecided and still in the screen."""
    undecided = [test for test in tests if test.verdict is None and not test.is_confirming]
    for test in undecided:
        test.false_alarm_rate = false_alarm_rate / len(undecided)


def learn_scatter(tests: Sequence[SequentialTest]) -> None:
    """Tell each test how much the rounds of a typical case scatter, so that a few rounds of its own are enough.

    With too few cases to learn from, each interval rests on its own rounds alone.
    """
    multiples = [
        # Divided by the median of a sample variance, which is below its mean.
        statistics.variance(test.rounds) / expected / (scipy.special.chdtri(degrees, 0.5) / degrees)
        for test in tests
        if (degrees := len(test.rounds) - 1) > 0 and not test.is_exact and (expected := test.expected_variance)
    ]
    if len(multiples) >= _CASES_TO_LEARN_FROM:
        scatter = max(1.0, statistics.median(multiples))
        for test in tests:
            test.scatter = scatter
