"""Counts the lines of the user's own code that run. Two sides that run different numbers do different work."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

from .work import Work

# Counting slows Python down, so it stops here.
_MOST_LINES = 2_000_000


class LineCount:
    def __init__(self, work: Work) -> None:
        self.lines = 0
        self._files = (work.script or "<stmt>", "<setup>")

    def __enter__(self) -> LineCount:
        sys.settrace(self._on_call)
        return self

    def __exit__(self, *error: object) -> None:
        sys.settrace(None)

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        return self._on_line if frame.f_code.co_filename in self._files else None

    def _on_line(self, frame: FrameType, event: str, argument: object) -> Any:
        self.lines += event == "line"
        if self.lines >= _MOST_LINES:
            sys.settrace(None)
        return self._on_line
