"""Reads a GPU's clocks, throttling and users through NVML. It never changes a setting."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import NamedTuple, TypeVar

import psutil
import pynvml

POWER_CAP = "power cap"
# NVML counts each process's use over periods of up to a second.
_USE_PERIOD_SECONDS = 1.0
_Value = TypeVar("_Value")


class GpuReading(NamedTuple):
    """A field is None if the driver does not tell it."""

    sm_mhz: int | None
    memory_mhz: int | None
    # Why the device is holding its clocks down.
    throttling: frozenset[str] | None


class GpuSensors:
    def __init__(self, pci_bus_id: str) -> None:
        self._device = None
        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            self._device = pynvml.nvmlDeviceGetHandleByPciBusId(pci_bus_id)

    def read(self) -> GpuReading:
        names = {
            pynvml.nvmlClocksEventReasonSwPowerCap: POWER_CAP,
            pynvml.nvmlClocksEventReasonHwSlowdown: "hardware slowdown",
            pynvml.nvmlClocksEventReasonHwPowerBrakeSlowdown: "power brake",
            pynvml.nvmlClocksEventReasonSwThermalSlowdown: "heat",
            pynvml.nvmlClocksEventReasonHwThermalSlowdown: "heat",
        }
        reasons = self._ask(pynvml.nvmlDeviceGetCurrentClocksEventReasons)
        return GpuReading(
            self._ask(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_SM),
            self._ask(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_MEM),
            None if reasons is None else frozenset(name for bit, name in names.items() if reasons & bit),
        )

    def other_processes(self, own_count: int, since: float) -> tuple[int | None, bool]:
        """How many processes besides our `own_count` have the device open, and whether one may have used it.

        The count is None if NVML does not even list ours. `since` is from `time.time`.
        """
        listed = {one.pid for one in self._ask(pynvml.nvmlDeviceGetComputeRunningProcesses) or ()}
        # In a container, NVML gives other process ids than we see. So ours are known by when they came, and by count.
        others = listed & earlier_processes()
        if len(listed - others) > own_count:
            others = listed - {child.pid for child in psutil.Process().children(recursive=True)}
        count = len(listed) - own_count if len(listed - earlier_processes()) >= own_count else len(others) or None
        return count, bool(others) and self._may_have_run(others, since)

    def _may_have_run(self, processes: set[int], since: float) -> bool:
        try:
            uses = pynvml.nvmlDeviceGetProcessUtilization(self._device, int((since - _USE_PERIOD_SECONDS) * 1e6))
        except pynvml.NVMLError as error:
            # "Not found" means that no process has used the device since then.
            return bool(error.value != pynvml.NVML_ERROR_NOT_FOUND)
        return any(use.smUtil and use.pid in processes for use in uses)

    def _ask(self, query: Callable[..., _Value], *arguments: int) -> _Value | None:
        """None if this driver or device does not answer that."""
        with suppress(pynvml.NVMLError):
            return None if self._device is None else query(self._device, *arguments)
        return None


@cache
def earlier_processes() -> frozenset[int]:
    """The processes that had any GPU open when this was first called."""
    found: set[int] = set()
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        for index in range(pynvml.nvmlDeviceGetCount()):
            with suppress(pynvml.NVMLError):
                device = pynvml.nvmlDeviceGetHandleByIndex(index)
                found |= {one.pid for one in pynvml.nvmlDeviceGetComputeRunningProcesses(device)}
    return frozenset(found)
