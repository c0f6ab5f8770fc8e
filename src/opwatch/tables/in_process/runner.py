"""Takes one implementation's turns in this process, where a comparison of builds has a worker."""

import gc
import math
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ...contract.cpu_wait import can_see_waiting
from ...contract.messages import Proposal, Status
from ...measure.worker.channel import failure_from
from ...measure.worker.stopwatch import Stopwatch
from ...model.measurement import CaseFailed, Failure
from .thread_pools import pool_of, wait_until_idle

if TYPE_CHECKING:
    from benchmarks._callables.checked import CheckedCall

_SAMPLE_SECONDS = 1e-4


@contextmanager
def failing_the_case() -> Iterator[None]:
    """Turns any error of the user's code into CaseFailed."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raw = failure_from(error)
        status = Status.WRONG if raw.status == Status.WRONG else Status.FAILED
        is_ours = type(error).__module__.endswith("_unmeasurable")
        raise CaseFailed(Failure(status, str(error) if is_ours else raw.reason, raw.detail)) from error


class Runner:
    """A `TurnTaker`. Its methods raise CaseFailed."""

    def __init__(self, checked: "CheckedCall", on_device_clock: bool) -> None:
        self.checked = checked
        # Set while its rival has another pool of threads.
        self.lets_threads_rest = False
        with failing_the_case():
            self.clock, self._call = checked.clocked(on_device_clock)
            self.gpu = checked.framework.gpu.address if checked.framework.gpu else None
            self.pool = pool_of(lambda: self.clock.calibrate(self._call))
        # A device keeps working while this process waits for a CPU.
        self._stopwatch = Stopwatch(self.clock.read) if can_see_waiting() and not self.clock.is_asynchronous else None
        self._quickest_seconds = math.inf

    def proposal(self) -> Proposal:
        is_profiled = getattr(self.clock, "is_profiled", False)
        return Proposal(self.clock.seconds_a_call, self.clock.calls_for(_SAMPLE_SECONDS), 1, is_profiled=is_profiled)

    def agree(self, calls: int | None, cpu: int | None) -> None:
        self.clock.batch_size = calls or 1

    def turn(self, samples: int) -> float:
        """As in timeit, the collector is off."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            with failing_the_case():
                taken = [self._sample() for _ in range(samples)]
        finally:
            if was_collecting:
                gc.enable()
        return statistics.median(taken[1:] or taken)

    def _sample(self) -> float:
        read, started = self._stopwatch or self.clock.read, time.perf_counter()
        start = read()
        self.clock.run_batch(self._call)
        seconds = read() - start
        self._quickest_seconds = min(self._quickest_seconds, time.perf_counter() - started)
        return seconds

    def quickest_sample(self) -> float:
        return self._quickest_seconds

    def works_in_threads(self) -> bool:
        return bool(self.pool)

    def pause(self) -> None:
        if self.lets_threads_rest:
            wait_until_idle()

    def resume(self) -> None:
        """Its threads wake by themselves."""
