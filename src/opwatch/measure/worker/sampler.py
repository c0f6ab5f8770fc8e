"""Takes the timing samples of a paired comparison."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable
from typing import Any

from ...asv_compat.runner import LoadedBenchmark

_SAMPLE_SECONDS = 1e-4


class Sampler:
    """A sample is what asv would take: one call if the setup runs before each, and otherwise a batch of calls."""

    def __init__(self, benchmark: LoadedBenchmark, operator_clock: Any, slowdown: float | None) -> None:
        self._benchmark = benchmark
        # An operator runs its own batch inside each of asv's calls, and its clock holds the batch size.
        self._operator_clock = operator_clock
        if slowdown is not None:
            benchmark.asv.func = _slowed(benchmark.asv.func, benchmark.asv.timer, slowdown)
        self._calls = benchmark.asv.number or 1
        self._timer = benchmark.make_timer(self._calls)

    def propose(self) -> tuple[float, int | None]:
        """The seconds for one call, and how many calls a sample should hold, or None if the benchmark fixes that."""
        if self._operator_clock:
            return self._operator_clock.seconds_a_call, self._operator_clock.calls_for(_SAMPLE_SECONDS)
        seconds = self._sample()  # This also starts any thread pool.
        if self._benchmark.sets_up_each_call or self._benchmark.asv.number:
            return seconds, None
        while (seconds := max(self._sample(), 1e-9)) * self._calls < _SAMPLE_SECONDS:
            self._calls = math.ceil(min(10 * self._calls, 1.2 * _SAMPLE_SECONDS / seconds))
        return seconds, self._calls

    def set_calls(self, calls: int) -> None:
        if self._operator_clock:
            self._operator_clock.batch_size = calls
        else:
            self._calls = calls

    def turn(self, samples: int) -> float:
        """The median seconds for one call. The first of several samples is dropped, because its caches are cold."""
        taken = [self._sample() for _ in range(samples)]
        return statistics.median(taken[1:] or taken)

    def _sample(self) -> float:
        return self._timer.timeit(self._calls) / self._calls


def _slowed(function: Callable[..., Any], clock: Callable[[], float], factor: float) -> Callable[..., None]:
    def call_and_wait(*params: Any) -> None:
        start = clock()
        function(*params)
        end = start + factor * (clock() - start)
        while clock() < end:
            pass

    return call_and_wait
