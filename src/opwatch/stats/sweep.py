"""A quick pass over evenly spaced points of a range. It also sees a regression that was undone before the end."""

from collections import defaultdict
from collections.abc import Collection

from ..model.verdict import Outcome, Verdict
from ..system.errors import OutOfTime
from .narrowing import Compare, Narrowing, Purpose

# How many neighbours of a point are tried when nothing runs at it.
_NEIGHBOURS = 4


def sweep(
    compare: Compare, narrowing: Narrowing, revision_count: int, names: Collection[str], point_count: int
) -> dict[str, int] | None:
    """Queue every case that seems to have changed between two points.

    Returns the last position at which each case ran, or None if the time budget ran out.
    """
    points = sorted({round(index * (revision_count - 1) / (point_count - 1)) for index in range(point_count)})
    # Each case is compared with the last point at which it ran.
    last_ran = dict.fromkeys(names, 0)
    ever_ran: set[str] = set()
    failing: set[str] = set()
    previous = 0
    for point in points[1:]:
        if point <= previous:
            continue
        try:
            position, outcomes = _probe_near(compare, point, previous, revision_count, last_ran)
        except OutOfTime:
            return None
        suspects: dict[int, dict[str, Outcome]] = defaultdict(dict)
        for name, outcome in outcomes.items():
            if outcome.verdict == Verdict.BROKEN:
                if name not in failing:
                    suspects[last_ran[name]][name] = outcome
                failing.add(name)
                ever_ran.add(name)
                continue
            if outcome.ratio is not None:
                if outcome.is_past_factor():
                    suspects[last_ran[name]][name] = outcome
                ever_ran.add(name)
                failing.discard(name)
            if outcome.ratio is not None or name not in ever_ran:
                last_ran[name] = position
        for start, group in suspects.items():
            narrowing.add(start, position, group, is_established=False)
        previous = position if outcomes else previous
    return {name: last_ran[name] for name in ever_ran}


def _probe_near(
    compare: Compare, point: int, previous: int, revision_count: int, last_ran: dict[str, int]
) -> tuple[int, dict[str, Outcome]]:
    """Probe the point, or a neighbour if nothing runs there. If the neighbours fail too, the failure stands."""
    names_by_start = defaultdict(list)
    for name, start in last_ran.items():
        names_by_start[start].append(name)
    nearest_first = sorted(range(point - _NEIGHBOURS, point + _NEIGHBOURS + 1), key=lambda p: (abs(p - point), -p))
    fallback: tuple[int, dict[str, Outcome]] = (point, {})
    for position in [p for p in nearest_first if previous < p < revision_count][: _NEIGHBOURS + 1]:
        outcomes: dict[str, Outcome] = {}
        for start, names in names_by_start.items():
            outcomes |= compare(Purpose.PROBE, start, position, names)
        nothing_ran = all(outcome.ratio is None for outcome in outcomes.values())
        all_broken = nothing_ran and any(outcome.verdict == Verdict.BROKEN for outcome in outcomes.values())
        # A failure at the newest revision stands, because no later commit can fix it.
        if outcomes and (not all_broken or position == revision_count - 1):
            return position, outcomes
        fallback = fallback if fallback[1] else (position, outcomes)
    return fallback
