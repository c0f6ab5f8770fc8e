"""Spans of time, and the ones in which a thread ran, slept or waited for a CPU."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from operator import itemgetter
from typing import TypeVar

from .kernel_sampler import Sample, State, Switch

Span = tuple[float, float]
_Owner = TypeVar("_Owner")


def spans_in(state: State, events: Sequence[Sample | Switch]) -> list[Span]:
    """Nothing is known of a thread before its first event or after its last."""
    spans = ((one.time, after.time) for one, after in pairwise(events) if _state_after(one) == state)
    return merged(spans)


def merged(spans: Iterable[Span]) -> list[Span]:
    """In order and apart, as `seconds_within` and `covers` need them."""
    apart: list[Span] = []
    for start, end in sorted(spans):
        if apart and start <= apart[-1][1]:
            apart[-1] = apart[-1][0], max(end, apart[-1][1])
        else:
            apart.append((start, end))
    return apart


def seconds_of(spans: Iterable[Span]) -> float:
    return sum(end - start for start, end in spans)


def seconds_within(spans: Sequence[Span], start: float, end: float) -> float:
    overlapping = spans[bisect_left(spans, start, key=itemgetter(1)) : bisect_left(spans, end, key=itemgetter(0))]
    return seconds_of((max(since, start), min(until, end)) for since, until in overlapping)


def covers(spans: Sequence[Span], time: float) -> bool:
    position = bisect_right(spans, time, key=itemgetter(0))
    return position > 0 and time < spans[position - 1][1]


def owners_at(times: Iterable[float], spans: Iterable[tuple[Span, _Owner]]) -> Iterator[list[_Owner]]:
    """For each of the ascending times, those whose spans cover it."""
    coming, begun = sorted(spans, key=itemgetter(0), reverse=True), []
    for time in times:
        while coming and coming[-1][0][0] <= time:
            begun.append(coming.pop())
        begun = [(span, owner) for span, owner in begun if time < span[1]]
        yield [owner for _, owner in begun]


def _state_after(event: Sample | Switch) -> State:
    return event.state if isinstance(event, Switch) else State.RUNNING
