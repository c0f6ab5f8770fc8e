"""Keeps other programs' use of the CPU out of a timing.

On a busy machine, a long sample is preempted more often than a short one, which would inflate a ratio several times.
Linux counts how long each thread has waited for a CPU, so that wait can be taken out.
"""

from __future__ import annotations

import time
from collections.abc import Callable

from ...contract.cpu_wait import cpu_seconds, seconds_waited


class Stopwatch:
    """Wraps a wall-clock timer. Its calls must come in pairs, a start and a stop, as timeit makes them."""

    def __init__(self, timer: Callable[[], float]) -> None:
        self._timer = timer
        self._is_running = False

    def __call__(self) -> float:
        # Reading a CPU clock can make the kernel preempt us, so those readings stay outside all the others.
        if not self._is_running:
            self._is_running = True
            self._own_cpu, self._family_cpu = cpu_seconds()
            self._waited = seconds_waited()
            self._wall = time.perf_counter()
            self._start = self._timer()
            return 0.0
        seconds = self._timer() - self._start
        elapsed = time.perf_counter() - self._wall
        waited = seconds_waited() - self._waited
        self._is_running = False
        if not waited:
            return seconds
        own_cpu, family_cpu = cpu_seconds()
        # Waiting behind our own threads and child processes is a real cost, so only the rest is taken out.
        waited_for_others = max(0.0, waited - max(0.0, family_cpu - self._family_cpu))
        undisturbed = max(elapsed - waited_for_others, own_cpu - self._own_cpu)
        # Scaled and not subtracted, because an operator's timer runs at a rate of its own.
        return seconds * min(1.0, undisturbed / elapsed)
