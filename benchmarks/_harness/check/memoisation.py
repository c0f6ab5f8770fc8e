"""Finds a pass that remembers its results by the values of its inputs.

Its answers are right, so no check sees it. But a sample repeats one call, and would time only the lookup.
"""

from collections.abc import Callable, Mapping
from time import thread_time
from typing import Any

import numpy as np

from ..declare.inputs import TIMED
from .arguments import Arguments
from .workload import GRADIENT, Workload

# A first call must take this many times as long as its repeat, and these seconds more, in every one of the tries.
_LEAST_RATIO, _LEAST_SECONDS, _TRIES = 2, 1e-4, 12


class Memoised(Exception):
    pass


def require_not_memoised(workload: Workload, direction: str) -> None:
    """It usually costs two calls, since the first try that looks ordinary ends it."""
    if direction == "forward":
        arguments, arrays = workload.arguments, workload.arrays
        call, put_back = workload.forward, workload.forward_on
    else:
        graph = workload.graph
        arguments, arrays = graph.arguments, {GRADIENT: graph.output_gradient(TIMED)}
        call, put_back = graph.backward, graph.backward_on
    try:
        for number in range(1, _TRIES + 1):
            first, repeat = (_seconds_on(arguments, arrays, 1 - number / 64, call) for _ in range(2))
            if first < _LEAST_RATIO * repeat + _LEAST_SECONDS:
                return
    finally:
        put_back(TIMED)
    raise Memoised(
        f"the {direction} pass takes {first * 1e3:.3g} ms on new values, and {repeat * 1e3:.3g} ms when it gets them "
        "again. It remembers its results, so repeated calls would time only that cache"
    )


def _seconds_on(arguments: Arguments, arrays: Mapping[str, np.ndarray], scale: float, call: Callable[[], Any]) -> float:
    """Processor time, which other programs can't inflate. Scaled values are new, but keep their order and signs."""
    with np.errstate(all="ignore"):
        arguments.fill(
            {name: (one * scale).astype(one.dtype) if one.dtype.kind in "fc" else one for name, one in arrays.items()}
        )
        started = thread_time()
        try:
            call()
        except Exception:
            # Scaled values may be no valid input.
            return 0.0
        return thread_time() - started
