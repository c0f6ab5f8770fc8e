"""Finds out whether later calls do less than the first, because a call uses up or fills some state of the code's.

The timings decide, so the state may be of any type and at any depth. The code is loaded again, with its libraries
warm, and a call on that fresh state is held against the later calls.
"""

from __future__ import annotations

import sys
from collections.abc import Generator, Sequence
from dataclasses import replace
from statistics import median_low
from time import perf_counter

from .._contract.own_work import State, Trial
from .holdings import Holdings
from .loading import Loaded
from .own_data import OwnData
from .work import WorkFailed

# Cold caches alone can make a call this much slower.
_COLD_RATIO, _COLD_SECONDS = 1.25, 1e-4
_USED_UP_RATIO = 2
# Reading this much empties the processor's caches. They don't double the time of a call that is longer than this.
_EVICTING_BYTES, _LONG_SECONDS = 256 << 20, 0.1
# Of JAX, Numba and Triton.
_JITTED_FUNCTIONS = {"PjitFunction", "CPUDispatcher", "CUDADispatcher", "JITFunction"}
_LEAST_CALLS, _SECONDS_OF_CALLS, _MOST_LOADS = 3, 0.3, 20
_BY_CHANCE = 0.002


def try_later_calls(
    trial: Trial, loaded: Loaded, data: OwnData, holdings: Holdings, later_seconds: Sequence[float]
) -> Generator[None, None, Trial]:
    """Pauses between long calls, so that each has the whole time limit. Returns the trial, with any state found."""
    compiles = _compiles_at_first_call(holdings)
    # Against the quickest of them, a good moment of the machine would make any fresh call look slow.
    latest = later_seconds[-max(_LEAST_CALLS, len(later_seconds) // 4) :]
    later = median_low(latest)
    has_gained, has_lost = holdings.changes()
    limit = _COLD_RATIO * later + _COLD_SECONDS
    if trial.seconds < limit or compiles:
        return trial
    cold = min(_time_from_cold_caches(loaded, data) for _ in range(2)) if later < _LONG_SECONDS else later
    data.forget()
    # Where later calls are often as slow, as on a busy machine, it takes more fresh ones to tell the two apart.
    chance = sum(one >= limit for one in latest) / len(latest)
    fresh: list[float] = []
    end = perf_counter() + _SECONDS_OF_CALLS
    # Noise only adds time, so one quick call settles it.
    while len(fresh) < _MOST_LOADS and (
        len(fresh) < _LEAST_CALLS or perf_counter() < end or chance ** len(fresh) > _BY_CHANCE
    ):
        try:
            loaded.load_again()
            # The first use of a buffer's pages is no work that a call uses up.
            Holdings(loaded.own_modules()).map_pages()
            fresh.append(loaded.undisturbed_seconds())
        except WorkFailed as error:
            is_suspect = has_lost and trial.seconds > _USED_UP_RATIO * limit
            return replace(trial, why_not_fresh=str(error)) if is_suspect else trial
        if fresh[-1] < limit:
            return trial
        yield
    is_cache = has_gained and not has_lost
    is_used_up = min(fresh) > _USED_UP_RATIO * max(cold, later) and not is_cache
    # In both states, both kinds of call are timed. The state only decides which of them is the code's `time`.
    return replace(trial, state=State.USED_UP if is_used_up else State.FILLED)


def _time_from_cold_caches(loaded: Loaded, data: OwnData) -> float:
    """A later call, whose data is as far from the processor as that of freshly loaded code."""
    data.restore()
    (b"\1" * _EVICTING_BYTES).find(b"\0")
    return loaded.undisturbed_seconds()


def _compiles_at_first_call(holdings: Holdings) -> bool:
    """Loading such code again would compile it again, and the timings could then show nothing else."""
    dynamo_counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
    return bool(dynamo_counters.get("frames")) or holdings.has_any(_JITTED_FUNCTIONS)
