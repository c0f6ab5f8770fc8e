"""Puts glibc's allocator in the state that a long-running program reaches."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def settle_allocator() -> None:
    """Fix the mmap and trim thresholds.

    glibc otherwise raises them as blocks are freed, so timings would depend on what ran before. The drawback is
    that an array under 32 MiB reuses pages that are already mapped, so its page faults are not timed.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
