"""Times a call on the device itself, with CUDA events.

For each call, the stream gets a flush of the L2 cache, a hold, an event, the call's work and another event. The hold
keeps the device waiting until the host has queued all of that, so no gap between launches falls between the events.
The flush comes first, so it also takes the switch from another process's context.

No hold can keep the gaps out of a call that waits for a result, or that has more launches than the queue takes.
Such a call is timed by the device's profiler.
"""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from time import perf_counter
from typing import Any, Callable, NamedTuple  # noqa: UP035 - a worker may run on Python 3.8

from .._clock import BATCH_SECONDS, Clock
from .device import Gpu

# Added to twice the time that the host last took. A call is repeated with the next if the hold ended too soon.
_HOLD_MARGINS = (1e-4, 2e-3, 2e-2)
# Events can't resolve less. An operator that launches nothing, such as a view, takes this long.
_LEAST_SECONDS = 1e-6
_EMPTY_SAMPLES = 15
# A profile has this many calls, or fewer if they fill these seconds.
_PROFILED_CALLS, _PROFILED_SECONDS = 10, 0.2

Call = Callable[[], Any]


class _Try(NamedTuple):
    # Between the events.
    seconds: float
    host_seconds: float
    # Whether the device was still held when all had been queued.
    was_held: bool


class GpuClock(Clock):
    """Its time passes only while the device works on a timed call.

    It times and repeats only whole cycles, and its batches count those. Repeating a single call would drop the very
    one that takes longer.
    """

    def __init__(self, gpu: Gpu, cycle: int = 1) -> None:
        super().__init__(gpu.synchronize, is_asynchronous=True)
        self.cycle = cycle
        # One of these is set once the device has outrun the longest hold. The second means that there is no profiler.
        self.is_profiled = self.includes_gaps = False
        # For calibration: what every time is multiplied by.
        self.slowdown = 1.0
        self._gpu = gpu
        self._start, self._end = gpu.new_event(), gpu.new_event()
        self._elapsed = self._events_seconds = 0.0
        # For each call of the last cycle.
        self._host_seconds = [0.0] * cycle
        self._calls_in_batch = 1

    def read(self) -> float:
        return self._elapsed / self.batch_size

    def run_batch(self, call: Call) -> None:
        for _ in range(self.batch_size):
            self._elapsed += self.slowdown * max(self._time(call), _LEAST_SECONDS)

    def calibrate(self, call: Call) -> None:
        # The two events take a few microseconds with nothing between them.
        self.slowdown = 1.0
        empty = statistics.median(self._try(_nothing, _HOLD_MARGINS[0]).seconds for _ in range(_EMPTY_SAMPLES))
        # The first call may compile or allocate, and the second shows how long the host takes.
        for _ in range(2):
            self._try_cycle(call, [0.0] * self.cycle)
        self.is_profiled = self.includes_gaps = False
        self._events_seconds, self.batch_size = empty, 1
        started = perf_counter()
        self.seconds_a_call = self._time_batch(call)
        self.batch_size = self._calls_in_batch = math.ceil(BATCH_SECONDS / (perf_counter() - started))

    def use_profiler(self) -> None:
        """The other side of a comparison does. The profiler sees less between two kernels than events do."""
        self.is_profiled = not self.includes_gaps
        self.batch_size = self._calls_in_batch = 1

    def calls_for(self, seconds: float) -> int:
        return self._calls_in_batch

    def _time(self, call: Call) -> float:
        if self.is_profiled:
            try:
                calls = calls_to_profile(statistics.fmean(self._host_seconds), self.cycle)
                return sum(seconds for _, seconds in profile_kernels(self._gpu, call, calls).values())
            except NotImplementedError:
                self.is_profiled, self.includes_gaps = False, True
        if self.includes_gaps:
            return self._try_cycle(call, [_HOLD_MARGINS[0]] * self.cycle)[0]
        # A failed try took the host as long as the hold, which says nothing about the call.
        needed = [2 * seconds for seconds in self._host_seconds]
        for margin in _HOLD_MARGINS:
            seconds, was_held = self._try_cycle(call, [one + margin for one in needed])
            if was_held:
                return seconds
        self.is_profiled = True
        return self._time(call)

    def _try_cycle(self, call: Call, holds: Sequence[float]) -> tuple[float, bool]:
        """The mean seconds of a call, and whether each was held long enough."""
        tries = [self._try(call, hold) for hold in holds]
        self._host_seconds = [one.host_seconds for one in tries]
        return statistics.fmean(one.seconds for one in tries) - self._events_seconds, all(one.was_held for one in tries)

    def _try(self, call: Call, hold_seconds: float) -> _Try:
        gpu, start, end = self._gpu, self._start, self._end
        call = _after_restoring(call)
        gpu.flush_cache()
        gpu.hold(hold_seconds)
        started = perf_counter()
        start.record()
        call()
        end.record()
        was_held = not gpu.is_reached(start)
        host_seconds = perf_counter() - started
        gpu.synchronize()
        return _Try(gpu.seconds_between(start, end), host_seconds, was_held)


def calls_to_profile(seconds_a_call: float, cycle: int) -> int:
    return cycle * math.ceil(min(_PROFILED_CALLS, _PROFILED_SECONDS / seconds_a_call) / cycle)


def profile_kernels(gpu: Gpu, call: Call, calls: int = _PROFILED_CALLS) -> dict[str, tuple[float, float]]:
    """For each kernel, copy or fill: how often one call runs it, and for how many seconds. The cache starts cold."""

    def run() -> None:
        for _ in range(calls):
            timed = _after_restoring(call)
            gpu.flush_cache()
            # The holds only mark where the call's own work begins and ends.
            gpu.hold(0)
            timed()
            gpu.hold(0)

    seconds: dict[str, list[float]] = defaultdict(list)
    marks = 0
    for activity in sorted(gpu.activities(run)):
        if gpu.hold_kernel in activity.name:
            marks += 1
        elif marks % 2:
            seconds[activity.name].append(activity.seconds)
    if marks != 2 * calls:
        raise NotImplementedError("the device's profiler lost kernels, or is not allowed to run here")
    return {name: (len(own) / calls, sum(own) / calls) for name, own in seconds.items()}


def _after_restoring(call: Call) -> Call:
    """Put back now what the last call has changed, and return the part of the call that is timed."""
    restore, timed = getattr(call, "parts", (_nothing, call))
    restore()
    return timed


def _nothing() -> None:
    pass
