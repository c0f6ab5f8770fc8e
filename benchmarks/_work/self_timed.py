"""Finds out whether a call chooses its number of loops by the clock, as a benchmark harness does.

Each time that it reads a clock, it is first kept waiting, as if the machine were slower. Such a call then does less.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from types import FrameType

from .loops import CLOCKS
from .profiler import SPIN_SECONDS

_SLOWDOWN = 4
# No harness is content with less.
_LEAST_SECONDS = 0.02
_CLOCKS = {getattr(time, name) for name in CLOCKS if hasattr(time, name)}


def is_self_timed(call: Callable[[], object], usual_seconds: float) -> bool:
    """It makes one more call, of which at most the first half is slowed."""
    if usual_seconds < _LEAST_SECONDS:
        return False
    start = last_reading = time.perf_counter()
    waited, events = 0.0, 0

    def on_event(frame: FrameType, event: str, function: object) -> None:
        nonlocal last_reading, waited, events
        now, events = time.perf_counter(), events + 1
        if now - start - waited > usual_seconds / 2:
            sys.setprofile(None)
        elif event == "c_call" and any(function is clock for clock in _CLOCKS):
            # A loop that calls nothing but the clock is a wait, and no harness.
            if events > 2 or now - last_reading > SPIN_SECONDS:
                end = now + (_SLOWDOWN - 1) * (now - last_reading)
                while time.perf_counter() < end:
                    pass
                waited += end - now
            last_reading, events = time.perf_counter(), 0

    sys.setprofile(on_event)
    try:
        call()
    finally:
        sys.setprofile(None)
    return waited > 0 and time.perf_counter() - start - waited < usual_seconds / 2
