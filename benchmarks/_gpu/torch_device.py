"""A CUDA device through PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from .._unmeasurable import require_names
from .device import CYCLES_A_SECOND, FLUSH_BYTES, Activity, Gpu
from .driver import Cuda


class TorchGpu(Gpu):
    hold_kernel = "spin_kernel"

    def __init__(self, torch: Any, index: int = 0) -> None:
        self._torch, self._index = torch, index

    def synchronize(self) -> None:
        self._torch.cuda.synchronize()

    def new_event(self) -> Any:
        return self._torch.cuda.Event(enable_timing=True)

    def is_reached(self, event: Any) -> bool:
        return bool(event.query())

    def seconds_between(self, start: Any, end: Any) -> float:
        return float(start.elapsed_time(end)) / 1e3

    def hold(self, seconds: float) -> None:
        require_names(self._torch.cuda, "_sleep", to="hold the device while a call is queued")
        self._torch.cuda._sleep(int(seconds * CYCLES_A_SECOND))

    def flush_cache(self) -> None:
        self._flushed.zero_()

    @cached_property
    def _flushed(self) -> Any:
        return self._empty(FLUSH_BYTES)

    def _empty(self, size: int) -> Any:
        return self._torch.empty(size // 4, dtype=self._torch.int32, device="cuda")

    def copier(self, size: int) -> Callable[[], Any]:
        return partial(self._empty(size).copy_, self._empty(size))

    def multiplier(self, side: int, dtype: str) -> Callable[[], Any]:
        torch = self._torch
        matrix = torch.randn(side, side, dtype=getattr(torch, dtype), device="cuda")
        return partial(torch.mm, matrix, matrix)

    def activities(self, run: Callable[[], Any]) -> list[Activity]:
        torch = self._torch
        with torch.profiler.profile() as profile:
            run()
            self.synchronize()
        # An annotation, such as an optimizer's step, is listed on the device too, and spans its kernels.
        return [
            Activity(event.time_range.start / 1e6, event.time_range.elapsed_us() / 1e6, event.name)
            for event in profile.events()
            if event.device_type == torch.autograd.DeviceType.CUDA and not getattr(event, "is_user_annotation", False)
        ]

    def _memory_by_cuda(self) -> tuple[int, int]:
        return tuple(self._torch.cuda.mem_get_info())

    def _attribute(self, number: int) -> int:
        return self._driver.attribute(number)

    def release_cached_memory(self) -> None:
        self._torch.cuda.empty_cache()

    @property
    def multiprocessors(self) -> int:
        return int(self._torch.cuda.get_device_properties("cuda").multi_processor_count)

    def _pci_bus_id(self) -> str:
        return self._driver.pci_bus_id()

    @cached_property
    def _driver(self) -> Cuda:
        """For what only recent releases of PyTorch tell, or none."""
        return Cuda(self._index)
