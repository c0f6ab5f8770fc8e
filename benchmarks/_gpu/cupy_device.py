"""A CUDA device through CuPy, for CuPy's own cases and for Chainer's."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np

from .._unmeasurable import Unsupported
from .device import CYCLES_A_SECOND, FLUSH_BYTES, Activity, Gpu

HOLD_SOURCE = r"""
extern "C" __global__ void opwatch_hold(long long cycles)
{
    long long start = clock64();
    while (clock64() - start < cycles) {}
}
"""
_CUPTI_BUFFER_BYTES = 8 << 20


class CuPyGpu(Gpu):
    hold_kernel = "opwatch_hold"

    def __init__(self, cupy: Any, index: int = 0) -> None:
        self._cupy, self._index = cupy, index
        self._device = cupy.cuda.Device(index)

    def synchronize(self) -> None:
        self._device.synchronize()

    def new_event(self) -> Any:
        return self._cupy.cuda.Event()

    def is_reached(self, event: Any) -> bool:
        return bool(event.done)

    def seconds_between(self, start: Any, end: Any) -> float:
        return float(self._cupy.cuda.get_elapsed_time(start, end)) / 1e3

    def hold(self, seconds: float) -> None:
        self._hold((1,), (1,), (np.int64(seconds * CYCLES_A_SECOND),))

    @cached_property
    def _hold(self) -> Any:
        return self._cupy.RawKernel(HOLD_SOURCE, self.hold_kernel)

    def flush_cache(self) -> None:
        self._flushed.memset_async(0, FLUSH_BYTES)

    @cached_property
    def _flushed(self) -> Any:
        return self._cupy.cuda.alloc(FLUSH_BYTES)

    def copier(self, size: int) -> Callable[[], Any]:
        alloc = self._cupy.cuda.alloc
        return partial(alloc(size).copy_from_device_async, alloc(size), size)

    def multiplier(self, side: int, dtype: str) -> Callable[[], Any]:
        # A few random rows are repeated. Zeros would draw less power, and so overstate the peak.
        rows = np.random.default_rng(0).standard_normal((64, side)).astype(dtype)
        matrix = self._cupy.tile(self._cupy.array(rows), (side // len(rows), 1))
        return partial(self._cupy.matmul, matrix, matrix)

    def activities(self, run: Callable[[], Any]) -> list[Activity]:
        try:
            cupti = importlib.import_module("cupti.cupti")
        except ImportError as error:
            raise Unsupported(f"CuPy's kernels are listed by the package cupti-python: {error}") from error
        kernel = cupti.ActivityKind.CONCURRENT_KERNEL
        others = {cupti.ActivityKind.MEMCPY: "Memcpy", cupti.ActivityKind.MEMSET: "Memset"}
        found: list[Activity] = []

        def keep(records: list[Any]) -> None:
            found.extend(
                Activity(one.start / 1e9, (one.end - one.start) / 1e9, others.get(one.kind) or one.name)
                for one in records
            )

        cupti.activity_register_callbacks(lambda: (_CUPTI_BUFFER_BYTES, 0), keep)
        for kind in (kernel, *others):
            cupti.activity_enable(kind)
        try:
            run()
            self.synchronize()
            cupti.activity_flush_all(1)
        finally:
            for kind in (kernel, *others):
                cupti.activity_disable(kind)
        return found

    def _memory_by_cuda(self) -> tuple[int, int]:
        return tuple(self._cupy.cuda.runtime.memGetInfo())

    def _attribute(self, number: int) -> int:
        return int(self._cupy.cuda.runtime.deviceGetAttribute(number, self._index))

    def release_cached_memory(self) -> None:
        self._cupy.get_default_memory_pool().free_all_blocks()

    @property
    def multiprocessors(self) -> int:
        return int(self._device.attributes["MultiProcessorCount"])

    def _pci_bus_id(self) -> str:
        return str(self._device.pci_bus_id)

    def pool_peak(self, call: Callable[[], Any]) -> int:
        """Peak memory taken from CuPy's memory pool during one call."""
        changes, hook = [0], self._cupy.cuda.MemoryHook

        class Hook(hook):  # type: ignore[misc, valid-type]
            name = "opwatch"

            def malloc_postprocess(self, **event: int) -> None:
                changes.append(event["mem_size"])

            def free_postprocess(self, **event: int) -> None:
                changes.append(-event["mem_size"])

        with Hook():
            call()
        return max(accumulate(changes))
