"""When a change counts as undone. Searches, `track` and the site all use this rule.

It is undone once what is left of it is too small to count as a change, and at least half of it has gone.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Protocol, TypeVar

# asv's own threshold for a regression. It applies where no paired comparison has measured the difference.
LEAST_RATIO = 1.05
_LARGEST_ERROR = math.log(1.25)
_Where = TypeVar("_Where")
Interval = tuple[float, float]


class Sized(Protocol):
    """A change of one case."""

    @property
    def size(self) -> float:
        """The log of its ratio. Infinite if it has none, as from 0 to 50."""

    @property
    def interval(self) -> Interval | None: ...

    @property
    def base_value(self) -> float | None: ...

    @property
    def head_value(self) -> float | None: ...


def negligible_share(size: float, factor: float, intervals: Iterable[Interval | None]) -> float:
    """The share of a change that may be left of it when it is undone. `intervals` are those of the ratios since."""
    # What is left is a product of those ratios, so their errors add up.
    error = math.hypot(*(math.log(high / low) / 2 for low, high in filter(None, intervals)))
    least = max(math.log(max(factor, LEAST_RATIO)), min(error, _LARGEST_ERROR))
    return min(least / abs(size) if 0 < abs(size) < math.inf else least, 0.5)


def undone_by(change: Sized, later: Iterable[tuple[_Where, Sized]], factor: float) -> _Where | None:
    """Where the change is undone, given each later change of the same case and its place, in order."""
    intervals = [change.interval]
    for where, other, size, share in _shares_left(change, list(later)):
        intervals.append(other.interval)
        if share <= negligible_share(size, factor, intervals):
            return where
    return None


def _shares_left(change: Sized, later: list[tuple[_Where, Sized]]) -> Iterator[tuple[_Where, Sized, float, float]]:
    """After each later change: the size that the share is of, and the share of `change` that is left."""
    before, after = change.base_value, change.head_value
    with_values = [change, *(other for _, other in later if other.head_value is not None)]
    if change.size and all(math.isfinite(one.size) for one in with_values):
        left = change.size
        for where, other in later:
            left += other.size if math.isfinite(other.size) else 0
            yield where, other, change.size, left / change.size
    elif before is not None and after is not None and before != after:
        # Such as a count that goes from 0 to 50 and back.
        for where, other in later:
            if other.head_value is not None:
                yield where, other, math.inf, (other.head_value - before) / (after - before)
