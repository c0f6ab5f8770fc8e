"""Puts glibc's allocator in a state that does not depend on what ran before.

glibc gives freed memory back to the system once there is twice as much as the largest block that the process has ever
freed. A call that allocates more than that pays for its page faults every time, and otherwise only once. Operators are
timed as in a long-running program, which keeps the memory. A comparison also times them as in a new one, where that
makes a difference between its sides.
"""

import ctypes
import gc
import mmap
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from resource import RUSAGE_SELF, getrusage
from typing import Any, NamedTuple

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3
_PR_SET_THP_DISABLE, _PR_GET_THP_DISABLE = 41, 42
# A block this large always gets pages of its own, and does not raise glibc's thresholds.
_LARGEST_IN_HEAP = 32 << 20
_KEPT_BYTES = 1 << 30
# Smaller holes are left for the small objects that would otherwise sit on top of the heap and keep it from shrinking.
_SMALLEST_FILLED = 4 << 10
# By default, the heap grows by this much more than a block needs.
_USUAL_TOP_PAD = 128 << 10
_SMALLEST_BLOCK, _TOO_LARGE_FOR_THREAD_CACHE = 16, 1056
# glibc looks whether to give memory back when it frees a block this large.
_LARGE = 64 << 10
# Importing a framework frees blocks of half this size, so even a new program keeps this much.
_ALWAYS_KEPT = 512 << 10
# The place of `start_brk` in /proc/self/stat, counted from the end of the program's name.
_HEAP_START_FIELD = 44
_RESET_PEAK = "5"


def settle_allocator() -> None:
    """Keep freed memory, so that an array under 32 MiB reuses pages that are already mapped."""
    if _libc():
        _set_thresholds()


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """For a user's own process. glibc can't be told to adapt again, so it is left where adapting would end."""
    is_tuned = any(name.startswith("MALLOC_") and "THRESHOLD" in name for name in os.environ)
    if is_tuned or "_threshold" in os.environ.get("GLIBC_TUNABLES", "") or not _libc():
        yield
        return
    _set_thresholds()
    try:
        yield
    finally:
        _set_thresholds(kept=2 * _LARGEST_IN_HEAP)
        _libc().malloc_trim(0)


def held_bytes(call: Callable[[], Any]) -> int:
    """The most that one call holds at once. It can be off by a block, as blocks fit into each other's places or not."""
    return _probe(call, mapped_from=_LARGEST_IN_HEAP).heap_growth if _libc() else 0


def allocated_bytes(call: Callable[[], Any]) -> int:
    """All that one call allocates and touches. For large blocks it is exact."""
    return _probe(call, mapped_from=_LARGE).new_pages * mmap.PAGESIZE


def live_bytes(call: Callable[[], Any]) -> int | None:
    """The most that one call has in use at once, without the gaps between its blocks. None if Linux won't say."""

    def resident_peak() -> int:
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])

    peaks = []

    def watched() -> None:
        Path("/proc/self/clear_refs").write_text(_RESET_PEAK)
        peaks.append(resident_peak())
        call()
        peaks.append(resident_peak())

    if not os.access("/proc/self/clear_refs", os.W_OK):
        return None
    _probe(watched, mapped_from=_LARGE)
    return peaks[1] - peaks[0]


@contextmanager
def as_in_new_program(call: Callable[[], Any], held: int) -> Iterator[bool]:
    """Have glibc give back what the call holds each time that it is freed, if a new program would. Yields whether."""
    if held < _ALWAYS_KEPT or _one_block_is_half(call, held) or _is_mostly_small_blocks(call, held):
        yield False
        return
    with _holes_filled():
        _set_thresholds(kept=held // 2)
        yield True


def _one_block_is_half(call: Callable[[], Any], held: int) -> bool:
    """The heap then grows by that much less while such blocks are mapped apart."""
    return held // 2 < _LARGEST_IN_HEAP and _probe(call, mapped_from=held // 2).heap_growth < 0.75 * held


def _is_mostly_small_blocks(call: Callable[[], Any], held: int) -> bool:
    """Such as a hash table's nodes. The thread cache, which we turn off, keeps a few, and so the heap can't shrink."""
    # Larger blocks would fill the spare room that each growth brings.
    _libc().mallopt(_M_TOP_PAD, 0)
    try:
        return _probe(call, _TOO_LARGE_FOR_THREAD_CACHE, smallest_filled=_SMALLEST_BLOCK).heap_growth > held / 2
    finally:
        _libc().mallopt(_M_TOP_PAD, _USUAL_TOP_PAD)


class _Probed(NamedTuple):
    heap_growth: int
    new_pages: int


def _probe(call: Callable[[], Any], mapped_from: int, smallest_filled: int = _SMALLEST_FILLED) -> _Probed:
    """Make one call, in which each block of `mapped_from` bytes or more gets pages of its own."""
    libc = _libc()
    with ExitStack() as stack:
        # Collected garbage would make new holes, and huge pages would spoil the count.
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        if libc.prctl(_PR_GET_THP_DISABLE, 0, 0, 0, 0) == 0:
            libc.prctl(_PR_SET_THP_DISABLE, 1, 0, 0, 0)
            stack.callback(libc.prctl, _PR_SET_THP_DISABLE, 0, 0, 0, 0)
        stack.enter_context(_holes_filled(smallest_filled))
        _set_thresholds(mapped_from)
        end, faults = libc.sbrk(0), getrusage(RUSAGE_SELF).ru_minflt
        call()
        return _Probed(libc.sbrk(0) - end, getrusage(RUSAGE_SELF).ru_minflt - faults)


@contextmanager
def _holes_filled(smallest: int = _SMALLEST_FILLED) -> Iterator[None]:
    """Hold on to all that earlier work has freed. Arrays then come from the top of the heap, as in a new program."""
    libc, fillers = _libc(), []
    start = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[_HEAP_START_FIELD])
    _set_thresholds(mapped_from=smallest)
    size = _LARGEST_IN_HEAP
    while size >= smallest:
        block = libc.malloc(size)
        if block and start <= block < libc.sbrk(0):
            fillers.append(block)
        else:
            libc.free(block)
            size //= 2
    try:
        yield
    finally:
        # Freeing a large block trims the heap, which would otherwise be larger after each time.
        _set_thresholds(kept=0)
        libc.free(libc.malloc(_LARGE))
        _set_thresholds()
        for block in fillers:
            libc.free(block)


def _set_thresholds(mapped_from: int = _LARGEST_IN_HEAP, kept: int = _KEPT_BYTES) -> None:
    _libc().mallopt(_M_MMAP_THRESHOLD, mapped_from)
    _libc().mallopt(_M_TRIM_THRESHOLD, min(kept, _KEPT_BYTES))


@cache
def _libc() -> Any:
    """None where the C library is another one, whose allocator is then left as it is."""
    if platform.libc_ver()[0] != "glibc":
        return None
    libc = ctypes.CDLL(None)
    libc.malloc.restype = libc.sbrk.restype = ctypes.c_void_p
    libc.malloc.argtypes, libc.free.argtypes = [ctypes.c_size_t], [ctypes.c_void_p]
    libc.sbrk.argtypes = [ctypes.c_ssize_t]
    libc.prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]
    return libc
