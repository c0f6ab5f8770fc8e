"""Times calls in batches, under any asv runner.

asv times single calls of a benchmark that has a `setup`, which is too coarse for fast operators. So a `time_` method
runs a whole batch, and the benchmark's `timer` divides the time by the batch size. asv's sample is then the time of
one call.
"""

from __future__ import annotations

import gc
import math
from collections.abc import Callable
from itertools import repeat
from time import perf_counter
from typing import Any

BATCH_SECONDS = 1e-3
_WARM_UP_SECONDS = 5e-4


class Clock:
    # How many calls in a row a sample must hold, since only some of them pay a cost.
    cycle = 1

    def __init__(self, wait_for_device: Callable[[], Any], is_asynchronous: bool) -> None:
        self.is_asynchronous = is_asynchronous
        self.seconds_a_call = BATCH_SECONDS
        self._wait_for_device = wait_for_device
        self.batch_size = 1
        # While the case is profiled, these say when the clock ran.
        self.windows: Any = None
        self._untimed_seconds = 0.0
        self._untimed_seconds_a_call = 0.0

    def read(self) -> float:
        """Wait for the device, and return the current time divided by the batch size."""
        self._wait_for_device()
        return (perf_counter() - self._untimed_seconds) / self.batch_size

    def run_untimed(self, action: Callable[[], Any]) -> None:
        """Stop the clock for an action that comes before each call."""
        self._wait_for_device()
        start = perf_counter()
        if self.windows:
            self.windows.pause()
        action()
        self._wait_for_device()
        if self.windows:
            self.windows.resume()
        self._untimed_seconds_a_call = perf_counter() - start
        self._untimed_seconds += self._untimed_seconds_a_call

    def after_untimed(self, action: Callable[[], Any], call: Callable[[], Any]) -> Callable[[], Any]:
        """The call, with an action before it that is not timed."""

        def both() -> Any:
            self.run_untimed(action)
            return call()

        # The device's clock runs the two apart.
        vars(both)["parts"] = action, call
        return both

    def run_batch(self, call: Callable[[], Any]) -> None:
        for _ in repeat(None, self.batch_size):
            call()

    def calibrate(self, call: Callable[[], Any]) -> None:
        """Warm the operator up, and choose the batch size from the fastest time seen."""
        self.batch_size = 1
        fastest = self._time_batch(call)
        deadline = perf_counter() + _WARM_UP_SECONDS
        # The first call may include compilation, so repeat it unless it took a second or more.
        while fastest < 1.0:
            fastest = max(min(fastest, self._time_batch(call)), 1e-8)
            self.batch_size = math.ceil(BATCH_SECONDS / (fastest + self._untimed_seconds_a_call))
            if perf_counter() > deadline:
                break
        self.seconds_a_call = fastest

    def calls_for(self, seconds: float) -> int:
        """How many calls fill `seconds`. A GPU always gets a full batch, to amortise synchronisation."""
        whole_call = self.seconds_a_call + self._untimed_seconds_a_call
        return math.ceil((BATCH_SECONDS if self.is_asynchronous else seconds) / whole_call)

    def _time_batch(self, call: Callable[[], Any]) -> float:
        """Run one batch, and return the seconds per call."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            start = self.read()
            self.run_batch(call)
            return self.read() - start
        finally:
            if was_collecting:
                gc.enable()
