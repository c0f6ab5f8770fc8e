"""Counts the lines of the user's own code that run. Two sides that run different numbers do different work."""

from __future__ import annotations

import sys
from time import perf_counter
from types import FrameType
from typing import Any

from .imports import ImportWatch
from .loops import CLOCKS
from .work import Work

# Counting slows Python down, so it stops here. In code that reads a clock, and so may loop by it, it goes on longer.
_MOST_LINES, _MOST_LINES_WITH_CLOCK = 2_000_000, 30_000_000


class LineCount:
    """Every call is slower meanwhile, a library's too. So it gives up at the time limit, and lets the code finish."""

    def __init__(self, work: Work, imports: ImportWatch) -> None:
        self._lines, self._has_given_up = 0, False
        self._give_up_at = perf_counter() + work.timeout
        self._files, self._imports = (work.script or "<stmt>", "<setup>"), imports
        self._has_clock = False

    @property
    def lines(self) -> int | None:
        return None if self._has_given_up else self._lines

    def __enter__(self) -> LineCount:
        sys.settrace(self._on_call)
        return self

    def __exit__(self, *error: object) -> None:
        sys.settrace(None)

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        if perf_counter() > self._give_up_at:
            self._has_given_up = True
            sys.settrace(None)
            return None
        module = frame.f_globals.get("__name__")
        if frame.f_code.co_filename not in self._files and not self._imports.is_own(str(module)):
            return None
        self._has_clock = self._has_clock or not CLOCKS.isdisjoint(frame.f_code.co_names)
        return self._on_line

    def _on_line(self, frame: FrameType, event: str, argument: object) -> Any:
        self._lines += event == "line"
        if self._lines >= (_MOST_LINES_WITH_CLOCK if self._has_clock else _MOST_LINES):
            sys.settrace(None)
        return self._on_line
