"""Finds out whether a call chooses its number of loops by the clock, as a benchmark harness does.

Each time that it reads a clock, it is first kept waiting, as if the machine were slower. Such a call then does less.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from types import FrameType

from .._contract.cpu_wait import seconds_waited
from .clock_readings import SPIN_SECONDS
from .loops import CLOCKS

_SLOWDOWN, _MOST_CALLS = 4, 5
# No harness is content with less.
_LEAST_SECONDS = 0.02
_CLOCKS = {getattr(time, name) for name in CLOCKS if hasattr(time, name)}


def is_self_timed(call: Callable[[], object], usual_seconds: float) -> bool:
    """It makes one more call, or a few if other programs get in the way."""
    for _ in range(_MOST_CALLS if usual_seconds >= _LEAST_SECONDS else 0):
        before = seconds_waited()
        worked, waited = _slowed(call, usual_seconds / 2)
        if waited and worked < usual_seconds / 2:
            return True
        if not waited or seconds_waited() - before < usual_seconds / 20:
            break
    return False


def _slowed(call: Callable[[], object], limit: float) -> tuple[float, float]:
    """The seconds for which it worked, and was kept waiting. Once it has worked up to the limit, it is left alone."""
    start = last_reading = time.perf_counter()
    waited, events = 0.0, 0

    def on_event(frame: FrameType, event: str, function: object) -> None:
        nonlocal last_reading, waited, events
        now, events = time.perf_counter(), events + 1
        if now - start - waited > limit:
            sys.setprofile(None)
        elif event == "c_call" and any(function is clock for clock in _CLOCKS):
            # A loop that calls nothing but the clock is a wait, and no harness.
            if events > 2 or now - last_reading > SPIN_SECONDS:
                end = now + (_SLOWDOWN - 1) * (now - last_reading)
                while time.perf_counter() < end:
                    pass
                waited += time.perf_counter() - now
            last_reading, events = time.perf_counter(), 0

    sys.setprofile(on_event)
    try:
        call()
    finally:
        sys.setprofile(None)
    return time.perf_counter() - start - waited, waited
