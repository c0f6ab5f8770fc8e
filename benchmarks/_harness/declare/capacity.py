"""Skips cases that would not fit in memory, before they allocate."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..._frameworks import Unsupported
from ..._gpu.device import Gpu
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


def require_host_memory(needed: int) -> None:
    if (free := free_host_bytes()) is not None and needed > free:
        raise NoRoom(_shortage(needed, free, "host"))


def require_device_memory(needed: int, gpu: Gpu | None, advice: str = "") -> None:
    """A device that is too small skips the case. One that something else has filled is a fault of the machine."""
    if gpu is None:
        return
    free, total = gpu.memory()
    if needed <= free:
        return
    if needed * _SHARES_OF_A_DEVICE <= total:
        raise DeviceFull(f"{_shortage(needed, free, 'device')}, because something else holds the rest")
    raise NoRoom(". ".join(filter(None, [_shortage(needed, free, "device"), advice])))


def _shortage(needed: int, free: int, where: str) -> str:
    return f"needs about {_size_text(needed)} of {where} memory; {_size_text(free)} is free"


def _size_text(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e8 else f"{size / 1e6:.1f} MB"


def free_host_bytes() -> int | None:
    """The lowest of the machine's, the container's and the process's limits, or None if unknown."""
    if sys.platform == "win32":
        return None
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [1024 * int(kb) for kb in re.findall(r"MemAvailable:\s*(\d+)", _read("/proc/meminfo"))]
    limits += [int(text) for path in _CGROUP_LIMITS if (text := _read(path).strip()).isdigit()]
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space != resource.RLIM_INFINITY:
        limits.append(address_space)
    return min(limits)


def _read(path: str) -> str:
    return Path(path).read_text() if Path(path).exists() else ""
