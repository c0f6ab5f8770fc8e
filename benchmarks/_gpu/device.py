"""What timing needs from a CUDA device. PyTorch and CuPy each provide it in their own terms."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

# Twice the largest L2 cache of any current device.
FLUSH_BYTES = 256 << 20
# A hold counts clock cycles. At a slower clock it only lasts longer.
CYCLES_A_SECOND = 2e9


class Activity(NamedTuple):
    """One kernel, copy or fill, as the device's profiler saw it."""

    start: float
    seconds: float
    name: str


class Gpu(ABC):
    """Work is queued on the framework's current stream. Only `synchronize` and `activities` wait for it."""

    # A part of the name by which a profiler lists the kernel of `hold`.
    hold_kernel: str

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

    @abstractmethod
    def memory(self) -> tuple[int, int]:
        """The free bytes, and the total."""

    @abstractmethod
    def release_cached_memory(self) -> None:
        """Give back what earlier cases have left in the framework's pool, since the other side may need it."""

    @property
    @abstractmethod
    def multiprocessors(self) -> int: ...

    @property
    @abstractmethod
    def pci_bus_id(self) -> str:
        """Names the device whatever CUDA_VISIBLE_DEVICES is."""
