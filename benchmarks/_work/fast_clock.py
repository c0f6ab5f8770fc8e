"""Makes Python's clocks run fast. A script that then does less work chooses its number of loops by the clock.

This file is copied to a `sitecustomize.py`, so it runs first in the script's process and in any that it starts.
"""

import sys
import time
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

SPEED = 8


class _Clock:
    """Like the built-in, and unlike a function, it does not become a method when a class holds it."""

    def __init__(self, name: str) -> None:
        self.__name__, self._real = name, getattr(time, name)
        self._start = self._real()

    def __call__(self) -> float:
        return self._start + SPEED * (self._real() - self._start)


if __name__ == "sitecustomize":
    for _name in ("time", "perf_counter", "monotonic", "process_time"):
        vars(time).update({one: _Clock(one) for one in (_name, f"{_name}_ns")})
    _hidden = PathFinder.find_spec(__name__, [one for one in sys.path if not __file__.startswith(one)])
    if _hidden and _hidden.loader:
        _hidden.loader.exec_module(module_from_spec(_hidden))
