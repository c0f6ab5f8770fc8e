"""Makes Python's clocks run fast or slow. A script whose work then changes chooses its number of loops by the clock.

This file is copied to a `sitecustomize.py`, so it runs first in the script's process and in any that it starts.
"""

import os
import sys
import time
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

SPEED_VARIABLE = "OPWATCH_CLOCK_SPEED"


class _Clock:
    """Like the built-in, and unlike a function, it does not become a method when a class holds it."""

    def __init__(self, name: str, speed: float) -> None:
        self.__name__, self._real, self._speed = name, getattr(time, name), speed
        self._start = self._real()

    def __call__(self) -> float:
        # Nanoseconds stay whole numbers.
        return self._start + type(self._start)(self._speed * (self._real() - self._start))


if __name__ == "sitecustomize":
    _speed = float(os.environ.get(SPEED_VARIABLE, 1))
    for _name in ("time", "perf_counter", "monotonic", "process_time"):
        vars(time).update({one: _Clock(one, _speed) for one in (_name, f"{_name}_ns")})
    _hidden = PathFinder.find_spec(__name__, [one for one in sys.path if not __file__.startswith(one)])
    if _hidden and _hidden.loader:
        _hidden.loader.exec_module(module_from_spec(_hidden))
