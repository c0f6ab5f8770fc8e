"""Takes the timing samples of a paired comparison."""

from __future__ import annotations

import gc
import math
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ...asv_compat.runner import LoadedBenchmark
from ...contract.cpu_wait import can_see_waiting, page_faults
from ...contract.profiled import TimedWindows
from .stopwatch import Stopwatch

_OPERATOR_SAMPLE_SECONDS = 1e-4
_WARMING_SAMPLE_SECONDS, _MOST_WARMING_SECONDS = 1e-3, 0.03


class Sampler:
    """A sample is what asv would take: one call if the setup runs before each, and otherwise a batch of calls."""

    def __init__(self, benchmark: LoadedBenchmark, operator_clock: Any, slowdown: float | None, on_cpu: bool) -> None:
        self._benchmark = benchmark
        # An operator runs its own batch inside each of asv's calls, and its clock holds the batch size.
        self._operator_clock = operator_clock
        # A `timeraw_` benchmark has no timer in this process.
        timer = getattr(benchmark.asv, "timer", None)
        if slowdown is not None and hasattr(operator_clock, "slowdown"):
            # A device's clock stands still while the host waits.
            operator_clock.slowdown = slowdown
        elif timer and slowdown is not None:
            benchmark.asv.func = _slowed(benchmark.asv.func, timer, slowdown)
        # A GPU keeps working while this process waits for a CPU, and a user's own timer may measure anything.
        is_wall_clock = on_cpu if operator_clock else timer is time.perf_counter
        if timer and is_wall_clock and can_see_waiting():
            benchmark.asv.timer = Stopwatch(timer)
        self._calls = benchmark.asv.number or 1
        self._timer = benchmark.make_timer(self._calls)
        self.quickest_seconds = math.inf

    def warm_pages(self) -> None:
        """For an operator. A forked process copies each page that it writes to, which slows its first hundred calls.

        That would not cancel out if one side had written to more of them already, as by importing a module.
        """
        clock, end = self._operator_clock, time.perf_counter() + _MOST_WARMING_SECONDS
        batch_size, clock.batch_size = clock.batch_size, clock.calls_for(_WARMING_SAMPLE_SECONDS)
        while clock.seconds_a_call < _WARMING_SAMPLE_SECONDS and time.perf_counter() < end:
            before = page_faults()
            clock.seconds_a_call = min(clock.seconds_a_call, max(self._sample(), 1e-8))
            if page_faults() == before:
                break
        clock.batch_size = batch_size

    def propose(self) -> tuple[float, int | None]:
        """The seconds for one call, and how many calls a sample should hold, or None if the benchmark fixes that."""
        if self._operator_clock:
            return self._operator_clock.seconds_a_call, self._operator_clock.calls_for(_OPERATOR_SAMPLE_SECONDS)
        seconds = self._sample()  # This also starts any thread pool.
        if self._benchmark.sets_up_each_call or self._benchmark.asv.number:
            return seconds, None
        # As long as asv's own samples, so that a cost that only some calls pay, such as a flush, is not missed.
        sample_seconds = self._benchmark.asv.sample_time
        while (seconds := max(self._sample(), 1e-9)) * self._calls < sample_seconds:
            self._calls = math.ceil(min(10 * self._calls, 1.2 * sample_seconds / seconds))
        return seconds, self._calls

    def set_calls(self, calls: int) -> None:
        if self._operator_clock:
            self._operator_clock.batch_size = calls
        else:
            self._calls = calls

    def turn(self, samples: int) -> float:
        """The median seconds for one call. The first of several samples is dropped, because its caches are cold."""
        if self._operator_clock and self._operator_clock.is_asynchronous:
            # The other side has just used the device, so one call that is not timed takes the switch of context.
            with single_calls(self._operator_clock):
                self._sample()
        taken = []
        for _ in range(samples):
            start = time.perf_counter()
            taken.append(self._sample())
            self.quickest_seconds = min(self.quickest_seconds, time.perf_counter() - start)
        return statistics.median(taken[1:] or taken)

    def profile_sample(self, windows: TimedWindows) -> int:
        """Make the calls of one sample, with the collector as it is then. Returns their number."""
        asv, clock = self._benchmark.asv, self._operator_clock
        asv.redo_setup()
        was_collecting = gc.isenabled()
        gc.disable()
        if clock:
            clock.windows = windows
        try:
            windows.call_profiled(asv.func, self._benchmark.arguments, self._calls)
        finally:
            gc.enable() if was_collecting else gc.disable()
            if clock:
                clock.windows = None
        return self._calls * (clock.batch_size if clock else 1)

    def _sample(self) -> float:
        return self._timer.timeit(self._calls) / self._calls


@contextmanager
def single_calls(operator_clock: Any) -> Iterator[None]:
    """Meanwhile, each of asv's calls of an operator's benchmark runs the operator once, and not a batch."""
    batch_size, operator_clock.batch_size = operator_clock.batch_size, 1
    try:
        yield
    finally:
        operator_clock.batch_size = batch_size


def _slowed(function: Callable[..., Any], clock: Callable[[], float], factor: float) -> Callable[..., None]:
    def call_and_wait(*params: Any) -> None:
        start = clock()
        function(*params)
        end = start + factor * (clock() - start)
        while clock() < end:
            pass

    return call_and_wait
