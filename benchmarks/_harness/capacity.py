"""Skips cases that would not fit in memory, before they allocate."""

import os
import re
import sys
from pathlib import Path

from .._frameworks import Unsupported

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class NoRoom(Unsupported):
    """The case needs more memory than is free. The worker recognises this class by its name."""


def require_memory(needed: int, free: int | None, where: str) -> None:
    if free is not None and needed > free:
        raise NoRoom(f"needs about {needed / 1e9:.1f} GB of {where} memory; {free / 1e9:.1f} GB is free")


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
