"""Bisects changes down to commits. It knows only positions in a range, and a function that compares two of them."""

import heapq
import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from ...model.question import Purpose
from ...model.steps import StepKind
from ...model.verdict import Outcome, Verdict
from .gaps import Gaps, is_broken_alike
from .questions import Compare, Outcomes, changed, has_run, is_in_doubt, looks_changed
from .remainders import parts_left, second_half

# A half that holds this share of a change is followed, even if its own ratio is a little short of the factor.
_MOST_OF_CHANGE = 0.75
# Log ratios that divide changes into classes of size. The last holds only breaks and changes from or to zero.
_SIZE_CLASSES = (0.2, 0.7, 1.5, 100)
# A change of this many times the factor's margin is too large to be part of a creep.
_CLEAR_MARGINS = 2


class Span(NamedTuple):
    """A step, by its positions in the range."""

    kind: StepKind
    old: int
    new: int


@dataclass(order=True)
class _Segment:
    """A part of the range that still has to be narrowed."""

    # The largest class of change comes first. Within it the widest part does, so that its halves can join others.
    priority: tuple[float, int]
    old: int
    new: int
    outcomes: Outcomes = field(compare=False)
    # False if the change is only suspected, from a probe.
    is_established: bool
    # Set if the cases are broken at `old` and run at `new`. It is an earlier position at which they ran.
    ran_at: int | None = field(default=None, compare=False)


class _Fragment(NamedTuple):
    """A part of the range in which a case moved, but by too little to blame a commit."""

    old: int
    new: int
    is_slower: bool


class Narrowing:
    def __init__(self, compare: Compare, branch_ends: Collection[int] = ()) -> None:
        """The position after each of `branch_ends` lies on another branch."""
        # The comparisons that left a change in doubt, by their two positions and the case's name.
        self.undecided: dict[tuple[int, int, str], Outcome] = {}
        # For each case, the positions at which it first runs again after it was broken.
        self.mended: dict[str, list[int]] = defaultdict(list)
        # For each case, the positions of the commits that edit code which it runs, as far as they are known.
        self.candidates: dict[str, set[int]] = defaultdict(set)
        self._ask = compare
        self._branch_ends = branch_ends
        self._gaps = Gaps()
        self._queue: list[_Segment] = []
        self._steps: dict[Span, dict[str, Outcome]] = defaultdict(dict)
        self._fragments: dict[str, list[_Fragment]] = defaultdict(list)
        # Every established change. Each must end in a step, or be refuted.
        self._claims: list[tuple[int, int, Outcome]] = []

    def compare(self, purpose: Purpose, old: int, new: int, names: Collection[str]) -> Outcomes:
        outcomes = self._ask(purpose, old, new, names) if names else {}
        self._gaps.learn(old, new, names, outcomes)
        return outcomes

    def check(self, old: int, new: int, names: Collection[str]) -> Outcomes:
        """Compare two positions in full, queue what has changed, and note what stays in doubt."""
        outcomes = self.compare(Purpose.NARROW, old, new, names)
        self.undecided |= {(old, new, name): one for name, one in outcomes.items() if is_in_doubt(one)}
        self.add(old, new, changed(outcomes))
        return outcomes

    def add(self, old: int, new: int, outcomes: Outcomes, is_established: bool = True) -> None:
        """Queue changes between two positions.

        Changes of similar size are followed together. All groups use the same midpoints, so they share builds.
        """
        by_size: dict[int, dict[str, Outcome]] = defaultdict(dict)
        for name, outcome in outcomes.items():
            by_size[_size_class(outcome)][name] = outcome
        if is_established:
            self._claims += [(old, new, outcome) for outcome in changed(outcomes).values()]
        for size_class, group in by_size.items():
            heapq.heappush(self._queue, _Segment((-size_class, old - new), old, new, group, is_established))

    def add_mend(self, ran_at: int, old: int, new: int, failures: Outcomes) -> None:
        """Queue the search for where cases run again. They ran at `ran_at`, fail at `old`, and run at `new`."""
        heapq.heappush(self._queue, _Segment((-math.inf, 0), old, new, failures, is_established=False, ran_at=ran_at))

    def try_commit(self, position: int, names: Collection[str]) -> Outcomes:
        """Compare a suspected commit with the one before it. Returns the cases whose values it has changed."""
        outcomes = changed(self._measure_again(position - 1, position, names))
        moved = {name: outcome for name, outcome in outcomes.items() if has_run(outcome)}
        self._steps[Span(StepKind.COMMIT, position - 1, position)] |= moved
        return moved

    def suspected_around(self, position: int) -> set[str]:
        """The cases that have a queued change, which the commit at this position may be part of."""
        around = (one for one in self._queue if one.old < position <= one.new and one.ran_at is None)
        return {name for one in around for name, outcome in one.outcomes.items() if self._parts_left(one, outcome)}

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
        self._settle_claims()

    def steps(self) -> dict[Span, dict[str, Outcome]]:
        """The steps so far. A change that is established but not yet narrowed is given as a range."""
        steps = {span: dict(cases) for span, cases in self._steps.items() if cases}
        for segment in self._queue:
            if segment.is_established and (cases := changed(segment.outcomes)):
                steps.setdefault(Span(StepKind.RANGE, segment.old, segment.new), {}).update(cases)
        for old, new, outcome in sorted(self._claims, key=_width):
            if not _accounts_for(steps, old, new, outcome):
                steps.setdefault(Span(StepKind.RANGE, old, new), {})[outcome.name] = outcome
        return steps

    def _narrow(self, segment: _Segment) -> None:
        old, new = segment.old, segment.new
        if segment.ran_at is None:
            self._take_in_others(segment)
        if segment.ran_at is None and not segment.is_established:
            self._take_out_known_steps(segment)
        if new - old == 1 and segment.ran_at is None:
            self._confirm(StepKind.COMMIT, segment, segment.outcomes)
        elif segment.ran_at is not None:
            for name in self._halve(segment):
                self.mended[name].append(new)
        elif not segment.is_established:
            self.check(old, new, segment.outcomes)
        elif pending := self._halve(segment):
            self._confirm(StepKind.RANGE, segment, pending)

    def _take_out_known_steps(self, segment: _Segment) -> None:
        """Drop the cases whose change is already explained, and queue the rest of one that is partly explained."""
        kept = {}
        for name, outcome in segment.outcomes.items():
            parts = self._parts_left(segment, outcome)
            if (segment.old, segment.new) in parts:
                kept[name] = outcome
                continue
            for ends, rest in parts.items():
                self.add(*ends, {name: rest}, is_established=False)
        segment.outcomes = kept

    def _take_in_others(self, segment: _Segment) -> None:
        """Changes of one class between the same two positions share their comparisons."""
        while self._queue and self._queue[0] == segment:
            segment.outcomes = {**heapq.heappop(self._queue).outcomes, **segment.outcomes}

    def _parts_left(self, segment: _Segment, outcome: Outcome) -> dict[tuple[int, int], Outcome]:
        inside = {
            (span.old, span.new): cases[outcome.name]
            for span, cases in self._steps.items()
            if outcome.name in cases and segment.old <= span.old and span.new <= segment.new
        }
        return parts_left((segment.old, segment.new), outcome, inside)

    def _halve(self, segment: _Segment) -> Outcomes:
        """Queue the parts that are left to search. Returns the cases for which no position inside is of use."""
        old, new, pending = segment.old, segment.new, dict(segment.outcomes)
        tried: dict[str, set[int]] = defaultdict(set)
        while middles := [
            middle
            for name, outcome in pending.items()
            if (middle := self._gaps.next_to_try(old, new, outcome, tried[name])) is not None
        ]:
            middle = self._among_candidates(old, new, pending, tried) or middles[0]
            asked = {name: pending.pop(name) for name in list(pending) if middle not in tried[name]}
            if segment.ran_at is None:
                pending |= self._split(old, middle, new, asked)
            else:
                pending |= self._split_mend(segment.ran_at, old, middle, new, asked)
            for name in asked:
                tried[name].add(middle)
        return pending

    def _among_candidates(self, old: int, new: int, pending: Outcomes, tried: dict[str, set[int]]) -> int | None:
        """The position that halves the candidate commits, or that sets the only one apart."""
        inside = sorted({at for name in pending for at in self.candidates.get(name, ()) if old < at <= new})
        if not inside or any(tried[name] for name in pending):
            return None
        middle = inside[(len(inside) - 1) // 2]
        return middle if middle < new else middle - 1

    def _confirm(self, kind: StepKind, segment: _Segment, suspected: Outcomes) -> None:
        old, new = segment.old, segment.new
        outcomes = self._measure_again(old, new, suspected)
        for name, outcome in suspected.items():
            if name in changed(outcomes):
                self._steps[Span(kind, old, new)][name] = outcomes[name]
            elif segment.is_established and not (name in outcomes and looks_changed(outcomes[name], _CLEAR_MARGINS)):
                self._fragments[name].append(_Fragment(old, new, outcome.size > 0))

    def _measure_again(self, old: int, new: int, names: Collection[str]) -> Outcomes:
        outcomes = self.compare(Purpose.CONFIRM, old, new, names)
        self.undecided |= {(old, new, name): one for name, one in outcomes.items() if is_in_doubt(one)}
        # This outcome replaces the one that led here.
        self._claims = [claim for claim in self._claims if claim[:2] != (old, new) or claim[2].name not in outcomes]
        return outcomes

    def _split(self, old: int, middle: int, new: int, totals: Outcomes) -> dict[str, Outcome]:
        """Queue the halves in which each case changed. Returns the cases that can't be judged at this middle."""
        first = self.compare(Purpose.NARROW, old, middle, totals)
        ran = {name for name, outcome in first.items() if has_run(outcome)}
        with_values = {name for name in ran if totals[name].verdict != Verdict.BROKEN}
        # The second half follows from the ratios of the whole and the first, unless both halves seem to have moved.
        second = {name: rest for name in with_values if (rest := second_half(totals[name], first[name]))}
        if unknown := {n for n in with_values if n not in second or all(looks_changed(h[n]) for h in (first, second))}:
            measured = self.compare(Purpose.NARROW, middle, new, unknown)
            second |= {name: outcome for name, outcome in measured.items() if has_run(outcome)}
        halves: dict[tuple[int, int], dict[str, Outcome]] = {(old, middle): {}, (middle, new): {}}
        pending = {}
        for name, total in totals.items():
            if name in second:
                for ends, half in (((old, middle), first[name]), ((middle, new), second[name])):
                    share = half.size / total.size if total.ratio else 0
                    if half.verdict.is_change or (share >= _MOST_OF_CHANGE and half.is_past_factor(0.8)):
                        halves[ends][name] = half
                    elif looks_changed(half, _CLEAR_MARGINS):
                        self.undecided[(*ends, name)] = half
                    elif share >= 1 - _MOST_OF_CHANGE:
                        self._fragments[name].append(_Fragment(*ends, half.size > 0))
            elif name in ran and total.verdict == Verdict.BROKEN:
                halves[middle, new][name] = total
            elif is_broken_alike(first.get(name), total):
                halves[old, middle][name] = first[name]
            else:
                pending[name] = total
        for ends, outcomes in halves.items():
            self.add(*ends, outcomes)
        return pending

    def _split_mend(self, ran_at: int, old: int, middle: int, new: int, failures: Outcomes) -> dict[str, Outcome]:
        found = self.compare(Purpose.TRY, ran_at, middle, failures)
        running = {name: failures[name] for name in found if has_run(found[name])}
        failing = {name: found[name] for name in found if is_broken_alike(found[name], failures[name])}
        for ends, group in (((old, middle), running), ((middle, new), failing)):
            if group:
                self.add_mend(ran_at, *ends, group)
        return {name: failure for name, failure in failures.items() if name not in running | failing}

    def _settle_claims(self) -> None:
        """A change that narrowing has lost is measured again over the shortest range that showed it."""
        while lost := [claim for claim in self._claims if not _accounts_for(self._steps, *claim)]:
            old, new, _ = min(lost, key=_width)
            claimed = {claim[2].name: claim[2] for claim in lost if claim[:2] == (old, new)}
            outcomes = self._measure_again(old, new, claimed)
            # If a revision no longer builds, the earlier outcome stands.
            self._steps[Span(StepKind.RANGE, old, new)] |= changed(outcomes) if outcomes else claimed
            self._claims = [claim for claim in self._claims if claim[:2] != (old, new) or claim[2].name not in claimed]

    def _confirm_creep(self) -> None:
        """Join each case's fragments, and compare the ends of each joined range."""
        names_by_ends: dict[tuple[int, int], set[str]] = defaultdict(set)
        for name in self._fragments:
            for is_slower in (True, False):
                for ends in self._join_fragments(name, is_slower):
                    names_by_ends[ends].add(name)
        for (old, new), names in names_by_ends.items():
            confirmed = changed(self._measure_again(old, new, names)) if new - old > 1 else {}
            # The creep replaces any small steps and doubts inside it.
            for span, cases in self._steps.items():
                for name in confirmed if old <= span.old and span.new <= new else ():
                    cases.pop(name, None)
            for (start, end, name), outcome in list(self.undecided.items()):
                if name in confirmed and old <= start < end <= new and not looks_changed(outcome, _CLEAR_MARGINS):
                    del self.undecided[start, end, name]
            self._steps[Span(StepKind.CREEP, old, new)] |= confirmed
        self._fragments.clear()

    def _join_fragments(self, name: str, is_slower: bool) -> list[tuple[int, int]]:
        """Fragments are never joined across a clear step. A small step that touches one counts as a fragment too."""
        fragments = [(one.old, one.new) for one in self._fragments[name] if one.is_slower == is_slower]
        steps = {(span.old, span.new): cases[name] for span, cases in self._steps.items() if name in cases}
        alike = {ends: one for ends, one in steps.items() if (one.size > 0) == is_slower}
        small = [ends for ends, one in alike.items() if not one.is_past_factor(_CLEAR_MARGINS)]
        doubts = [
            key[0] for key, one in self.undecided.items() if key[2] == name and looks_changed(one, _CLEAR_MARGINS)
        ]
        clear_starts = [*(ends[0] for ends in steps if ends not in small), *doubts, *self._branch_ends]
        fragment_ends = {end for fragment in fragments for end in fragment}
        joined: list[tuple[int, int]] = []
        for old, new in sorted(fragments + [ends for ends in small if fragment_ends.intersection(ends)]):
            if joined and not any(joined[-1][1] <= start < old for start in clear_starts):
                old = joined.pop()[0]
            joined.append((old, new))
        return joined


def _size_class(outcome: Outcome) -> int:
    """Changes near the factor are all of the smallest class."""
    is_clear = outcome.is_past_factor(_CLEAR_MARGINS)
    return sum(abs(outcome.size) > bound for bound in _SIZE_CLASSES) if is_clear else 0


def _accounts_for(steps: dict[Span, dict[str, Outcome]], old: int, new: int, change: Outcome) -> bool:
    """Whether a step between these positions goes the same way as the change."""
    return any(
        span.old < new and old < span.new and change.name in cases and cases[change.name].verdict == change.verdict
        for span, cases in steps.items()
    )


def _width(claim: tuple[int, int, Outcome]) -> int:
    return claim[1] - claim[0]
