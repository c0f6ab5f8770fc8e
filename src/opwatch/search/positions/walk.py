"""Walks between two points of the survey, and looks at each case once between any two commits that may affect it.

That sees a slowdown however short its life, and leaves one commit to suspect for each change. A commit at which a
case fails is stepped around, and the case counts as broken if it fails throughout a stretch.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

from ...model.question import Purpose
from ...model.verdict import Outcome, Verdict
from .agenda import Standing
from .narrowing import Narrowing
from .questions import Outcomes, has_run, looks_changed

# How many commits of a stretch are tried, if the case fails at them.
_TRIES = 3


class Stretch(NamedTuple):
    """Commits in which a case runs the same code, by their first and last position."""

    name: str
    start: int
    end: int


def choose_visits(stretches: Iterable[Stretch]) -> dict[int, list[Stretch]]:
    """The fewest positions that put one in every stretch, each with the stretches that it is the first in."""
    visits: dict[int, list[Stretch]] = defaultdict(list)
    positions: list[int] = []
    # Visiting the stretch that ends first as late as possible lets the most others share that visit.
    for stretch in sorted(stretches, key=lambda stretch: stretch.end):
        if not positions or positions[-1] < stretch.start:
            positions.append(stretch.end)
        visits[positions[bisect_left(positions, stretch.start)]].append(stretch)
    return visits


class Walk:
    """Each visit is compared with the one before, so a case that has changed looks changed only once."""

    def __init__(
        self,
        narrowing: Narrowing,
        first: int,
        last: int,
        watched: Mapping[str, Collection[int]],
        new_cases: Collection[str],
    ) -> None:
        """`new_cases` run at `last` but not at `first`."""
        self._narrowing, self._first, self._last = narrowing, first, last
        # The survey has seen both sides of a case's only edit.
        self._edits = {name: sorted(edits) for name, edits in watched.items() if len(edits) > 1}
        self._ran_at = {name: first for name in self._edits if name not in new_cases}
        # The last visit at which anything ran.
        self._previous = first
        # By case and position, since it last ran.
        self._failures: dict[str, dict[int, Outcome]] = defaultdict(dict)

    def run(self, surveyed: Outcomes) -> None:
        """Narrow each change as soon as it is seen. `surveyed` compares the two ends. Raises OutOfTime."""
        known = self._steps()
        ends = {name: pairwise([*edits, self._last + 1]) for name, edits in self._edits.items()}
        self._visit_each([Stretch(name, start, end - 1) for name in ends for start, end in ends[name]], _TRIES)
        # If the new steps don't add up to what the survey saw, the rest lies at a commit that the diffs did not show.
        names = {name for _, name in self._steps() - known}
        totals = {name: one for name, one in surveyed.items() if name in names and one.ratio}
        self._narrowing.add(self._first, self._last, totals, Standing.WAITING)
        self._narrowing.run()

    def _steps(self) -> set[tuple[int, str]]:
        steps = self._narrowing.steps()
        return {(span.new, name) for span in steps for name, one in steps[span].items() if one.ratio}

    def _visit_each(self, stretches: Iterable[Stretch], tries: int) -> None:
        for position, served in sorted(choose_visits(stretches).items()):
            failed = self._visit(position, [stretch.name for stretch in served])
            self._narrowing.run()
            if tries > 1:
                elsewhere = (_away_from(position, stretch) for stretch in served if stretch.name in failed)
                self._visit_each(filter(None, elsewhere), tries - 1)

    def _visit(self, position: int, names: Collection[str]) -> set[str]:
        """Returns the cases that failed there."""
        starts = {name: self._start_for(name, position) for name in names if name in self._ran_at}
        outcomes = self._compare(starts, position)
        # A case may fail at a visit that was made for others.
        again = {name: self._ran_at[name] for name, one in outcomes.items() if one.verdict == Verdict.SKIPPED}
        starts, outcomes = starts | again, outcomes | self._compare(again, position)
        for name, outcome in outcomes.items():
            if has_run(outcome):
                if looks_changed(outcome):
                    self._narrowing.add(starts[name], position, {name: outcome}, Standing.SUSPECTED)
                self._queue_break(name, position)
                self._ran_at[name] = self._previous = position
        broken = {name: outcome for name, outcome in outcomes.items() if outcome.verdict == Verdict.BROKEN}
        # As in the survey, a commit at which several cases are tried and none runs is only stepped around.
        for name in broken if len(broken) == 1 or len(broken) < len(outcomes) else ():
            self._failures[name][position] = broken[name]
        # A new case joins the walk where it first runs.
        new = [name for name in names if name not in starts and position < self._last]
        ahead = self._narrowing.compare(Purpose.VISIT, position, self._last, new)
        self._ran_at |= {name: position for name, outcome in ahead.items() if has_run(outcome)}
        return {name for name in starts if name not in outcomes or name in broken}

    def _start_for(self, name: str, position: int) -> int:
        """The visit before, which all cases can share, if this one runs the same code there as where it last ran."""
        edits, ran_at = self._edits[name], self._ran_at[name]
        is_alike = bisect_right(edits, ran_at) == bisect_right(edits, self._previous)
        return self._previous if is_alike and self._previous < position else ran_at

    def _compare(self, starts: Mapping[str, int], position: int) -> dict[str, Outcome]:
        outcomes: dict[str, Outcome] = {}
        for start in sorted(set(starts.values())):
            outcomes |= self._narrowing.compare(
                Purpose.VISIT, start, position, [n for n in starts if starts[n] == start]
            )
        return outcomes

    def _queue_break(self, name: str, runs_again: int) -> None:
        """Queue the search for a break that has had a stretch to itself, and for its end."""
        ran_at, failures = self._ran_at[name], self._failures.pop(name, {})
        inside = [at for at in self._edits[name] if ran_at < at <= runs_again]
        if failing := [at for at in failures if inside and min(inside) <= at < max(inside)]:
            self._narrowing.add(ran_at, min(failing), {name: failures[min(failing)]}, Standing.SUSPECTED)
            self._narrowing.add_mend(ran_at, max(failing), runs_again, {name: failures[max(failing)]})


def _away_from(position: int, stretch: Stretch) -> Stretch | None:
    """The far half of the longer side, since failing commits come in runs."""
    name, start, end = stretch
    if start == end:
        return None
    if position - start >= end - position:
        return Stretch(name, start, (start + position - 1) // 2)
    return Stretch(name, (position + end + 2) // 2, end)
