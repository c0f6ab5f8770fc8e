"""Runs a function in a forked process, as if that process had done this one's imports itself."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import gc
import mmap
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator

_MADV_POPULATE_READ, _MADV_POPULATE_WRITE = 22, 23


def run_forked(function: Callable[[], None]) -> int:
    """Returns the exit code, which is negative for a signal."""
    sys.stdout.flush()
    if pid := os.fork():
        status = os.waitpid(pid, 0)[1]
        return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
    code = 1
    try:
        gc.unfreeze()
        take_over_pages()
        function()
        code = 0
    except BaseException:
        traceback.print_exc()
    finally:
        with contextlib.suppress(BaseException):
            vars(atexit)["_run_exitfuncs"]()
            sys.stdout.flush()
        os._exit(code)


def take_over_pages() -> None:
    """After a fork, the first use of each page is a fault. Those would add the same time to both sides of a ratio."""
    libc = ctypes.CDLL(None)
    for start, end, is_writable in _mappings():
        present = ctypes.create_string_buffer((end - start) // mmap.PAGESIZE)
        if libc.mincore(ctypes.c_void_p(start), ctypes.c_size_t(end - start), present) == 0:
            for pages in re.finditer(b"\1+", present.raw):
                first, size = start + pages.start() * mmap.PAGESIZE, len(pages[0]) * mmap.PAGESIZE
                advice = _MADV_POPULATE_WRITE if is_writable else _MADV_POPULATE_READ
                libc.madvise(ctypes.c_void_p(first), ctypes.c_size_t(size), advice)


def _mappings() -> Iterator[tuple[int, int, bool]]:
    with open("/proc/self/maps") as file:
        for line in file.readlines():
            span, permissions = line.split()[:2]
            if permissions[0] == "r" and permissions[3] == "p":
                start, end = (int(one, 16) for one in span.split("-"))
                yield start, end, permissions[1] == "w"
