"""Bisects changes down to commits. It knows only positions in a range, and a function that compares two of them."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ...model.question import Purpose
from ...model.steps import StepKind
from ...model.verdict import Outcome, Verdict
from .agenda import Agenda, Segment, Standing, size_class
from .gaps import Gaps, is_broken_alike
from .questions import CLEAR_MARGINS, Compare, Outcomes, changed, has_run, is_in_doubt, looks_changed
from .remainders import parts_left, second_half

# A half that holds this share of a change is followed, even if its own ratio is a little short of the factor.
_MOST_OF_CHANGE = 0.75
# A change of this log ratio never waits for the rest of the survey.
_LARGE = math.log(2)


class Span(NamedTuple):
    """A step, by its positions in the range."""

    kind: StepKind
    old: int
    new: int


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
        # Called before the part between two positions is narrowed. It may add to `candidates`.
        self.find_candidates: Callable[[int, int], None] = lambda old, new: None
        # Called as soon as a commit is confirmed, with the cases that are new to it.
        self.on_commit: Callable[[Span, Outcomes], None] = lambda span, outcomes: None
        self._ask = compare
        self._branch_ends = branch_ends
        self._gaps = Gaps()
        self._agenda = Agenda()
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

    def add(self, old: int, new: int, outcomes: Outcomes, standing: Standing = Standing.ESTABLISHED) -> None:
        """Queue changes between two positions. All use the same midpoints, so they share builds."""
        if standing == Standing.ESTABLISHED:
            self._claims += [(old, new, outcome) for outcome in changed(outcomes).values()]
        self._agenda.add(Segment(old, new, outcomes, standing))

    def add_mend(self, ran_at: int, old: int, new: int, failures: Outcomes) -> None:
        """Queue the search for where cases run again. They ran at `ran_at`, fail at `old`, and run at `new`."""
        self._agenda.add(Segment(old, new, failures, Standing.SUSPECTED, ran_at))

    def run_largest(self) -> None:
        """Narrow the largest change so far, and every large one. The others wait, in case a larger one turns up."""
        confirmed = [abs(one.size) for cases in self._steps.values() for one in cases.values()]
        queued = max((one.size for one in self._agenda), default=0)
        if queued >= _LARGE or queued > max(confirmed, default=0):
            self._run_down_to(min(queued, _LARGE) * _MOST_OF_CHANGE)

    def run(self) -> None:
        """Narrow every queued change, the largest first. If `compare` raises, `steps` still gives what is known."""
        self._run_down_to(0)
        self._confirm_creep()
        self._settle_claims()

    def doubts(self) -> dict[tuple[int, int, str], Outcome]:
        """What stayed undecided, and the large changes that are still queued after only a rough look."""
        rough: dict[tuple[int, int, str], Outcome] = {}
        queued = (one for one in self._agenda if one.standing != Standing.ESTABLISHED)
        for segment in sorted(queued, key=lambda one: one.new - one.old):
            for name, outcome in segment.outcomes.items():
                for (old, new), rest in self._parts_left(segment.old, segment.new, outcome).items():
                    has_narrower = any(key[2] == name and old <= key[0] and key[1] <= new for key in rough)
                    if rest.ratio and size_class(rest) > 0 and not has_narrower:
                        unconfirmed = {"verdict": Verdict.UNSURE, "reason": "not confirmed"}
                        rough[old, new, name] = rest.model_copy(update=unconfirmed)
        return self.undecided | rough

    def steps(self) -> dict[Span, dict[str, Outcome]]:
        """The steps so far. A change that is established but not yet narrowed is given as a range."""
        steps = {span: dict(cases) for span, cases in self._steps.items() if cases}
        for segment in self._agenda:
            if segment.standing == Standing.ESTABLISHED and (cases := changed(segment.outcomes)):
                steps.setdefault(Span(StepKind.RANGE, segment.old, segment.new), {}).update(cases)
        for old, new, outcome in sorted(self._claims, key=_width):
            if not _accounts_for(steps, old, new, outcome):
                steps.setdefault(Span(StepKind.RANGE, old, new), {})[outcome.name] = outcome
        return steps

    def _run_down_to(self, least_size: float) -> None:
        while segment := self._agenda.take_largest(least_size):
            try:
                self._narrow(segment)
            except BaseException:
                self._agenda.add(segment)
                raise

    def _narrow(self, segment: Segment) -> None:
        old, new = segment.old, segment.new
        if segment.ran_at is not None:
            for name in self._halve(segment, partial(self._split_mend, segment.ran_at)):
                self.mended[name].append(new)
            return
        if segment.standing != Standing.ESTABLISHED:
            self._take_out_known_steps(segment)
        if not segment.outcomes:
            return
        if new - old == 1:
            self._confirm(StepKind.COMMIT, segment, segment.outcomes)
        elif segment.standing == Standing.WAITING:
            self.check(old, new, segment.outcomes)
        elif segment.standing != Standing.ESTABLISHED:
            self._guess(segment)
        elif pending := self._halve(segment, self._split):
            self._confirm(StepKind.RANGE, segment, pending)

    def _guess(self, segment: Segment) -> None:
        """Try a case's only candidate at once, and halve a large change by rough looks. Check any other in full."""
        old, new = segment.old, segment.new
        self.find_candidates(old, new)
        plain, others = {}, {}
        for name, outcome in segment.outcomes.items():
            inside = self._candidates_in(old, new, [name])
            if len(inside) == 1 and has_run(outcome):
                self.add(inside[0] - 1, inside[0], {name: outcome}, Standing.GUESSED)
            elif _is_plain(outcome):
                plain[name] = outcome
            else:
                others[name] = outcome
        others |= self._halve(replace(segment, outcomes=plain), self._split_roughly)
        self.check(old, new, others)
        if segment.standing == Standing.SUSPECTED:
            self.add(old, new, {n: one for n, one in segment.outcomes.items() if n not in others}, Standing.WAITING)

    def _take_out_known_steps(self, segment: Segment) -> None:
        """Drop the cases whose change is already explained, and queue the rest of one that is partly explained."""
        kept = {}
        for name, outcome in segment.outcomes.items():
            parts = self._parts_left(segment.old, segment.new, outcome)
            if (segment.old, segment.new) in parts:
                kept[name] = outcome
                continue
            for ends, rest in parts.items():
                self.add(*ends, {name: rest}, Standing.SUSPECTED)
        segment.outcomes = kept

    def _parts_left(self, old: int, new: int, outcome: Outcome) -> dict[tuple[int, int], Outcome]:
        inside = {
            (span.old, span.new): cases[outcome.name]
            for span, cases in self._steps.items()
            if outcome.name in cases and old <= span.old and span.new <= new
        }
        return parts_left((old, new), outcome, inside)

    def _halve(self, segment: Segment, split: Callable[[int, int, int, Outcomes], Outcomes]) -> Outcomes:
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
            pending |= split(old, middle, new, asked)
            for name in asked:
                tried[name].add(middle)
        return pending

    def _candidates_in(self, old: int, new: int, names: Collection[str]) -> list[int]:
        return sorted({at for name in names for at in self.candidates.get(name, ()) if old < at <= new})

    def _among_candidates(self, old: int, new: int, pending: Outcomes, tried: dict[str, set[int]]) -> int | None:
        """The position that halves the candidate commits, or that sets the only one apart."""
        inside = self._candidates_in(old, new, pending)
        if not inside or any(tried[name] for name in pending):
            return None
        # The walk visits the position just before a candidate too, so the two share that build.
        return max(inside[len(inside) // 2] - 1, old + 1)

    def _confirm(self, kind: StepKind, segment: Segment, suspected: Outcomes) -> None:
        span = Span(kind, segment.old, segment.new)
        outcomes = self._measure_again(span.old, span.new, suspected)
        is_established = segment.standing == Standing.ESTABLISHED
        for name in suspected.keys() - changed(outcomes).keys() if is_established else ():
            if not (name in outcomes and looks_changed(outcomes[name], CLEAR_MARGINS)):
                self._fragments[name].append(_Fragment(span.old, span.new, suspected[name].size > 0))
        if self._keep(span, changed(outcomes)) and kind == StepKind.COMMIT:
            self._try_on_others(span)

    def _keep(self, span: Span, confirmed: Outcomes) -> bool:
        """Returns whether any of the cases is new to the step."""
        fresh = {name: outcome for name, outcome in confirmed.items() if name not in self._steps[span]}
        self._steps[span] |= confirmed
        if fresh and span.kind == StepKind.COMMIT:
            self.on_commit(span, fresh)
        return bool(fresh)

    def _try_on_others(self, commit: Span) -> None:
        """Cases that are suspected somewhere around a confirmed commit may well have changed there too."""
        around = (one for one in self._agenda if one.old < commit.new <= one.new)
        names = {
            name
            for one in around
            for name, outcome in one.outcomes.items()
            if one.standing == Standing.SUSPECTED and has_run(outcome) and name not in self._steps[commit]
            if commit.new in (self._candidates_in(one.old, one.new, [name]) or [commit.new])
            if self._parts_left(one.old, one.new, outcome)
        }
        looks = self.compare(Purpose.TRY, commit.old, commit.new, names)
        moved = [name for name, look in looks.items() if looks_changed(look)]
        self._keep(commit, changed(self._measure_again(commit.old, commit.new, moved)))

    def _measure_again(self, old: int, new: int, names: Collection[str]) -> Outcomes:
        outcomes = self.compare(Purpose.CONFIRM, old, new, names)
        self.undecided |= {(old, new, name): one for name, one in outcomes.items() if is_in_doubt(one)}
        # This outcome replaces the one that led here.
        self._claims = [claim for claim in self._claims if claim[:2] != (old, new) or claim[2].name not in outcomes]
        return outcomes

    def _compare_halves(
        self, purpose: Purpose, old: int, middle: int, new: int, totals: Outcomes
    ) -> tuple[Outcomes, Outcomes]:
        """The second half has only the cases with values in both."""
        first = self.compare(purpose, old, middle, totals)
        with_values = {name for name in first if has_run(first[name]) and totals[name].verdict != Verdict.BROKEN}
        # The second half follows from the ratios of the whole and the first, unless both halves seem to have moved.
        second = {name: rest for name in with_values if (rest := second_half(totals[name], first[name]))}
        if unknown := {n for n in with_values if n not in second or all(looks_changed(h[n]) for h in (first, second))}:
            measured = self.compare(purpose, middle, new, unknown)
            second |= {name: outcome for name, outcome in measured.items() if has_run(outcome)}
        return first, second

    def _split_roughly(self, old: int, middle: int, new: int, totals: Outcomes) -> dict[str, Outcome]:
        """As `_split`, but it only guesses."""
        first, second = self._compare_halves(Purpose.TRY, old, middle, new, totals)
        for ends, half in (((old, middle), first), ((middle, new), second)):
            self.add(*ends, {name: half[name] for name in second if looks_changed(half[name])}, Standing.GUESSED)
        return {name: total for name, total in totals.items() if name not in second}

    def _split(self, old: int, middle: int, new: int, totals: Outcomes) -> dict[str, Outcome]:
        """Queue the halves in which each case changed. Returns the cases that can't be judged at this middle."""
        first, second = self._compare_halves(Purpose.NARROW, old, middle, new, totals)
        halves: dict[tuple[int, int], dict[str, Outcome]] = {(old, middle): {}, (middle, new): {}}
        pending = {}
        for name, total in totals.items():
            if name in second:
                for ends, half in (((old, middle), first[name]), ((middle, new), second[name])):
                    share = half.size / total.size if total.ratio else 0
                    # One commit that seems to pass the factor is measured, before it is taken for a part of a creep.
                    is_suspect = ends[1] - ends[0] == 1 and looks_changed(half)
                    if half.verdict.is_change or is_suspect or (share >= _MOST_OF_CHANGE and half.is_past_factor(0.8)):
                        halves[ends][name] = half
                    elif looks_changed(half, CLEAR_MARGINS):
                        self.undecided[(*ends, name)] = half
                    elif share >= 1 - _MOST_OF_CHANGE:
                        self._fragments[name].append(_Fragment(*ends, half.size > 0))
            elif name in first and has_run(first[name]) and total.verdict == Verdict.BROKEN:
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
            moved = changed(self._measure_again(old, new, names)) if new - old > 1 else {}
            # A fragment may be only noise, so it is no creep if the steps inside explain the whole change.
            confirmed = {name: outcome for name, outcome in moved.items() if self._parts_left(old, new, outcome)}
            # The creep replaces any small steps and doubts inside it.
            for span, cases in self._steps.items():
                for name in confirmed.keys() & cases.keys() if old <= span.old and span.new <= new else ():
                    if span.kind == StepKind.CREEP or not cases[name].is_past_factor(CLEAR_MARGINS):
                        del cases[name]
            for (start, end, name), outcome in list(self.undecided.items()):
                if name in confirmed and old <= start < end <= new and not looks_changed(outcome, CLEAR_MARGINS):
                    del self.undecided[start, end, name]
            self._steps[Span(StepKind.CREEP, old, new)] |= confirmed
        self._fragments.clear()

    def _join_fragments(self, name: str, is_slower: bool) -> list[tuple[int, int]]:
        """Fragments are never joined across a clear step. A small step that touches one counts as a fragment too."""
        fragments = [(one.old, one.new) for one in self._fragments[name] if one.is_slower == is_slower]
        steps = {(span.old, span.new): cases[name] for span, cases in self._steps.items() if name in cases}
        alike = {ends: one for ends, one in steps.items() if (one.size > 0) == is_slower}
        # A creep that is already known may grow.
        creeps = [ends for ends in alike if name in self._steps.get(Span(StepKind.CREEP, *ends), ())]
        fragments += creeps
        small = [ends for ends, one in alike.items() if not one.is_past_factor(CLEAR_MARGINS)]
        doubts = [key[0] for key, one in self.undecided.items() if key[2] == name and looks_changed(one, CLEAR_MARGINS)]
        clear_starts = [*(ends[0] for ends in steps if ends not in small + creeps), *doubts, *self._branch_ends]
        fragment_ends = {end for fragment in fragments for end in fragment}
        joined: list[tuple[int, int]] = []
        for old, new in sorted(fragments + [ends for ends in small if fragment_ends.intersection(ends)]):
            if joined and not any(joined[-1][1] <= start < old for start in clear_starts):
                old, new = joined[-1][0], max(new, joined.pop()[1])
            joined.append((old, new))
        return joined


def _is_plain(outcome: Outcome) -> bool:
    """Whether a change was measured, and is so large that a rough look tells which half holds it."""
    return outcome.interval is not None and size_class(outcome) > 0


def _accounts_for(steps: dict[Span, dict[str, Outcome]], old: int, new: int, change: Outcome) -> bool:
    """Whether a step between these positions goes the same way as the change."""
    return any(
        span.old < new and old < span.new and change.name in cases and cases[change.name].verdict == change.verdict
        for span, cases in steps.items()
    )


def _width(claim: tuple[int, int, Outcome]) -> int:
    return claim[1] - claim[0]
