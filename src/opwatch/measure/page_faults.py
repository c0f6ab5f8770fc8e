"""When an operator is timed again with the page faults of a new program, and which of its two timings counts."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from ..model.verdict import Side
from .client import Worker
from .pair import RoundResult

# Differences in the use of memory, as a ratio and in bytes.
_SMALL, _LIVE, _GROSS = (1.05, 512 << 10), (1.25, 1 << 20), (1.75, 2 << 20)
# More than the bias between two processes.
_CLEAR_LOG_RATIO = math.log(1.1)


def start_returning_memory(
    workers: Sequence[Worker], asking: Callable[[Side], AbstractContextManager[Any]] = nullcontext
) -> bool:
    """If the sides use memory differently, have each give back what it would in a new program. True if any does."""

    def ask_each(ask: Callable[[Side], int]) -> list[int]:
        answers = []
        for side in Side:
            with asking(side):
                answers.append(ask(side))
        return answers

    def live_bytes(side: Side) -> int:
        found = workers[side].live_bytes()
        return held[side] if found is None else found

    held = ask_each(lambda side: workers[side].held_bytes())
    # Gaps between aligned blocks can double the heap by chance, so a second measure must also show the difference.
    differs = (_apart(held, *_GROSS) and _apart(ask_each(live_bytes), *_LIVE)) or (
        _apart(held, *_SMALL) and _apart(ask_each(lambda side: workers[side].allocated_bytes()), *_SMALL)
    )
    return differs and any(ask_each(lambda side: workers[side].return_memory(held[side])))


def decisive(kept: RoundResult, returned: RoundResult) -> RoundResult:
    """Of the timings with freed memory kept and given back: the worse slowdown, or with none the larger change."""
    if returned.log_ratio > 0 or kept.log_ratio > _CLEAR_LOG_RATIO:
        return max(kept, returned, key=lambda one: one.log_ratio)
    return max(kept, returned, key=lambda one: abs(one.log_ratio))


def _apart(sizes: Sequence[int], ratio: float, difference: int) -> bool:
    less, more = sorted(sizes)
    return more >= max(ratio * less, less + difference)
