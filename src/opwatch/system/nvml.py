"""This machine's GPUs, their clocks and their users, from NVIDIA's management library. It never changes a setting.

NVML does not start CUDA, and ignores CUDA_VISIBLE_DEVICES. A GPU that is split by MIG counts here as its slices.
"""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple, TypeVar

import psutil
import pynvml

POWER_CAP = "power cap"
# NVML counts each process's use over periods of up to a second.
_USE_PERIOD_SECONDS = 1.0
_SECONDS_BEFORE_ASKING_AGAIN = 0.5
_Value = TypeVar("_Value")


class InstalledGpu(NamedTuple):
    name: str
    driver: str
    # The compute capability, such as (9, 0), if the driver tells it.
    capability: tuple[int, int] | None

    def __str__(self) -> str:
        return f"{self.name} (driver {self.driver})"


class Listing(NamedTuple):
    gpus: list[InstalledGpu]
    # Why there is none, though NVIDIA's driver is installed.
    trouble: str | None = None


class GpuReading(NamedTuple):
    """A field is None if the driver does not tell it."""

    sm_mhz: int | None
    memory_mhz: int | None
    # Why the device is holding its clocks down.
    throttling: frozenset[str] | None


class GpuSensors:
    def __init__(self, address: str) -> None:
        """`address` is a PCI bus id, and then the MIG slice if one was named."""
        pci_bus_id, _, named = address.partition(" ")
        self._device = None
        # The slices share the clocks, but a process on another has its own multiprocessors, cache and memory.
        self._used: list[Any] = []
        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            self._device = pynvml.nvmlDeviceGetHandleByPciBusId(pci_bus_id)
            self._used = [part for _, part in _usable_parts([self._device], named)]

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

    def other_processes(self, own_count: int | None, since: float) -> tuple[int | None, bool]:
        """How many processes besides our `own_count` have the device open, and whether one may have used it.

        The count is None if NVML does not even list ours. `since` is from `time.time`. An `own_count` of None means
        that this very process is the one that is timed.
        """
        listed = _processes_on(self._used)
        if own_count is None:
            # In a container, NVML gives other process ids than we see. One busy process is then taken to be this one.
            others = listed - {os.getpid()}
            is_shared = len(listed) > 1 and self._may_have_run(others, since, ours=int(others == listed))
            return len(listed) - 1 if listed else None, is_shared
        # In a container, NVML gives other process ids than we see. So ours are known by when they came, and by count.
        others = listed & earlier_processes()
        if len(listed - others) > own_count:
            others = listed - {child.pid for child in psutil.Process().children(recursive=True)}
        count = len(listed) - own_count if len(listed - earlier_processes()) >= own_count else len(others) or None
        return count, bool(others) and self._may_have_run(others, since)

    def _may_have_run(self, processes: set[int], since: float, ours: int = 0) -> bool:
        try:
            uses = pynvml.nvmlDeviceGetProcessUtilization(self._device, int((since - _USE_PERIOD_SECONDS) * 1e6))
        except pynvml.NVMLError as error:
            # "Not found" means that no process has used the device since then.
            return bool(error.value != pynvml.NVML_ERROR_NOT_FOUND)
        return len({use.pid for use in uses if use.smUtil} & processes) > ours

    def _ask(self, query: Callable[..., _Value], *arguments: int) -> _Value | None:
        return None if self._device is None else _ask(query, self._device, *arguments)


def gpus() -> list[InstalledGpu]:
    """Their names and order are part of the machine's name, so any change would split stored series."""
    return listing().gpus


@cache
def listing() -> Listing:
    """It holds for the whole run, so a failure is not believed at once."""
    if (first := _listing()).trouble is None:
        return first
    time.sleep(_SECONDS_BEFORE_ASKING_AGAIN)
    return _listing()


def _listing() -> Listing:
    try:
        with _devices() as devices:
            driver, capability = pynvml.nvmlSystemGetDriverVersion(), pynvml.nvmlDeviceGetCudaComputeCapability
            found = [
                InstalledGpu(pynvml.nvmlDeviceGetName(part), driver, _ask(capability, device))
                for device, part in _usable_parts(devices, _first_visible())
            ]
    except pynvml.NVMLError as error:
        return Listing([], None if error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND else str(error))
    except UnicodeDecodeError:
        # Driver 555 under WSL does this.
        return Listing([], "it gives an unreadable name")
    return Listing(found, None if found else "it has no device that this user may open")


def gpu_processes() -> frozenset[int]:
    """The processes that have any GPU open."""
    with suppress(pynvml.NVMLError), _devices(skip_broken=True) as devices:
        return frozenset(_processes_on([part for _, part in _usable_parts(devices, _first_visible())]))
    return frozenset()


@cache
def earlier_processes() -> frozenset[int]:
    """The processes that had any GPU open when this was first called."""
    return gpu_processes()


def _processes_on(parts: Sequence[Any]) -> set[int]:
    return {one.pid for part in parts for one in _ask(pynvml.nvmlDeviceGetComputeRunningProcesses, part) or ()}


def _first_visible() -> str:
    return os.environ.get("CUDA_VISIBLE_DEVICES", "").partition(",")[0].strip()


def _usable_parts(devices: Sequence[Any], named: str) -> list[tuple[Any, Any]]:
    """Pairs of a GPU and one of its slices, or itself if it is whole. Only one if `named` starts a slice's UUID."""
    parts = [(device, part) for device in devices for part in _slices_of(device) or [device]]
    if not named.startswith("MIG-"):
        return parts
    return [pair for pair in parts if (_ask(pynvml.nvmlDeviceGetUUID, pair[1]) or "").startswith(named)] or parts


def _slices_of(device: Any) -> list[Any]:
    """Those that this process may see."""
    places = range(_ask(pynvml.nvmlDeviceGetMaxMigDeviceCount, device) or 0)
    found = (_ask(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, device, place) for place in places)
    return [one for one in found if one is not None]


@contextmanager
def _devices(skip_broken: bool = False) -> Iterator[list[Any]]:
    """NVML is shut down afterwards, since its state does not survive a fork. It counts starts, so sensors go on."""
    pynvml.nvmlInit()
    try:
        devices = []
        for index in range(pynvml.nvmlDeviceGetCount()):
            try:
                devices.append(pynvml.nvmlDeviceGetHandleByIndex(index))
            except pynvml.NVMLError as error:
                # The count includes GPUs that a scheduler has given to others.
                if not skip_broken and error.value != pynvml.NVML_ERROR_NO_PERMISSION:
                    raise
        yield devices
    finally:
        _ask(pynvml.nvmlShutdown)


def _ask(query: Callable[..., _Value], *arguments: Any) -> _Value | None:
    """None if this driver or device does not answer that."""
    with suppress(pynvml.NVMLError):
        return query(*arguments)
    return None
