"""Skips cases that would not fit in memory, before they allocate."""

import resource
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..._frameworks import Unsupported
from ..._gpu.device import Gpu, available_bytes
from ..binding import bind
from .declaration import Declaration
from .inputs import Input

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# One for each side of a comparison, and one for their contexts and buffers.
_SHARES_OF_A_DEVICE = 3


class NoRoom(Unsupported):
    """The case needs more memory than is free. The worker recognises this class by its name."""


class DeviceFull(Unsupported):
    """The case would fit if the GPU were idle. The worker recognises this class by its name."""


def bytes_needed(
    operator: type[Declaration], dtype: str, values: Mapping[str, Any], inputs: Mapping[str, Input]
) -> int:
    """An estimate for a case and its check. Most of it is for the float64 reference."""
    input_bytes = sum(spec.nbytes(dtype) for spec in inputs.values())
    return int(input_bytes * operator.memory_factor + bind(operator.workspace, values)())


def require_memory(on_host: int, on_device: int, gpu: Gpu | None, advice: str = "") -> None:
    """A machine that is too small skips the case. A device that something else has filled is a fault of the machine."""
    if on_host > (free := _free_host_bytes()):
        raise NoRoom(_shortage(on_host, free, "host"))
    if gpu is None:
        return
    free, total = gpu.memory()
    if on_device > free:
        if on_device * _SHARES_OF_A_DEVICE <= total:
            raise DeviceFull(f"{_shortage(on_device, free, 'device')}, because something else holds the rest")
        raise NoRoom(_shortage(on_device, free, "device", advice))
    if gpu.has_unified_memory and on_host + on_device > (free := available_bytes()):
        raise NoRoom(_shortage(on_host + on_device, free, "unified", advice))


def _shortage(needed: int, free: int, where: str, advice: str = "") -> str:
    shortage = f"needs about {_size_text(needed)} of {where} memory; {_size_text(free)} is free"
    return f"{shortage}. {advice}" if advice else shortage


def _size_text(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e8 else f"{size / 1e6:.1f} MB"


def _free_host_bytes() -> int:
    """The lowest of the machine's, the container's and the process's limits."""
    of_container = [path.read_text().strip() for path in map(Path, _CGROUP_LIMITS) if path.exists()]
    limits = [available_bytes(), *(int(text) for text in of_container if text.isdigit())]
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space != resource.RLIM_INFINITY:
        limits.append(address_space)
    return min(limits)
