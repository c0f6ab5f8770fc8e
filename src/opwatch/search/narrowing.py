"""Narrows changes down to commits. It sees only positions in a range and a function that compares two of them."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from ..verdict import BROKEN, FASTER, SLOWER

# One case of a comparison, in the form that `compare --json` gives it.
Outcome = dict[str, Any]
Outcomes = Mapping[str, Outcome]
# (purpose, old position, new position, case names). A build that fails gives no outcomes.
Compare = Callable[[str, int, int, Collection[str]], Outcomes]

CHECK, CONFIRM = "check", "confirm"
COMMIT, RANGE, CREEP = "commit", "range", "creep"

# A half with this share of a change is followed, even if the factor is too coarse to call it changed.
_MOST_OF_IT = 0.75
_TRIES_BETWEEN_BROKEN = 8


def size_of(outcome: Outcome) -> float:
    """The log ratio. A case that broke outranks any slowdown."""
    return math.inf if outcome["verdict"] == BROKEN else math.log(outcome["ratio"] or 1)


def changed(outcomes: Outcomes) -> dict[str, Outcome]:
    return {name: one for name, one in outcomes.items() if one["verdict"] in (SLOWER, FASTER, BROKEN)}


@dataclass(order=True)
class _Segment:
    rank: float
    old: int
    new: int
    outcomes: Outcomes = field(compare=False)
    # Whether the change is established, or only suspected.
    is_known: bool = field(compare=False)


class Narrowing:
    def __init__(self, compare: Compare) -> None:
        self._compare = compare
        self._queue: list[_Segment] = []
        self._steps: dict[tuple[str, int, int], dict[str, Outcome]] = defaultdict(dict)
        # Stretches in which a case moved but no one commit can be blamed: (old, new, whether slower).
        self._fragments: dict[str, list[tuple[int, int, bool]]] = defaultdict(list)

    def add(self, old: int, new: int, outcomes: Outcomes, is_known: bool = True) -> None:
        """Cases of like size are followed together. All meet the same midpoints, so they share builds."""
        by_size: dict[int, dict[str, Outcome]] = defaultdict(dict)
        for name, outcome in outcomes.items():
            by_size[sum(abs(size_of(outcome)) > bound for bound in (0.2, 0.7))][name] = outcome
        for group in by_size.values():
            rank = -max(abs(size_of(outcome)) for outcome in group.values())
            heapq.heappush(self._queue, _Segment(rank, old, new, group, is_known))

    def run(self) -> None:
        """Largest first. If `compare` raises, `steps` still tells what is known."""
        while self._queue:
            segment = heapq.heappop(self._queue)
            try:
                self._work_on(segment)
            except BaseException:
                heapq.heappush(self._queue, segment)
                raise
        self._gather_creep()

    def steps(self) -> dict[tuple[str, int, int], dict[str, Outcome]]:
        """By (kind, old, new). A change that is established but not narrowed yet is a range."""
        steps = {key: dict(cases) for key, cases in self._steps.items() if cases}
        for segment in self._queue:
            if segment.is_known and (cases := changed(segment.outcomes)):
                steps.setdefault((RANGE, segment.old, segment.new), {}).update(cases)
        return steps

    def _work_on(self, segment: _Segment) -> None:
        old, new = segment.old, segment.new
        if new - old == 1:
            self._confirm(COMMIT, segment, segment.outcomes)
        elif not segment.is_known:
            self.add(old, new, changed(self._compare(CHECK, old, new, segment.outcomes)))
        else:
            pending, unusable = dict(segment.outcomes), set[int]()
            while pending and (middle := _next_to_try(old, new, unusable)) is not None:
                pending = self._split(old, middle, new, pending)
                unusable.add(middle)
            if pending:
                self._confirm(RANGE, segment, pending)

    def _confirm(self, kind: str, segment: _Segment, suspected: Outcomes) -> None:
        confirmed = changed(self._compare(CONFIRM, segment.old, segment.new, suspected))
        for name, outcome in suspected.items():
            if name in confirmed:
                self._steps[kind, segment.old, segment.new][name] = confirmed[name]
            elif segment.is_known:
                self._fragments[name].append((segment.old, segment.new, size_of(outcome) > 0))

    def _split(self, old: int, middle: int, new: int, totals: Outcomes) -> dict[str, Outcome]:
        """Queue the halves that moved. Returns the cases for which the middle says nothing."""
        first = self._compare(CHECK, old, middle, totals)
        ran = {name for name, outcome in first.items() if outcome["ratio"] is not None}
        timed = {name for name in ran if totals[name]["verdict"] != BROKEN}
        second = {name: _remainder(totals[name], first[name]) for name in timed}
        # What is left needs measuring only where both halves seem to have moved.
        if both := {name for name in timed if _is_notable(first[name]) and _is_notable(second[name])}:
            second |= {name: one for name, one in self._compare(CHECK, middle, new, both).items() if one["ratio"]}
        halves: dict[tuple[int, int], dict[str, Outcome]] = {(old, middle): {}, (middle, new): {}}
        pending = {}
        for name, total in totals.items():
            if name in timed:
                for span, half in (((old, middle), first[name]), ((middle, new), second[name])):
                    share = size_of(half) / size_of(total)
                    if half["verdict"] in (SLOWER, FASTER) or (share >= _MOST_OF_IT and _is_notable(half, 0.8)):
                        halves[span][name] = half
                    elif share >= 1 - _MOST_OF_IT:
                        self._fragments[name].append((*span, size_of(half) > 0))
            elif name in ran:
                halves[middle, new][name] = total
            elif name in first and total["verdict"] == BROKEN and _fails_alike(first[name], total):
                halves[old, middle][name] = first[name]
            else:
                pending[name] = total
        for span, outcomes in halves.items():
            self.add(*span, outcomes)
        return pending

    def _gather_creep(self) -> None:
        spans: dict[tuple[int, int], set[str]] = defaultdict(set)
        for name, fragments in self._fragments.items():
            for slower in (True, False):
                for span in self._joined(name, [(old, new) for old, new, way in fragments if way == slower], slower):
                    spans[span].add(name)
        for (old, new), names in spans.items():
            confirmed = changed(self._compare(CONFIRM, old, new, names)) if new - old > 1 else {}
            for (_, start, end), cases in self._steps.items():
                for name in confirmed if old <= start and end <= new else ():
                    cases.pop(name, None)
            self._steps[CREEP, old, new] |= confirmed

    def _joined(self, name: str, fragments: list[tuple[int, int]], slower: bool) -> list[tuple[int, int]]:
        """Join fragments, but not across a clear step. A step near the factor that touches them is more of the same."""
        own = [(old, new, cases[name]) for (_, old, new), cases in self._steps.items() if name in cases]
        slight = [(old, new) for old, new, one in own if (size_of(one) > 0) == slower and not _is_notable(one, 2)]
        walls = [old for old, new, _ in own if (old, new) not in slight]
        ends = {end for fragment in fragments for end in fragment}
        spans: list[tuple[int, int]] = []
        for old, new in sorted(fragments + [step for step in slight if ends.intersection(step)]):
            if spans and not any(spans[-1][1] <= wall < old for wall in walls):
                old = spans.pop()[0]
            spans.append((old, new))
        return spans


def _is_notable(outcome: Outcome, margins: float = 1) -> bool:
    return abs(size_of(outcome)) > margins * math.log(outcome["factor"])


def _remainder(total: Outcome, first: Outcome) -> Outcome:
    """What the second half must hold, given the whole and the first half."""
    (low, high), (first_low, first_high) = total["interval"], first["interval"]
    rest = {**total, "ratio": total["ratio"] / first["ratio"], "interval": [low / first_high, high / first_low]}
    moved = SLOWER if rest["interval"][0] > 1 else FASTER if rest["interval"][1] < 1 else "unsure"
    return {**rest, "verdict": moved if _is_notable(rest) else "unsure"}


def _fails_alike(one: Outcome, other: Outcome) -> bool:
    """A commit that fails in another way has a fault of its own, and is stepped around."""

    def manner(outcome: Outcome) -> str:
        return "".join(filter(str.isalpha, outcome["reason"] or ""))[:40]

    return one["verdict"] == BROKEN and manner(one) == manner(other)


def _next_to_try(old: int, new: int, unusable: set[int]) -> int | None:
    """Broken commits come in runs, so look for the edges of a run before looking inside it."""
    gaps = list(pairwise(sorted({old, new, *unusable})))
    for candidates in ([gaps[0], gaps[-1]], gaps):
        start, end = max(candidates, key=lambda gap: gap[1] - gap[0])
        if end - start > 1 and len(unusable) < 2 * (new - old).bit_length() + _TRIES_BETWEEN_BROKEN:
            return (start + end) // 2
    return None
