"""Steady-state batches under any asv runner.

Where a benchmark has a `setup`, asv times single calls. So a `time_` method runs a whole batch, and the
benchmark's `timer` ticks that many times slower: asv's sample is then the time of one call.
"""

import gc
import math
from collections.abc import Callable
from itertools import repeat
from time import perf_counter
from typing import Any

BATCH_SECONDS = 1e-3
_WARM_UP_SECONDS = 5e-4


class Clock:
    def __init__(self, wait_for_device: Callable[[], Any], is_asynchronous: bool) -> None:
        self._is_asynchronous = is_asynchronous
        self.seconds_a_call = BATCH_SECONDS
        self._wait_for_device = wait_for_device
        self.batch_size = 1

    def read(self) -> float:
        self._wait_for_device()
        return perf_counter() / self.batch_size

    def run_batch(self, call: Callable[[], Any]) -> None:
        for _ in repeat(None, self.batch_size):
            call()

    def calibrate(self, call: Callable[[], Any]) -> None:
        """Warm the operator up, and size the batch by the fastest rate seen."""
        self.batch_size = 1
        fastest = self._seconds_a_call(call)
        deadline = perf_counter() + _WARM_UP_SECONDS
        # A slow first call may have been compiling, so only a very slow one goes unrepeated.
        while fastest < 1.0:
            fastest = max(min(fastest, self._seconds_a_call(call)), 1e-8)
            self.batch_size = math.ceil(BATCH_SECONDS / fastest)
            if perf_counter() > deadline:
                break
        self.seconds_a_call = fastest

    def calls_for(self, seconds: float) -> int:
        """Waiting for a device has a cost of its own, which only a full batch makes small."""
        return math.ceil((BATCH_SECONDS if self._is_asynchronous else seconds) / self.seconds_a_call)

    def _seconds_a_call(self, call: Callable[[], Any]) -> float:
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            start = self.read()
            self.run_batch(call)
            return self.read() - start
        finally:
            if was_collecting:
                gc.enable()
