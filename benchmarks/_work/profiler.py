"""Profiles a whole script, on a clock that leaves out its imports."""

from __future__ import annotations

import cProfile
import re
import sys
from collections.abc import Callable

# Each call and return costs the profiler about a microsecond.
_MOST_EVENTS = 1_000_000
_CLOCK = re.compile(r"<built-in method (time\.(time|perf_counter|monotonic|clock_gettime)(_ns)?|(utc)?now)>")


class Profiler:
    """With `may_give_up`, it stops in code that makes so many calls that profiling would slow it for long."""

    def __init__(self, clock: Callable[[], float], may_give_up: bool) -> None:
        self._clock, self._events = clock, 0
        self._profile = cProfile.Profile(self._counting_clock if may_give_up else clock)

    def start(self) -> None:
        self._profile.enable()

    def stop(self) -> None:
        self._profile.disable()

    def save(self, path: str) -> bool:
        """Returns False if the profile does not cover the whole run."""
        is_whole = self._events < _MOST_EVENTS
        if is_whole:
            self._profile.dump_stats(path)
        return is_whole

    def clock_readings(self) -> int:
        """How often the script's Python code has read a wall clock while it was profiled."""
        return sum(entry.callcount for entry in self._profile.getstats() if _CLOCK.fullmatch(str(entry.code)))

    def _counting_clock(self) -> float:
        self._events += 1
        if self._events == _MOST_EVENTS:
            # `disable` would also end the calls in progress, and so can't be called from in here.
            monitoring = getattr(sys, "monitoring", None)
            monitoring.set_events(monitoring.PROFILER_ID, 0) if monitoring else sys.setprofile(None)
        return self._clock()
