"""How long this thread has waited for a CPU behind other programs, which Linux counts.

A worker's stopwatch and the trial of a user's own work both take that out of a timing. It is here because this is the
only folder that both can import.
"""

import os
from functools import lru_cache

_SCHEDULER_STATISTICS = "/proc/thread-self/schedstat"


def can_see_waiting() -> bool:
    return _statistics_file() is not None


def seconds_waited() -> float:
    """0 where it is not counted. Call it from one thread only, and not before a fork."""
    file = _statistics_file()
    return 0.0 if file is None else int(os.pread(file, 100, 0).split()[1]) / 1e9


@lru_cache(maxsize=None)
def _statistics_file() -> "int | None":
    return os.open(_SCHEDULER_STATISTICS, os.O_RDONLY) if os.path.exists(_SCHEDULER_STATISTICS) else None
