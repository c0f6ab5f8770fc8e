"""Waits for the work that a user's code has queued on any device. Otherwise only its launch would be timed."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable
from functools import partial
from glob import glob
from typing import Any

_PLAIN_DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/pts/", "/dev/shm/")


def waits_in_use() -> list[Callable[[], Any]]:
    """The framework's own call, for each device that has been used so far."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    of_cupy = _devices_of_cupy(cupy) if cupy else ()
    return [*(_waits_of_torch(torch) if torch else ()), *(one.synchronize for one in of_cupy)]


def cuda_devices_in_use() -> list[tuple[str, int]]:
    """The package and the device's number, for each CUDA device on which PyTorch or CuPy has taken memory."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    # A build for AMD's devices calls them `cuda` too.
    cupy = None if cupy and getattr(cupy.cuda.runtime, "is_hip", False) else cupy
    has_cuda = torch and getattr(getattr(torch, "version", None), "cuda", None) and _is_started(torch.cuda)
    return [
        *(("torch", index) for index in (_with_memory(torch.cuda) if torch and has_cuda else ())),
        *(("cupy", device.id) for device in (_devices_of_cupy(cupy) if cupy else ())),
    ]


def has_device_open() -> bool:
    """Whichever library has opened it. False where the system does not say."""
    files = map(os.path.realpath, glob("/proc/self/fd/*"))
    return any(file.startswith("/dev/") and not file.startswith(_PLAIN_DEVICES) for file in files)


def wait_for_devices(waits: list[Callable[[], Any]] | None = None) -> None:
    for wait in waits_in_use() if waits is None else waits:
        wait()


def finishing(function: Callable[[], Any]) -> Callable[[], Any]:
    """JAX queues its work even on a CPU, and can wait only for a result."""
    wait_for = getattr(sys.modules.get("jax"), "block_until_ready", None)
    return (lambda: wait_for(function())) if wait_for else function


def _waits_of_torch(torch: Any) -> list[Callable[[], Any]]:
    # Apple's device can't be asked whether it has been used.
    has_mps = hasattr(getattr(torch, "backends", None), "mps") and torch.backends.mps.is_available()
    waits: list[Callable[[], Any]] = [torch.mps.synchronize] if has_mps else []
    # Each kind of device, a plugin's too, is a module of torch with these functions.
    for kind in [one for one in list(vars(torch).values()) if type(one) is type(torch) and _is_started(one)]:
        # Waiting for a device that is not in use would start it.
        used = _with_memory(kind) if kind.device_count() > 1 else []
        waits += [partial(kind.synchronize, index) for index in used] or [kind.synchronize]
    return waits


def _with_memory(kind: Any) -> list[int]:
    return [index for index in range(kind.device_count()) if kind.memory_reserved(index)]


def _is_started(module: Any) -> bool:
    names = vars(module)
    return "synchronize" in names and "is_initialized" in names and bool(module.is_initialized())


def _devices_of_cupy(cupy: Any) -> list[Any]:
    # Its pool answers only for the current device, so the others are found from their arrays.
    has_several = cupy.cuda.is_available() and cupy.cuda.runtime.getDeviceCount() > 1
    arrays = (one for one in gc.get_objects() if issubclass(type(one), cupy.ndarray)) if has_several else ()
    devices = [cupy.cuda.Device(index) for index in {array.device.id for array in arrays}]
    pool = cupy.get_default_memory_pool()
    if pool.total_bytes() or cupy.cuda.get_allocator() != pool.malloc:
        devices.append(cupy.cuda.Device())
    return devices
