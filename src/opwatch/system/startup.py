"""Covers the slow imports at the start of the program. This module imports only the standard library."""

import gc
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .interrupts import exit_at_once_on_signals
from .platforms import why_it_cannot_run

_STARTED = time.monotonic()


def seconds_since_start() -> float:
    return time.monotonic() - _STARTED


@contextmanager
def starting_up() -> Iterator[None]:
    if reason := why_it_cannot_run():
        print(reason, file=sys.stderr)
        raise SystemExit(2)
    # The imports take about a second, and a signal must end the program during that time too.
    exit_at_once_on_signals()
    if sys.platform == "linux":
        import multiprocessing

        # From Python 3.14 on, a pool's processes would come from a server, which lacks our patches to asv.
        multiprocessing.set_start_method("fork", force=True)
    # What they make stays until the end, so searching it for garbage, now or later, only takes time.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        # Syntax trees and results are millions of objects with few cycles, which each full collection would walk again.
        gc.set_threshold(100_000)
        gc.enable()
