"""Walks between two points of the survey, and looks at each case once between any two commits that may affect it.

That sees a slowdown however short its life, and leaves one commit to suspect for each change. A commit at which a
case fails is stepped around, and the case counts as broken if it fails throughout a stretch.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from ...model.question import Purpose
from ...model.verdict import Outcome, Verdict
from .candidates import Candidates
from .narrowing import Narrowing
from .questions import has_run, looks_changed

# How many commits of a stretch are tried, if the case fails at them.
_TRIES = 3


class Stretch(NamedTuple):
    """Commits in which a case runs the same code, by their first and last position."""

    name: str
    start: int
    end: int


class _Look(NamedTuple):
    # How much worse the case is than at one end of the walk, as a log ratio.
    level: float
    outcome: Outcome


def choose_visits(stretches: Iterable[Stretch]) -> dict[int, list[Stretch]]:
    """The fewest positions that put one in every stretch, each with the stretches that it serves."""
    visits: dict[int, list[Stretch]] = defaultdict(list)
    latest = -1
    # Visiting the stretch that ends first as late as possible lets the most others share that visit.
    for stretch in sorted(stretches, key=lambda stretch: stretch.end):
        latest = latest if stretch.start <= latest else stretch.end
        visits[latest].append(stretch)
    return visits


def walk(narrowing: Narrowing, first: int, last: int, candidates: Candidates, new_cases: Collection[str]) -> None:
    """Confirm or queue each change. `new_cases` run at `last` but not at `first`. Raises OutOfTime."""
    by_commit: dict[int, set[str]] = defaultdict(set)
    all_looks, failures = _look_at_each_stretch(narrowing, first, last, candidates.watched, new_cases)
    for name, looks in all_looks.items():
        _queue_breaks(narrowing, looks, failures[name], candidates.watched[name])
        for old, new, suspicion in _changes(looks):
            # The survey has queued what it saw itself.
            if (old, new) != (first, last):
                narrowing.add(old, new, {name: suspicion}, is_established=False)
            for position in candidates.watched[name]:
                if old < position <= new:
                    by_commit[position].add(name)
    for position, names in sorted(by_commit.items()):
        if narrowing.try_commit(position, names):
            # Others that reach this commit, and changed somewhere around it, probably changed here too.
            others = narrowing.suspected_around(position) - names
            narrowing.try_commit(position, {name for name in others if position in candidates.reaching.get(name, ())})


def _look_at_each_stretch(
    narrowing: Narrowing, first: int, last: int, watched: Mapping[str, Collection[int]], new_cases: Collection[str]
) -> tuple[dict[str, dict[int, _Look]], dict[str, dict[int, Outcome]]]:
    """By case and position: where it ran, and where it failed."""
    looks: dict[str, dict[int, _Look]] = defaultdict(dict)
    failures: dict[str, dict[int, Outcome]] = defaultdict(dict)

    def look(purpose: Purpose, position: int, names: Collection[str]) -> set[str]:
        """Returns the cases that failed there."""
        old, new = [name for name in names if name not in new_cases], [name for name in names if name in new_cases]
        forward = narrowing.compare(purpose, first, position, old)
        backward = narrowing.compare(purpose, position, last, new if position < last else [])
        for outcomes, anchor, sign in ((forward, first, 1), (backward, last, -1)):
            for name, outcome in outcomes.items():
                if has_run(outcome):
                    looks[name] |= {anchor: _Look(0, outcome), position: _Look(sign * _size(outcome), outcome)}
        broken = {name: outcome for name, outcome in forward.items() if outcome.verdict == Verdict.BROKEN}
        # As in the survey, a commit at which several cases are tried and none runs is only stepped around.
        for name in broken if len(broken) == 1 or len(broken) < len(forward) else ():
            failures[name][position] = broken[name]
        return {name for name in old if name not in forward or name in broken}

    # The survey has seen the first and the last stretch.
    look(Purpose.PROBE, last, watched)
    stretches = [Stretch(name, start, end - 1) for name in watched for start, end in pairwise(sorted(watched[name]))]
    for _ in range(_TRIES):
        visits, stretches = choose_visits(stretches), []
        for position, served in sorted(visits.items()):
            failed = look(Purpose.VISIT, position, [stretch.name for stretch in served])
            stretches += [rest for one in served if one.name in failed and (rest := _away_from(position, one))]
    return looks, failures


def _queue_breaks(
    narrowing: Narrowing, looks: Mapping[int, _Look], failures: Mapping[int, Outcome], edits: Collection[int]
) -> None:
    """Queue the search for each break that lies between two looks and has a stretch to itself, and for its end."""
    for ran_at, runs_again in pairwise(sorted(looks)):
        inside = [at for at in edits if ran_at < at <= runs_again]
        if failing := [at for at in failures if inside and min(inside) <= at < max(inside)]:
            first, last = failures[min(failing)], failures[max(failing)]
            narrowing.add(ran_at, min(failing), {first.name: first}, is_established=False)
            narrowing.add_mend(ran_at, max(failing), runs_again, {last.name: last})


def _away_from(position: int, stretch: Stretch) -> Stretch | None:
    """The far half of the longer side, since failing commits come in runs."""
    name, start, end = stretch
    if start == end:
        return None
    if position - start >= end - position:
        return Stretch(name, start, (start + position - 1) // 2)
    return Stretch(name, (position + end + 2) // 2, end)


def _size(outcome: Outcome) -> float:
    """A change from or to zero has no ratio, and is past any factor."""
    return math.inf if outcome.ratio is None and looks_changed(outcome) else outcome.size


def _changes(looks: Mapping[int, _Look]) -> Iterator[tuple[int, int, Outcome]]:
    """The neighbouring looks between which the case seems to have changed, each with that change."""
    for old, new in pairwise(sorted(looks)):
        (level_before, _), (level, outcome) = looks[old], looks[new]
        if level != level_before and abs(level - level_before) > math.log(outcome.factor):
            yield old, new, outcome.with_size(level - level_before)
