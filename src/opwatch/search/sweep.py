"""A coarse, quick pass over a range, so that a regression which was undone later still shows."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator

from ..measure.process import OutOfTime
from ..verdict import BROKEN
from .narrowing import Compare, Narrowing, Outcome, size_of

PROBE = "probe"
_NEIGHBOURS = 4


def sweep(
    compare: Compare, narrowing: Narrowing, count: int, names: Collection[str], points: int
) -> dict[str, int] | None:
    """Queue every case that seems to have moved between two points.

    Returns the last position where each ran, or None if its time ran out first.
    """
    marks = sorted({round(index * (count - 1) / (points - 1)) for index in range(points)})
    # Each case is compared with the last point at which it ran.
    last_ran = dict.fromkeys(names, 0)
    ever_ran: set[str] = set()
    failing: set[str] = set()
    previous = 0
    for mark in marks[1:]:
        if mark <= previous:
            continue
        try:
            position, outcomes = _usable_near(compare, mark, previous, count, last_ran)
        except OutOfTime:
            return None
        suspects: dict[int, dict[str, Outcome]] = defaultdict(dict)
        for name, outcome in outcomes.items():
            if outcome["verdict"] == BROKEN:
                if name not in failing:
                    suspects[last_ran[name]][name] = outcome
                failing.add(name)
                ever_ran.add(name)
                continue
            if outcome["ratio"] is not None:
                if abs(size_of(outcome)) > math.log(outcome["factor"]):
                    suspects[last_ran[name]][name] = outcome
                ever_ran.add(name)
                failing.discard(name)
            if outcome["ratio"] is not None or name not in ever_ran:
                last_ran[name] = position
        for start, group in suspects.items():
            narrowing.add(start, position, group, is_known=False)
        previous = position if outcomes else previous
    return {name: last_ran[name] for name in ever_ran}


def _usable_near(
    compare: Compare, mark: int, previous: int, count: int, last_ran: dict[str, int]
) -> tuple[int, dict[str, Outcome]]:
    """Step around a commit at which nothing runs. If its neighbours are no better, it is a lasting break."""
    by_start = defaultdict(list)
    for name, start in last_ran.items():
        by_start[start].append(name)
    fallback: tuple[int, dict[str, Outcome]] = (mark, {})
    for position in _around(mark, previous, count):
        outcomes: dict[str, Outcome] = {}
        for start, group in by_start.items():
            outcomes |= compare(PROBE, start, position, group)
        nothing_ran = all(outcome["ratio"] is None for outcome in outcomes.values())
        if outcomes and not (nothing_ran and any(one["verdict"] == BROKEN for one in outcomes.values())):
            return position, outcomes
        # The newest revision has nothing after it that could mend it.
        if outcomes and position == count - 1:
            return position, outcomes
        fallback = fallback if fallback[1] else (position, outcomes)
    return fallback


def _around(mark: int, previous: int, count: int) -> Iterator[int]:
    nearest_first = sorted(range(mark - _NEIGHBOURS, mark + _NEIGHBOURS + 1), key=lambda p: (abs(p - mark), -p))
    yield from [position for position in nearest_first if previous < position < count][: _NEIGHBOURS + 1]
