"""Counts how often a whole script reads a clock, which tells whether it spins on one or times itself."""

from __future__ import annotations

import cProfile
import re
import sys
from collections.abc import Callable

# Each call and return costs the profiler about a microsecond.
_MOST_EVENTS = 1_000_000
# A loop that only waits for the clock reads it at least this often.
SPIN_SECONDS = 2e-5
_CLOCK = re.compile(
    r"<built-in method (time\.(time|perf_counter|monotonic|process_time|clock_gettime)(_ns)?|(utc)?now)>"
)


class ClockReadings:
    """It stops in code that makes so many calls that counting would slow it for long."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._events = clock, 0
        self._profile = cProfile.Profile(self._counting_clock)

    def start(self) -> None:
        self._profile.enable()

    def stop(self) -> None:
        self._profile.disable()

    def counts(self) -> tuple[int, int]:
        """How often Python code has read a clock: in all, and other than to spin on it."""
        total = timing = 0
        for caller in self._profile.getstats():
            calls = {str(callee.code): callee.callcount for callee in caller.calls or ()}
            readings = sum(count for name, count in calls.items() if _CLOCK.fullmatch(name))
            has_work = sum(calls.values()) > 1.25 * readings or caller.totaltime > SPIN_SECONDS * readings
            total, timing = total + readings, timing + readings * has_work
        return total, timing

    def _counting_clock(self) -> float:
        self._events += 1
        if self._events == _MOST_EVENTS:
            # `disable` would also end the calls in progress, and so can't be called from in here.
            monitoring = getattr(sys, "monitoring", None)
            monitoring.set_events(monitoring.PROFILER_ID, 0) if monitoring else sys.setprofile(None)
        return self._clock()
