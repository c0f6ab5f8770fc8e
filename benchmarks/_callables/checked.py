"""What the host gets for each implementation that has passed its check."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from .._clock import Clock
from .._frameworks import Framework
from .._gpu.clock import GpuClock
from .._work.devices import wait_for_devices, waits_in_use


@dataclass(frozen=True)
class CheckedCall:
    """One pass of one implementation. Its two checks raise `WrongAnswer`."""

    call: Callable[[], Any]
    framework: Framework
    # Of its arguments and results together.
    bytes: int
    # If this fails, the inputs have their values back.
    require_inputs_unchanged: Callable[[], None]
    require_still_right: Callable[[], None]
    # For an operator of the catalogue that overwrites its input: what has to run before each call.
    restore: Callable[[], None] | None = None
    flops: int | None = None

    def clocked(self, on_device_clock: bool) -> tuple[Clock, Callable[[], Any]]:
        """A clock, and what it has to run. The host's waits for every device that the process has used."""
        gpu = self.framework.gpu
        waits = waits_in_use() or ([gpu.synchronize] if gpu else [])
        host = Clock(partial(wait_for_devices, waits), is_asynchronous=bool(waits))
        call = host.after_untimed(self.restore, self.call) if self.restore else self.call
        return GpuClock(gpu) if gpu and on_device_clock else host, call

    def peak_bytes(self) -> int:
        if self.restore:
            self.restore()
        return self.framework.peak_bytes(self.call)


class Point(Protocol):
    """The implementations at one point of a grid, on the same inputs."""

    def checked(self, name: str, direction: str) -> CheckedCall:
        """Raises `WrongAnswer`, or whatever the implementation raises."""
