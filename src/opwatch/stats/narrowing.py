"""Bisects changes down to commits. It knows only positions in a range, and a function that compares two of them."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from ..model.base import TextEnum
from ..model.steps import StepKind
from ..model.verdict import Outcome, Verdict


class Purpose(TextEnum):
    """Why two revisions are compared. The values are stored in a hunt's journal."""

    # A rough look during the sweep.
    PROBE = "probe"
    # A full comparison that guides the bisection.
    NARROW = "check"
    # A new comparison of the final two revisions, so that no step rests on the result that singled it out.
    CONFIRM = "confirm"


# By case name.
Outcomes = Mapping[str, Outcome]
# Takes the old and the new position, and the names of cases. Returns no outcomes if a revision does not build.
Compare = Callable[[Purpose, int, int, Collection[str]], Outcomes]

# A half that holds this share of a change is followed, even if its own ratio is a little short of the factor.
_MOST_OF_CHANGE = 0.75
# Log ratios that divide changes into small, medium and large.
_SIZE_CLASSES = (0.2, 0.7)
_EXTRA_TRIES_AMONG_UNUSABLE = 8


class Span(NamedTuple):
    """A step, by its positions in the range."""

    kind: StepKind
    old: int
    new: int


def changed(outcomes: Outcomes) -> dict[str, Outcome]:
    return {name: outcome for name, outcome in outcomes.items() if outcome.verdict.is_change}


@dataclass(order=True)
class _Segment:
    """A part of the range that still has to be narrowed."""

    priority: float
    old: int
    new: int
    outcomes: Outcomes = field(compare=False)
    # False if the change is only suspected, from a probe.
    is_established: bool = field(compare=False)


class _Fragment(NamedTuple):
    """A part of the range in which a case moved, but by too little to blame a commit."""

    old: int
    new: int
    is_slower: bool


class Narrowing:
    def __init__(self, compare: Compare) -> None:
        self._compare = compare
        self._queue: list[_Segment] = []
        self._steps: dict[Span, dict[str, Outcome]] = defaultdict(dict)
        self._fragments: dict[str, list[_Fragment]] = defaultdict(list)

    def add(self, old: int, new: int, outcomes: Outcomes, is_established: bool = True) -> None:
        """Queue changes between two positions.

        Changes of similar size are followed together. All groups use the same midpoints, so they share builds.
        """
        by_size: dict[int, dict[str, Outcome]] = defaultdict(dict)
        for name, outcome in outcomes.items():
            by_size[sum(abs(outcome.size) > bound for bound in _SIZE_CLASSES)][name] = outcome
        for group in by_size.values():
            priority = -max(abs(outcome.size) for outcome in group.values())
            heapq.heappush(self._queue, _Segment(priority, old, new, group, is_established))

    def run(self) -> None:
        """Narrow every queued change, the largest first. If `compare` raises, `steps` still gives what is known."""
        while self._queue:
            segment = heapq.heappop(self._queue)
            try:
                self._narrow(segment)
            except BaseException:
                heapq.heappush(self._queue, segment)
                raise
        self._confirm_creep()

    def steps(self) -> dict[Span, dict[str, Outcome]]:
        """The steps so far. A change that is established but not yet narrowed is given as a range."""
        steps = {span: dict(cases) for span, cases in self._steps.items() if cases}
        for segment in self._queue:
            if segment.is_established and (cases := changed(segment.outcomes)):
                steps.setdefault(Span(StepKind.RANGE, segment.old, segment.new), {}).update(cases)
        return steps

    def _narrow(self, segment: _Segment) -> None:
        old, new = segment.old, segment.new
        if new - old == 1:
            self._confirm(StepKind.COMMIT, segment, segment.outcomes)
        elif not segment.is_established:
            self.add(old, new, changed(self._compare(Purpose.NARROW, old, new, segment.outcomes)))
        else:
            pending, unusable = dict(segment.outcomes), set[int]()
            while pending and (middle := _next_to_try(old, new, unusable)) is not None:
                pending = self._split(old, middle, new, pending)
                unusable.add(middle)
            if pending:
                self._confirm(StepKind.RANGE, segment, pending)

    def _confirm(self, kind: StepKind, segment: _Segment, suspected: Outcomes) -> None:
        confirmed = changed(self._compare(Purpose.CONFIRM, segment.old, segment.new, suspected))
        for name, outcome in suspected.items():
            if name in confirmed:
                self._steps[Span(kind, segment.old, segment.new)][name] = confirmed[name]
            elif segment.is_established:
                self._fragments[name].append(_Fragment(segment.old, segment.new, outcome.size > 0))

    def _split(self, old: int, middle: int, new: int, totals: Outcomes) -> dict[str, Outcome]:
        """Queue the halves in which each case changed. Returns the cases that can't be judged at this middle."""
        first = self._compare(Purpose.NARROW, old, middle, totals)
        ran = {name for name, outcome in first.items() if outcome.ratio is not None}
        with_ratios = {name for name in ran if totals[name].verdict != Verdict.BROKEN}
        second = {name: _remainder(totals[name], first[name]) for name in with_ratios}
        # The second half follows from the whole and the first. It is measured only if both halves seem to have moved.
        if both := {name for name in with_ratios if first[name].is_past_factor() and second[name].is_past_factor()}:
            measured = self._compare(Purpose.NARROW, middle, new, both)
            second |= {name: outcome for name, outcome in measured.items() if outcome.ratio}
        halves: dict[tuple[int, int], dict[str, Outcome]] = {(old, middle): {}, (middle, new): {}}
        pending = {}
        for name, total in totals.items():
            if name in with_ratios:
                for ends, half in (((old, middle), first[name]), ((middle, new), second[name])):
                    share = half.size / total.size
                    if half.verdict.is_change or (share >= _MOST_OF_CHANGE and half.is_past_factor(0.8)):
                        halves[ends][name] = half
                    elif share >= 1 - _MOST_OF_CHANGE:
                        self._fragments[name].append(_Fragment(*ends, half.size > 0))
            elif name in ran:
                halves[middle, new][name] = total
            elif name in first and total.verdict == Verdict.BROKEN and _is_broken_alike(first[name], total):
                halves[old, middle][name] = first[name]
            else:
                pending[name] = total
        for ends, outcomes in halves.items():
            self.add(*ends, outcomes)
        return pending

    def _confirm_creep(self) -> None:
        """Join each case's fragments, and compare the ends of each joined range."""
        names_by_ends: dict[tuple[int, int], set[str]] = defaultdict(set)
        for name in self._fragments:
            for is_slower in (True, False):
                for ends in self._join_fragments(name, is_slower):
                    names_by_ends[ends].add(name)
        for (old, new), names in names_by_ends.items():
            confirmed = changed(self._compare(Purpose.CONFIRM, old, new, names)) if new - old > 1 else {}
            # The creep replaces any small steps inside it.
            for span, cases in self._steps.items():
                for name in confirmed if old <= span.old and span.new <= new else ():
                    cases.pop(name, None)
            self._steps[Span(StepKind.CREEP, old, new)] |= confirmed

    def _join_fragments(self, name: str, is_slower: bool) -> list[tuple[int, int]]:
        """Fragments are never joined across a clear step. A small step that touches one counts as a fragment too."""
        fragments = [(one.old, one.new) for one in self._fragments[name] if one.is_slower == is_slower]
        steps = {(span.old, span.new): cases[name] for span, cases in self._steps.items() if name in cases}
        small = [ends for ends, one in steps.items() if (one.size > 0) == is_slower and not one.is_past_factor(2)]
        clear_starts = [ends[0] for ends in steps if ends not in small]
        fragment_ends = {end for fragment in fragments for end in fragment}
        joined: list[tuple[int, int]] = []
        for old, new in sorted(fragments + [ends for ends in small if fragment_ends.intersection(ends)]):
            if joined and not any(joined[-1][1] <= start < old for start in clear_starts):
                old = joined.pop()[0]
            joined.append((old, new))
        return joined


def _remainder(total: Outcome, first: Outcome) -> Outcome:
    """Infer the outcome of the second half from those of the whole and the first half."""
    assert total.ratio and total.interval and first.ratio and first.interval
    low, high = total.interval[0] / first.interval[1], total.interval[1] / first.interval[0]
    rest = total.model_copy(update={"ratio": total.ratio / first.ratio, "interval": (low, high)})
    verdict = Verdict.SLOWER if low > 1 else Verdict.FASTER if high < 1 else Verdict.UNSURE
    return rest.model_copy(update={"verdict": verdict if rest.is_past_factor() else Verdict.UNSURE})


def _is_broken_alike(one: Outcome, other: Outcome) -> bool:
    """Whether two failures have the same cause. A commit that fails differently has its own bug, and is passed over."""

    def cause(outcome: Outcome) -> str:
        # Only the first letters, because the numbers in a message change from run to run.
        return "".join(filter(str.isalpha, outcome.reason or ""))[:40]

    return one.verdict == Verdict.BROKEN and cause(one) == cause(other)


def _next_to_try(old: int, new: int, unusable: set[int]) -> int | None:
    """The next midpoint, or None to give up. Unusable commits come in runs, so the outer gaps are tried first."""
    if len(unusable) >= 2 * (new - old).bit_length() + _EXTRA_TRIES_AMONG_UNUSABLE:
        return None
    gaps = list(pairwise(sorted({old, new, *unusable})))
    for candidates in ([gaps[0], gaps[-1]], gaps):
        start, end = max(candidates, key=lambda gap: gap[1] - gap[0])
        if end - start > 1:
            return (start + end) // 2
    return None
