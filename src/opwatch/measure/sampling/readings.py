"""Tells from the schedule of py-spy's threads when it read a stack, since its trace has only the changes.

Its main thread wakes to write down what the busiest of the others has read.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import pairwise
from operator import itemgetter
from statistics import median
from typing import NamedTuple

from .kernel_sampler import State, Switch, ThreadId
from .spans import Span, seconds_of, seconds_within, spans_in

# py-spy takes the innermost frame about this far into a reading, and spends the rest on the callers.
_TAKEN_AT = 1 / 3
# The trace gives whole microseconds.
_TRACE_STEP = 1e-6


class Reading(NamedTuple):
    taken: float
    # From then on, the trace has its stack.
    written: float


class SamplerSchedule:
    def __init__(self, threads: Mapping[ThreadId, Sequence[Switch]]) -> None:
        self._writer = next((own for thread, own in threads.items() if thread.thread == thread.process), ())
        helpers = (own for thread, own in threads.items() if thread.thread != thread.process)
        self._reader = max(helpers, key=lambda own: seconds_of(_runs(own)), default=())

    def clock_lag(self, changes: Sequence[float]) -> float:
        """How much too early the trace's times are. That can be milliseconds, if py-spy was held up at `show_clock`.

        It is the least shift that puts every change where the writer was on a CPU.
        """
        runs, lag, previous = _runs(self._writer), 0.0, None
        while lag != previous:
            previous = lag
            for time in changes:
                following = bisect_right(runs, time + lag, key=itemgetter(1))
                if 0 < following < len(runs):
                    lag = max(lag, runs[following][0] - _TRACE_STEP - time)
        # If the kernel has dropped a part of the schedule, nothing may fit until the changes lie beyond its end.
        return lag if lag and median(changes) + lag < runs[-1][1] else 0.0

    def prompt_readings(self) -> list[Reading]:
        """Where a thread was held up, nothing tells when the stack was taken, so that reading is left out."""
        wakings, reading = set(_wakings(self._writer)), _runs(self._reader)
        written = {start: end for start, end in _runs(self._writer) if start in wakings}
        return [
            Reading(start + _TAKEN_AT * (end - start), written[end])
            for start, end in pairwise(sorted({*written, *_wakings(self._reader)}))
            if end in written and seconds_within(reading, start, end) > (end - start) / 2
        ]


def _runs(switches: Sequence[Switch]) -> list[Span]:
    return spans_in(State.RUNNING, switches)


def _wakings(switches: Sequence[Switch]) -> list[float]:
    return [after.time for one, after in pairwise(switches) if one.state == State.ASLEEP]
