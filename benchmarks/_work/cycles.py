"""Finds a cost that only some calls pay, such as an optimiser's step in every sixteenth, or one long batch in ten.

A comparison takes the median of its samples, which would drop such calls. So each sample must hold a whole cycle.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Iterable, Sequence
from itertools import dropwhile, groupby
from statistics import median_low
from time import perf_counter

from .._clock import BATCH_SECONDS, Clock
from .._contract.cpu_wait import seconds_waited

# Calls are watched until any one of these pairs is reached: so many calls, and so many seconds.
_ENOUGH = ((200, 0.3), (32, 2), (3, 6))
_SECONDS_BETWEEN_PAUSES, _LEAST_SECONDS = 0.3, 1e-9
_LONGEST_PERIOD, _LEAST_REPEATS = 100, 3
# A call stands out if it differs from the median by a ratio, and all that do count if they add up to a share of the
# time. Noise is random, so a regular pattern can be much fainter.
_REGULAR_RATIO, _REGULAR_SHARE = 1.2, 0.02
_IRREGULAR_RATIO, _IRREGULAR_SHARE = 2, 0.05
_ODD_CALLS_IN_CYCLE = 5
# A side does without another's cycle if its calls are this many times slower, and the cycle would take this long.
_FAR_SLOWER, _LONG_CYCLE_SECONDS = 10, 1.0


class CycleClock(Clock):
    """Its batches are whole cycles."""

    def choose_cycle(self, call: Callable[[], object], found: Sequence[tuple[int, float]]) -> None:
        """`found` has each trial's cycle and mean seconds a call.

        A side takes the others' cycles too, since it may have watched too few calls to see its own. But thousands of
        calls that took milliseconds there could take minutes here, for a cost that is small beside one of our calls.
        """

        def is_affordable(cycle: int, mean_seconds: float) -> bool:
            limit = max(_FAR_SLOWER * mean_seconds, _LONG_CYCLE_SECONDS / cycle)
            return any(self._time_batch(call) < limit for _ in range(_LEAST_REPEATS))

        self.cycle = common_cycle(cycle for cycle, seconds in found if cycle > 1 and is_affordable(cycle, seconds))

    def calibrate(self, call: Callable[[], object]) -> None:
        if self.cycle == 1:
            super().calibrate(call)
        else:
            self.batch_size = self.cycle
            self.seconds_a_call = self._time_batch(call)
            self.batch_size = self.calls_for(BATCH_SECONDS)

    def calls_for(self, seconds: float) -> int:
        return self.cycle * math.ceil(super().calls_for(seconds) / self.cycle)


def watch_calls(timed_call: Callable[[], float]) -> Generator[None, None, list[float]]:
    """Returns the seconds of each call. It pauses now and then, so that each call has the whole time limit."""
    seconds: list[float] = []
    quickest = math.inf
    # A few odd calls may be noise, whose share then falls.
    for patience in (1, 2):
        start = paused = perf_counter()
        before = len(seconds)
        while not any(
            len(seconds) - before >= patience * calls and perf_counter() - start >= patience * limit
            for calls, limit in _ENOUGH
        ):
            # A wait for a CPU would look like a slow call.
            waited = seconds_waited()
            taken = timed_call()
            seconds.append(taken - (seconds_waited() - waited))
            quickest = min(quickest, taken)
            if perf_counter() - paused > _SECONDS_BETWEEN_PAUSES:
                yield
                paused = perf_counter()
        # A wait may have come just outside the call.
        seconds = [max(one, quickest, _LEAST_SECONDS) for one in seconds]
        if not 0 < _count_odd_calls(seconds) < _ODD_CALLS_IN_CYCLE:
            break
    return seconds


def cycle_of(seconds: Sequence[float]) -> int:
    """How many calls in a row take the same time wherever they start. It is 1 if all calls are alike."""
    period = _period_of(seconds[-2 * _LEAST_REPEATS * _LONGEST_PERIOD :])
    periods = [sum(seconds[end - period : end]) for end in range(period, len(seconds) + 1, period)]
    if not (odd := _count_odd_calls(periods)):
        return period
    # The first cycle warms up, so it also gets past any lasting change in the calls.
    usual = median_low(periods)
    stretches = groupby(periods, lambda one: _is_odd(one / usual))
    longest = max(len(list(calls)) for _, calls in stretches)
    return period * min(len(periods), max(longest, math.ceil(_ODD_CALLS_IN_CYCLE * len(periods) / odd)))


def common_cycle(cycles: Iterable[int]) -> int:
    """A much longer cycle than any of them would cost more than it gains."""
    common = 1
    for cycle in cycles:
        multiple, longer = common * cycle // math.gcd(common, cycle), max(common, cycle)
        common = multiple if multiple <= 4 * longer else longer
    return common


def _period_of(seconds: Sequence[float]) -> int:
    shares = {}
    for period in range(2, min(_LONGEST_PERIOD, len(seconds) // _LEAST_REPEATS) + 1):
        shares[period] = _regular_share([sorted(seconds[place::period]) for place in range(period)])
    largest = max(shares.values(), default=0)
    # Each multiple of the period shows it too.
    return next((one for one, share in shares.items() if share > max(_REGULAR_SHARE, 0.8 * largest)), 1)


def _regular_share(places: Sequence[Sequence[float]]) -> float:
    """The share of the time by which some places in a period stand out. Each has its calls, the quickest first.

    A stall spoils a place's slow calls, and a good moment of the machine its quick ones, so both kinds must agree.
    """
    ends = [(calls[0], calls[3 * len(calls) // 4]) for calls in places]
    usual_quick, usual_slow = median_low(quick for quick, _ in ends), median_low(slow for _, slow in ends)
    ratios = [(quick / usual_quick, 1 + (slow - usual_slow) / usual_quick) for quick, slow in ends]
    odd = [pair[0] for pair in ratios if min(pair) > _REGULAR_RATIO or max(pair) < 1 / _REGULAR_RATIO]
    return sum(abs(ratio - 1) for ratio in odd) / sum(quick for quick, _ in ratios)


def _count_odd_calls(seconds: Sequence[float]) -> int:
    """0 if they take too little time to matter. Slow calls at the very start are only warming up."""
    limit = _IRREGULAR_RATIO * median_low(seconds)
    warm = list(dropwhile(lambda one: one > limit, seconds))
    usual = median_low(warm)
    odd_parts = [abs(one - usual) for one in warm if _is_odd(one / usual)]
    return len(odd_parts) if sum(odd_parts) > _IRREGULAR_SHARE * sum(warm) else 0


def _is_odd(times_usual: float) -> bool:
    return not 1 / _IRREGULAR_RATIO <= times_usual <= _IRREGULAR_RATIO
