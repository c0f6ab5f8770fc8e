"""Finds the packages behind a difference between two environments. It knows only their names, and how to compare.

A mixture is the old environment with some packages from the new. The suspects are added in order, so a good guess at
the first costs one mixture, and a bad one a binary search.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from ..model.verdict import Outcome, Verdict
from .positions.questions import Outcomes, changed, is_in_doubt

Mixture = frozenset[str]
# Takes two mixtures and the names of cases. The second is None for the new environment itself. It returns no outcomes
# if a mixture can't be made.
Compare = Callable[[Mixture, Mixture | None, Collection[str]], Outcomes]


@dataclass(frozen=True)
class Culprit:
    """The outcomes are those of changing these packages, in a mixture that has `context`."""

    # Several if they can't be told apart, or if each adds too little to be seen alone.
    packages: tuple[str, ...]
    context: Mixture
    outcomes: Outcomes
    # Without these, changing it does nothing.
    partners: tuple[str, ...] = ()


class PackageSearch:
    def __init__(self, compare: Compare, completed: Callable[[Collection[str]], Mixture], totals: Outcomes) -> None:
        """`completed` adds the packages that have to move with some. `totals` are the changes from end to end."""
        self._ask, self._completed, self._totals = compare, completed, totals
        self._known: dict[tuple[Mixture, Mixture | None, frozenset[str]], Outcomes] = {}
        # The changes that the culprits so far leave, up to the new environment itself.
        self.unexplained: Outcomes = totals

    def culprits(self, suspects: Sequence[str], others: Sequence[str] = ()) -> Iterator[Culprit]:
        """The `others` are tried only if the suspects together show nothing."""
        found: Mixture = frozenset()
        while self.unexplained:
            first, later = ([name for name in names if name not in found] for names in (suspects, others))
            order = [*first, *later]
            stops = sorted({min(1, len(first)), len(first), len(order)} - {0})
            if not (hit := self._shortest(stops, lambda count: self._moved(found, [*found, *order[:count]]))):  # noqa: B023
                return
            start, end, outcomes = hit
            group, before = order[start:end], self._completed([*found, *order[:start]])
            # What has only had to move with it may be the cause.
            brought = self._completed([*before, *group]) - before - set(group)
            separable = [name for name in sorted(brought) if self._completed([*before, name]).isdisjoint(group)]
            if separable and self._moved(before, [*before, *separable]) and not set(separable) <= set(order[:start]):
                suspects = list(dict.fromkeys([*order[:start], *separable, *suspects]))
                continue
            culprits = self._confirmed(tuple(group), [*sorted(found), *order[:start]], separable)
            culprits = culprits or [Culprit(tuple(order[:end]), found, outcomes)]
            yield from culprits
            found = self._completed([*found, *(name for one in culprits for name in (*one.packages, *one.context))])
            rest = self._compare(found, None, self._totals)
            self.unexplained = {name: one for name, one in rest.items() if self._may_agree(name, one)} if rest else {}

    def _confirmed(self, group: tuple[str, ...], earlier: Sequence[str], needed: Sequence[str]) -> list[Culprit]:
        """Changes the group alone. If that shows nothing, it finds which of the earlier packages it takes."""

        def with_context(names: Sequence[str]) -> Outcomes | None:
            return self._moved([*needed, *names], [*needed, *names, *group])

        if alone := with_context([]):
            return [Culprit(group, self._completed(needed), alone)]
        if not earlier or not (hit := self._shortest([len(earlier)], lambda count: with_context(earlier[:count]))):
            return []
        start, end, outcomes = hit
        partners = tuple(earlier[start:end])
        if not (paired := with_context(partners)):
            return [Culprit(group, self._completed([*needed, *earlier[:end]]), outcomes, tuple(earlier[:end]))]
        culprits = [Culprit(group, self._completed([*needed, *partners]), paired, partners)]
        if reverse := self._moved(group, [*group, *partners]):
            culprits.append(Culprit(partners, self._completed(group), reverse, group))
        return culprits

    def _shortest(
        self, stops: Sequence[int], test: Callable[[int], Outcomes | None]
    ) -> tuple[int, int, Outcomes] | None:
        """The longest count that shows nothing, and the shortest that shows a change. Those between can't be judged."""
        start, found = 0, None
        for end in stops:
            if found := test(end):
                break
            start = start if found is None else end
        if not found:
            return None
        untried = [count for count in range(start + 1, end) if count not in stops]
        while untried:
            middle = untried.pop(len(untried) // 2)
            if outcomes := test(middle):
                end, found = middle, outcomes
            elif outcomes is not None:
                start = middle
            untried = [count for count in untried if start < count < end]
        return start, end, found

    def _moved(self, old: Collection[str], new: Collection[str]) -> Outcomes | None:
        """The cases that change as they do from end to end. None if that can't be told."""
        base, head = self._completed(old), self._completed(new)
        if base == head:
            return {}
        outcomes = self._compare(base, head, self.unexplained)
        if moved := {name: one for name, one in changed(outcomes).items() if self._may_agree(name, one)}:
            return moved
        has_failed = any(one.verdict in (Verdict.BROKEN, Verdict.SKIPPED) for one in outcomes.values())
        is_open = any(self._may_agree(name, one) for name, one in outcomes.items())
        return None if not outcomes or has_failed or is_open else {}

    def _may_agree(self, name: str, outcome: Outcome) -> bool:
        total = self._totals[name]
        is_open = is_in_doubt(outcome) and (outcome.size > 0) == (total.size > 0)
        return outcome.verdict == total.verdict or is_open

    def _compare(self, old: Mixture, new: Mixture | None, names: Collection[str]) -> Outcomes:
        if (key := (old, new, frozenset(names))) not in self._known:
            self._known[key] = self._ask(*key)
        return self._known[key]
