"""Finds the threads that work for a call.

An idle pool spins for a while. If two libraries each have one, they take the cores from each other in turn.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from ...contract.cpu_wait import THREADED_SHARE

# OpenBLAS spins for about a tenth of a second. A thread that is still busy after this long has work of its own.
_LONGEST_SPIN_SECONDS = 0.3


def pool_of(run: Callable[[], object]) -> frozenset[str]:
    """The other threads that `run` keeps busy. There are none where the system does not say."""
    wait_until_idle()
    before, started = _cpu_seconds(), time.thread_time()
    run()
    least = THREADED_SHARE * (time.thread_time() - started)
    # Linux adds to a thread's time when it stops running.
    wait_until_idle()
    return frozenset(thread for thread, seconds in _cpu_seconds().items() if seconds - before.get(thread, 0) > least)


def wait_until_idle() -> None:
    end = time.monotonic() + _LONGEST_SPIN_SECONDS
    while time.monotonic() < end and any(stat.rpartition(") ")[2][:1] == "R" for _, stat in _of_other_threads("stat")):
        time.sleep(5e-4)


def _cpu_seconds() -> dict[str, float]:
    return {thread: int(text.split()[0]) / 1e9 for thread, text in _of_other_threads("schedstat")}


def _of_other_threads(file: str) -> Iterator[tuple[str, str]]:
    own = str(threading.get_native_id())
    for folder in Path("/proc/self/task").glob("*"):
        # A thread may have ended meanwhile.
        with suppress(OSError):
            if folder.name != own:
                yield folder.name, (folder / file).read_text(errors="replace")
