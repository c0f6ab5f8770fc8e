"""The most that this device is seen to do, measured as operators are. Reports give a case's share of it."""

from collections.abc import Callable
from functools import cache
from typing import Any

from .clock import GpuClock
from .device import Gpu

_COPY_BYTES = 1 << 30
# A product fills the device if its side grows with the number of multiprocessors.
_SIDE_FOR_EACH_MULTIPROCESSOR, _LARGEST_SIDE = 64, 8192
_TRIES = 3


@cache
def peak_bytes_a_second(gpu: Gpu) -> float:
    """Of a large copy, counting what it reads and what it writes."""
    size = min(_COPY_BYTES, gpu.memory()[0] // 16 * 4)
    return 2 * size / _least_seconds(gpu, gpu.copier(size))


@cache
def peak_flops(gpu: Gpu, dtype: str) -> float:
    """Of a large matrix product in this type."""
    side = min(_SIDE_FOR_EACH_MULTIPROCESSOR * gpu.multiprocessors, _LARGEST_SIDE)
    return (8 if "complex" in dtype else 2) * side**3 / _least_seconds(gpu, gpu.multiplier(side, dtype))


def _least_seconds(gpu: Gpu, call: Callable[[], Any]) -> float:
    clock, seconds = GpuClock(gpu), []
    for _ in range(_TRIES):
        clock.calibrate(call)
        seconds.append(clock.seconds_a_call)
    return min(seconds)
