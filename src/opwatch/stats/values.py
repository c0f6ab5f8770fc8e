"""Compares two single values, which may be zero or negative."""

import math

# Stands for a change that has no ratio, such as from 0 to 50. It is past any factor in use.
_NO_RATIO = math.log(1e6)


def have_ratio(base: float, head: float) -> bool:
    return base == head or min(base, head) > 0 or max(base, head) < 0


def log_increase(base: float, head: float) -> float:
    """The log of the factor between two values. It is positive if the head is larger, as from -300 to -100."""
    if base == head:
        return 0.0
    size = abs(math.log(abs(head)) - math.log(abs(base))) if have_ratio(base, head) else _NO_RATIO
    return math.copysign(size, head - base)
