"""What asv needs of a benchmark whose own clock runs its calls in batches; see _clock.py."""

from __future__ import annotations

import gc
from collections.abc import Callable

from .gpus import MayUseGpu


class TimedInBatches(MayUseGpu):
    unit = "seconds"
    # What asv counts as one call is a whole batch here.
    number, repeat, warmup_time = 1, (3, 15, 0.05), 0.0

    def timer(self) -> float:
        return self.clock.read()

    def run_batch(self, call: Callable[[], object]) -> None:
        # asv turns the collector off, which would hide the cost of garbage.
        gc.enable()
        self.clock.run_batch(call)
