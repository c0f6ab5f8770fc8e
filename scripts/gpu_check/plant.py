"""Slows chosen cases down. This file is copied into a catalogue, and runs in its workers.

Both sides run the same extra code, and differ only in how long it lasts.
"""

import json
import os
from collections.abc import Callable
from functools import cache
from time import perf_counter
from typing import Any

from benchmarks._gpu.clock import GpuClock
from benchmarks._gpu.device import Gpu
from benchmarks._harness.asv.prepared import PreparedCase

# For the forward pass of each "operator label": where to add time, and how many seconds.
_PLANTS = json.loads(os.environ.get("OPWATCH_PLANTS", "{}"))
_plain_call = PreparedCase.call


def _planted_call(self: PreparedCase, direction: str) -> Callable[[], Any]:
    call, gpu = _plain_call(self, direction), self.framework.gpu
    place, seconds = _PLANTS.get(f"{self.workload.operator.__name__} {self.workload.case.label}", (None, 0))
    if place is None or gpu is None:
        return call
    held = seconds * _hold_for_one_second(gpu)

    def with_longer_kernel() -> Any:
        returned = call()
        gpu.hold(held)
        return returned

    def with_longer_dispatch() -> Any:
        end = perf_counter() + seconds
        while perf_counter() < end:
            pass
        return call()

    return with_longer_kernel if place == "kernel" else with_longer_dispatch


@cache
def _hold_for_one_second(gpu: Gpu) -> float:
    """A hold counts cycles, so its true length depends on the device's clock."""
    clock, asked = GpuClock(gpu), 2e-3
    clock.calibrate(lambda: gpu.hold(asked))
    return asked / clock.seconds_a_call


setattr(PreparedCase, "call", _planted_call)  # noqa: B010 - mypy refuses to assign to a method
