"""Finds a way around the stretches of a range in which a case can't be measured."""

from collections import defaultdict
from collections.abc import Collection
from itertools import pairwise

from ...model.verdict import Outcome, Verdict
from .questions import Outcomes, has_run

# Once both edges of a gap are known, it is sampled until no untried part is longer than this share of it.
_UNTRIED_SHARE = 1 / 3


class Gaps:
    """Remembers where each case ran and where it did not, so that no gap is explored twice."""

    def __init__(self) -> None:
        self._ran: dict[str, set[int]] = defaultdict(set)
        # For a position that does not build, the outcome is None.
        self._failed: dict[str, dict[int, Outcome | None]] = defaultdict(dict)

    def learn(self, old: int, new: int, names: Collection[str], outcomes: Outcomes) -> None:
        for name in names:
            if name in outcomes and has_run(outcomes[name]):
                self._ran[name] |= {old, new}
            else:
                self._failed[name][new] = outcomes.get(name)

    def next_to_try(self, old: int, new: int, sought: Outcome, tried: Collection[int]) -> int | None:
        """The next midpoint, or None to give up. Unusable commits come in runs, so the outer parts are halved first."""
        failed = (at for at, how in self._failed[sought.name].items() if not is_broken_alike(how, sought))
        unusable = sorted(at for at in {*failed, *tried} if old < at < new)
        parts = list(pairwise([old, *unusable, new]))
        start, end = max(parts[0], parts[-1], key=_length)
        if end - start > 1:
            # A position that is known to run costs no new build.
            known = [at for at in self._ran[sought.name] if start < at < end] if unusable else []
            return (max if start == old else min)(known, default=(start + end) // 2)
        start, end = max(parts, key=_length)
        return (start + end) // 2 if end - start > max(1, (new - old) * _UNTRIED_SHARE) else None


def is_broken_alike(one: Outcome | None, other: Outcome) -> bool:
    """Whether two failures have the same cause. A commit that fails differently has its own bug, and is passed over."""

    def cause(outcome: Outcome) -> str:
        # Only the first letters, because the numbers in a message change from run to run.
        return "".join(filter(str.isalpha, outcome.reason or ""))[:40]

    return one is not None and one.verdict == other.verdict == Verdict.BROKEN and cause(one) == cause(other)


def _length(part: tuple[int, int]) -> int:
    return part[1] - part[0]
