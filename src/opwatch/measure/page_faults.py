"""When an operator is timed again with the page faults of a new program, and which of its two timings counts."""

import math
from collections.abc import Callable, Sequence

from .pair import RoundResult

# As a ratio, and in bytes.
_SMALL = (1.05, 512 << 10)
# More than the bias between two processes.
_CLEAR_LOG_RATIO = math.log(1.1)


def memory_differs(held: Sequence[int], find_allocated: Callable[[], Sequence[int]]) -> bool:
    """Whether two sides use memory more differently than the same code does in two heaps. Sizes are in bytes."""
    # The two measures err for different reasons, so a small difference counts if both have it.
    return _apart(held, 1.75, 2 << 20) or (_apart(held, *_SMALL) and _apart(find_allocated(), *_SMALL))


def decisive(kept: RoundResult, returned: RoundResult) -> RoundResult:
    """Of the timings with freed memory kept and given back: the worse slowdown, or with none the larger change."""
    if returned.log_ratio > 0 or kept.log_ratio > _CLEAR_LOG_RATIO:
        return max(kept, returned, key=lambda one: one.log_ratio)
    return max(kept, returned, key=lambda one: abs(one.log_ratio))


def _apart(sizes: Sequence[int], ratio: float, difference: int) -> bool:
    less, more = sorted(sizes)
    return more >= max(ratio * less, less + difference)
