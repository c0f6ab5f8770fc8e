"""What a process does for the samplers that watch it from outside."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Sequence
from itertools import repeat
from time import monotonic
from typing import Any

from .cpu_wait import seconds_waited
from .messages import Profiled

CLOCK_FILE = "<clock>"
# The names of the function that calls a case, and of the one that stops its clock.
ENTRY, UNTIMED = "call_profiled", "run_untimed"
_PR_SET_PTRACER = 0x59616D61
_SHOWING_SECONDS, _SECONDS_A_READING = 0.015, 1e-4
_SPIN = compile("while monotonic() < end: pass", CLOCK_FILE, "exec")


def allow_sampling_by(host: int) -> None:
    """Many systems let only a process's ancestors read it, and py-spy is another child of the host."""
    ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(host), 0, 0, 0)


def show_clock() -> None:
    """py-spy does not say when its clock began. So it gets to see frames that have the time in their file's name."""
    # They are kept, since py-spy may read one after it has ended.
    shown, last = [], monotonic() + _SHOWING_SECONDS
    while (now := monotonic()) < last:
        shown.append(_SPIN.replace(co_filename=f"{CLOCK_FILE}{now}"))
        exec(shown[-1], {"monotonic": monotonic, "end": now + _SECONDS_A_READING})


class TimedWindows:
    """Notes the spans of time that count, so that samples of a setup or an import can be left out."""

    def __init__(self) -> None:
        self._windows: list[tuple[float, float, float]] = []
        self._start: float | None = None
        self._is_paused, self._waited = False, 0.0

    def call_profiled(self, function: Callable[..., Any], arguments: Sequence[Any], times: int = 1) -> None:
        self._waited = self._waited if self._windows else seconds_waited()
        self._start = monotonic()
        try:
            for _ in repeat(None, times):
                function(*arguments)
        finally:
            self._close()

    def pause(self) -> None:
        self._is_paused = self._start is not None
        self._close()

    def resume(self) -> None:
        self._start, self._is_paused = monotonic() if self._is_paused else self._start, False

    def stretch(self, seconds: float, extra_seconds: float) -> None:
        """Have the last `seconds` count for that much more, as those of a loop do that is held to a number of turns."""
        if self._start is None or seconds <= 0:
            return
        now = monotonic()
        cut = max(self._start, now - seconds)
        self._windows += [(self._start, cut, 1.0), (cut, now, max(0.0, 1 + extra_seconds / seconds))]
        self._start = now

    def result(self, calls: int, import_path: Sequence[str]) -> Profiled:
        return Profiled(calls, self._windows, threading.get_ident(), seconds_waited() - self._waited, list(import_path))

    def _close(self) -> None:
        if self._start is not None:
            self._windows.append((self._start, monotonic(), 1.0))
        self._start = None
