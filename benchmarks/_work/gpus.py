"""Gives a user's own code what an operator has on a CUDA device: the host's watch, `gpu_time`, and its kernels."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._clock import Clock
from .._contract.messages import GpuEffort
from .._gpu.clock import GpuClock, calls_to_profile, profile_kernels
from .._gpu.device import Gpu
from .devices import cuda_devices_in_use

_WHY_NO_CLOCK = "it does not use the first CUDA device alone"


@dataclass(frozen=True)
class UsedGpu:
    """The default stands for none."""

    address: str | None = None
    # Events and holds go to the first visible device, so work on any other would be missed.
    only_device: Gpu | None = None

    @classmethod
    def so_far(cls) -> UsedGpu:
        """Of several, the first. This never starts CUDA."""
        used = cuda_devices_in_use()
        if not used:
            return cls()
        package, index = used[0]
        gpu = _gpu_of(package, index)
        return cls(gpu.address, None if any(index for _, index in used) else gpu)

    def for_timing(self) -> Gpu:
        if self.only_device is None:
            raise NotImplementedError(_WHY_NO_CLOCK)
        return self.only_device


class MayUseGpu:
    """What the worker asks of a benchmark about its GPU."""

    @property
    def used_gpu(self) -> UsedGpu:
        raise NotImplementedError

    @property
    def clock(self) -> Clock:
        raise NotImplementedError

    @property
    def one_call(self) -> Callable[[], Any]:
        """It is there once the clock has been asked for."""
        raise NotImplementedError

    @property
    def opwatch_gpu(self) -> str | None:
        return self.used_gpu.address

    def kernels(self, direction: str | None) -> dict[str, tuple[float, float]]:
        gpu, clock = self.used_gpu.for_timing(), self.clock
        return profile_kernels(gpu, self.one_call, calls_to_profile(clock.seconds_a_call, clock.cycle))

    def gpu_effort(self, direction: str | None) -> GpuEffort:
        """Nobody has counted the call's bytes or arithmetic."""
        clock = self.clock
        assert isinstance(clock, GpuClock)
        return GpuEffort(is_profiled=clock.is_profiled, includes_gaps=clock.includes_gaps)


def _gpu_of(package: str, index: int) -> Gpu:
    # Imported late, because other work may lack NumPy.
    if package == "torch":
        from .._gpu.torch_device import TorchGpu

        return TorchGpu(sys.modules[package], index)
    from .._gpu.cupy_device import CuPyGpu

    return CuPyGpu(sys.modules[package], index)
