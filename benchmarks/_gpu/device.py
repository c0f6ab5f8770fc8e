"""What timing needs from a CUDA device. PyTorch and CuPy each provide it in their own terms."""

from __future__ import annotations

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

# Twice the largest L2 cache of any current device.
FLUSH_BYTES = 256 << 20
# A hold counts clock cycles. At a slower clock it only lasts longer.
CYCLES_A_SECOND = 2e9
# Device attributes, as CUDA's driver and its runtime both number them.
_INTEGRATED, _USES_HOST_PAGE_TABLES = 18, 100


class Activity(NamedTuple):
    """One kernel, copy or fill, as the device's profiler saw it."""

    start: float
    seconds: float
    name: str


class Gpu(ABC):
    """Work is queued on the framework's current stream. Only `synchronize` and `activities` wait for it."""

    # A part of the name by which a profiler lists the kernel of `hold`.
    hold_kernel: str
    # Its place among the visible devices.
    _index: int

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def new_event(self) -> Any:
        """An event whose `record()` queues a time stamp."""

    @abstractmethod
    def is_reached(self, event: Any) -> bool: ...

    @abstractmethod
    def seconds_between(self, start: Any, end: Any) -> float: ...

    @abstractmethod
    def hold(self, seconds: float) -> None:
        """Keep the stream busy for about this long, with a kernel that touches no memory."""

    @abstractmethod
    def flush_cache(self) -> None:
        """Push the case's data out of the L2 cache, by writing `FLUSH_BYTES` elsewhere."""

    def release_flushed_memory(self) -> None:
        """For a process that goes on to other work. Each subclass keeps that memory as `_flushed`."""
        vars(self).pop("_flushed", None)

    @abstractmethod
    def copier(self, size: int) -> Callable[[], Any]:
        """A function that copies `size` bytes within the device."""

    @abstractmethod
    def multiplier(self, side: int, dtype: str) -> Callable[[], Any]:
        """A function that multiplies two random square matrices."""

    @abstractmethod
    def activities(self, run: Callable[[], Any]) -> list[Activity]:
        """All that the device does during `run`, in any order."""

    def memory(self) -> tuple[int, int]:
        """The free bytes, and the total."""
        free, total = self._memory_by_cuda()
        # On a Jetson or a GB10, CUDA counts the page cache as taken.
        return (available_bytes() if self._attribute(_INTEGRATED) else free), total

    @cached_property
    def has_unified_memory(self) -> bool:
        """Whether Linux counts the device's memory as the machine's. It does so for a GH200's own memory too."""
        return bool(self._attribute(_INTEGRATED) or self._attribute(_USES_HOST_PAGE_TABLES))

    @abstractmethod
    def _memory_by_cuda(self) -> tuple[int, int]: ...

    @abstractmethod
    def _attribute(self, number: int) -> int: ...

    @abstractmethod
    def release_cached_memory(self) -> None:
        """Give back what earlier cases have left in the framework's pool, since the other side may need it."""

    @property
    @abstractmethod
    def multiprocessors(self) -> int: ...

    @cached_property
    def address(self) -> str:
        """Names the device to the host. MIG slices share a PCI bus id, so a slice that was named is added to it."""
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
        named = visible[self._index].strip() if self._index < len(visible) else ""
        return f"{self._pci_bus_id()} {named}" if named.startswith("MIG-") else self._pci_bus_id()

    @abstractmethod
    def _pci_bus_id(self) -> str: ...


def available_bytes() -> int:
    """What Linux can still give out on the whole machine, if it drops its page cache."""
    return 1024 * int(re.findall(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())[0])
