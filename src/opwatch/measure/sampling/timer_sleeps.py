"""Tells a sleep that only a timer ends from a wait for another thread. The kernel's switches look alike for both."""

import platform
import time
from contextlib import suppress
from pathlib import Path

# How /proc/PID/syscall begins in nanosleep and clock_nanosleep, and in a select on no file, as Python 3.10 sleeps.
_SLEEPS = {"x86_64": ("35 ", "230 ", "23 0x0 ", "270 0x0 "), "aarch64": ("101 ", "115 ", "72 0x0 ")}


def seen_sleeping(pid: int) -> list[tuple[float, float]]:
    """From when to when we have looked, if its main thread is in such a sleep. Reading this does not stop it."""
    before = time.monotonic()
    with suppress(OSError):
        if Path(f"/proc/{pid}/syscall").read_text().startswith(_SLEEPS[platform.machine()]):
            return [(before, time.monotonic())]
    return []
