"""A quick pass over evenly spaced points of a range. It also sees a regression that was undone before the end."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import NamedTuple

from ...model.question import Purpose
from ...model.verdict import Outcome, Verdict
from .agenda import Standing
from .narrowing import Narrowing
from .questions import Compare, has_run, looks_changed

# How many neighbours of a point are tried when nothing runs at it.
_NEIGHBOURS = 4


class Surveyed(NamedTuple):
    # The cases that ran, or broke, between two points.
    seen: set[str]
    # The positions that were compared, in order. The last is the newest that could be built.
    points: list[int]
    # Whether points were left out, so that a time budget would reach the end.
    was_thinned: bool


def survey(
    narrowing: Narrowing,
    first: int,
    last: int,
    names: Collection[str],
    point_count: int,
    seconds_left: Callable[[], float] = lambda: math.inf,
    on_part: Callable[[int, int], None] = lambda first, last: None,
) -> Surveyed:
    """Queue what seems to have changed between two points, and narrow the largest at once. Raises OutOfTime.

    `on_part` is told of each two positions that were compared, unless points between them were left out.
    """
    points = sorted({first + round(index * (last - first) / (point_count - 1)) for index in range(point_count)})
    # Each case is compared with the last point at which it ran.
    last_ran = dict.fromkeys(names, first)
    seen: set[str] = set()
    # For each case that is broken: the last point at which it failed, and how.
    failing: dict[str, tuple[int, Outcome]] = {}
    compared, index, stride, was_thinned = [first], 0, 1, False
    while index < len(points) - 1:
        index, was_thinned = index + stride, was_thinned or stride > 1
        if (point := points[index]) <= compared[-1]:
            stride = 1
            continue
        before = seconds_left()
        position, outcomes = _probe_near(narrowing.compare, point, compared[-1], last, last_ran)
        seconds = before - seconds_left()
        suspects: dict[int, dict[str, Outcome]] = defaultdict(dict)
        mended: dict[tuple[int, int], dict[str, Outcome]] = defaultdict(dict)
        for name, outcome in outcomes.items():
            if outcome.verdict == Verdict.BROKEN:
                if name not in failing:
                    suspects[last_ran[name]][name] = outcome
                failing[name] = position, outcome
                seen.add(name)
            elif has_run(outcome):
                if looks_changed(outcome):
                    suspects[last_ran[name]][name] = outcome
                if name in failing:
                    failed_at, failure = failing.pop(name)
                    mended[last_ran[name], failed_at][name] = failure
                seen.add(name)
                last_ran[name] = position
            elif name not in seen:
                last_ran[name] = position
        for start, group in suspects.items():
            narrowing.add(start, position, group, Standing.SUSPECTED)
        for (ran_at, failed_at), group in mended.items():
            narrowing.add_mend(ran_at, failed_at, position, group)
        if outcomes and stride == 1:
            on_part(compared[-1], position)
        compared += [position] if outcomes else []
        narrowing.run_largest()
        stride = _stride(len(points) - 1 - index, seconds, seconds_left())
    return Surveyed(seen, compared, was_thinned)


def _stride(points_left: int, seconds_each: float, seconds_left: float) -> int:
    """If there is not time for all the points, they are evenly thinned, and the last is kept."""
    if seconds_left == math.inf:
        return 1
    return math.ceil(points_left / max(1, math.floor(seconds_left / max(seconds_each, 1e-9))))


def _probe_near(
    compare: Compare, point: int, previous: int, last: int, last_ran: dict[str, int]
) -> tuple[int, dict[str, Outcome]]:
    """Probe the point, or a neighbour if nothing runs there. If the neighbours fail too, the failure stands."""
    names_by_start = defaultdict(list)
    for name, start in last_ran.items():
        names_by_start[start].append(name)
    nearest_first = sorted(range(point - _NEIGHBOURS, point + _NEIGHBOURS + 1), key=lambda p: (abs(p - point), -p))
    fallback: tuple[int, dict[str, Outcome]] = (point, {})
    for position in [p for p in nearest_first if previous < p <= last][: _NEIGHBOURS + 1]:
        outcomes: dict[str, Outcome] = {}
        for start, names in names_by_start.items():
            outcomes |= compare(Purpose.PROBE, start, position, names)
        nothing_ran = not any(map(has_run, outcomes.values()))
        all_broken = nothing_ran and any(outcome.verdict == Verdict.BROKEN for outcome in outcomes.values())
        # A failure at the newest revision stands, because no later commit can fix it.
        if outcomes and (not all_broken or position == last):
            return position, outcomes
        fallback = fallback if fallback[1] else (position, outcomes)
    return fallback
