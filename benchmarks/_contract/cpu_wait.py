"""How long this thread has waited for a CPU behind other programs, which Linux counts.

A worker's stopwatch and the trial of a user's own work both take that out of a timing. It is here because this is the
only folder that both can import.
"""

from __future__ import annotations

import os
import resource
import time
from functools import lru_cache

# An idle helper thread uses far less CPU time than this share of the main thread's.
THREADED_SHARE = 0.05
_SCHEDULER_STATISTICS = "/proc/thread-self/schedstat"


def can_see_waiting() -> bool:
    return _statistics_file(os.getpid()) is not None


def seconds_waited() -> float:
    """0 where it is not counted. Call it from one thread only."""
    file = _statistics_file(os.getpid())
    return 0.0 if file is None else int(os.pread(file, 100, 0).split()[1]) / 1e9


def cpu_seconds() -> tuple[float, float]:
    """The CPU time of this thread, and that of the process's other threads and ended children."""
    times, own = os.times(), time.thread_time()
    return own, time.process_time() - own + times.children_user + times.children_system


def times_slept() -> int:
    """How often this thread has given up its CPU, as for I/O or a lock."""
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw


def page_faults() -> int:
    """Of this process, so far."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


@lru_cache(maxsize=None)
def _statistics_file(pid: int) -> int | None:
    """A forked process needs its own."""
    return os.open(_SCHEDULER_STATISTICS, os.O_RDONLY) if os.path.exists(_SCHEDULER_STATISTICS) else None
