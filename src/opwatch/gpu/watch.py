"""Watches a GPU while it is timed, and times again what throttling or another process has spoilt."""

import time
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from ..contract.messages import Status
from ..model.gpu import GpuConditions, all_joined, span
from ..model.measurement import CaseFailed, Failure
from ..system.nvml import POWER_CAP, GpuReading, GpuSensors

# The pause before each further try. Heat and a process that is ending both take a moment to go.
_PAUSES = (0.0, 0.1, 0.5, 2.0)
# A power cap is how a device runs any heavy kernel, so a low clock spoils nothing. A clock that swings this far does.
_STEADY_CLOCK_SHARE = 0.75
_Measured = TypeVar("_Measured")


class GpuWatch:
    def __init__(self, address: str) -> None:
        self.so_far: GpuConditions | None = None
        self._sensors = GpuSensors(address)
        self._readings: list[GpuReading] = []
        # While the trouble lasts, no case waits, or a run of thousands would spend hours on pauses.
        self._is_in_trouble = False

    def look(self) -> None:
        """Call this after each turn. Before the first, an idle device may still have its clocks down."""
        self._readings.append(self._sensors.read())

    def undisturbed(
        self, measure: Callable[[], _Measured], own_processes: int | None
    ) -> tuple[_Measured, GpuConditions]:
        """Raises CaseFailed, for a fault of the machine, if every try is spoilt."""
        discarded = GpuConditions()
        for pause in (0.0, *_PAUSES[: 1 if self._is_in_trouble else None]):
            time.sleep(pause)
            self._readings, started = [], time.time()
            before = self._sensors.other_processes(own_processes, started)
            result = measure()
            self.look()
            after = self._sensors.other_processes(own_processes, started)
            seen = _conditions(self._readings, before[0]).joined(GpuConditions(other_processes=after[0]))
            cause = _why_spoilt(seen, is_shared=before[1] or after[1], is_first_try=not discarded.discarded_rounds)
            self._is_in_trouble = cause is not None
            if cause is None:
                self.so_far = seen.joined(discarded).joined(self.so_far)
                return result, seen.joined(discarded)
            spoilt = {"sm_mhz": None, "memory_mhz": None, "discarded_rounds": 1}
            discarded = discarded.joined(seen.model_copy(update=spoilt))
        raise machine_fault(f"every try was discarded, because {cause}")


_watches: dict[str, GpuWatch] = {}


def watch_of(addresses: Collection[str]) -> GpuWatch:
    """The watch on the one device that all of these workers use."""
    if len(set(addresses)) > 1:
        devices = " and ".join(sorted(addresses))
        raise machine_fault(f"the sides run on different GPUs, {devices}. Give both the same CUDA_VISIBLE_DEVICES")
    (address,) = set(addresses)
    if address not in _watches:
        _watches[address] = GpuWatch(address)
    return _watches[address]


def conditions_so_far() -> GpuConditions | None:
    """Of every timing that this process has kept."""
    return all_joined(watch.so_far for watch in _watches.values())


def machine_fault(reason: str) -> CaseFailed:
    return CaseFailed(Failure(Status.SKIPPED, reason, is_machine_fault=True))


def _conditions(readings: Sequence[GpuReading], other_processes: int | None) -> GpuConditions:
    reasons = {reason for one in readings for reason in one.throttling or ()}
    return GpuConditions(
        sm_mhz=span(one.sm_mhz for one in readings),
        memory_mhz=span(one.memory_mhz for one in readings),
        throttling=None if readings[-1].throttling is None else tuple(sorted(reasons)),
        other_processes=other_processes,
    )


def _why_spoilt(seen: GpuConditions, is_shared: bool, is_first_try: bool) -> str | None:
    if is_shared:
        return "another process is using the GPU. Wait for it, or set CUDA_VISIBLE_DEVICES to an idle one"
    if reasons := [reason for reason in seen.throttling or () if reason != POWER_CAP]:
        return f"the GPU is throttled ({', '.join(reasons)}). Check its cooling and its power supply"
    if seen.throttling and not is_first_try:
        # The first try ran into the cap. If the clock still swings, that is how this kernel runs on this device.
        return None
    if any(low < _STEADY_CLOCK_SHARE * high for low, high in filter(None, [seen.sm_mhz, seen.memory_mhz])):
        return "the GPU's clocks swing by more than a quarter"
    return None
