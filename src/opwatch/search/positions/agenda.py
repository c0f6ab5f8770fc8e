"""The changes that still have to be narrowed, and which of them is next."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

from ...model.verdict import Outcome
from .questions import CLEAR_MARGINS, Outcomes

# Log ratios that divide changes into classes of size. The last holds only breaks and changes from or to zero.
_SIZE_CLASSES = (0.2, 0.7, 1.5, 100)


class Standing(Enum):
    """What a queued change rests on."""

    # A rough look, or what is left of one once the known steps are taken out.
    SUSPECTED = auto()
    # A shortcut into a suspected change. If it leads nowhere, it is dropped.
    GUESSED = auto()
    # A suspected change that waits for the guesses inside it. What they leave unexplained is searched in full.
    WAITING = auto()
    # A full comparison.
    ESTABLISHED = auto()


@dataclass(eq=False)
class Segment:
    """A part of the range that still has to be narrowed."""

    old: int
    new: int
    outcomes: Outcomes
    standing: Standing
    # Set if the cases are broken at `old` and run at `new`. It is an earlier position at which they ran.
    ran_at: int | None = None

    @property
    def size(self) -> float:
        return max(abs(outcome.size) for outcome in self.outcomes.values())

    def holds(self, other: "Segment") -> bool:
        is_inside = self.old <= other.old and other.new <= self.new and (self.old, self.new) != (other.old, other.new)
        return is_inside and not self.outcomes.keys().isdisjoint(other.outcomes)


class Agenda:
    def __init__(self) -> None:
        self._segments: dict[object, Segment] = {}

    def __iter__(self) -> Iterator[Segment]:
        return iter(self._segments.values())

    def add(self, segment: Segment) -> None:
        """Changes of similar size between the same two positions are joined, so that they share their comparisons."""
        by_size: dict[int, dict[str, Outcome]] = defaultdict(dict)
        for name, outcome in segment.outcomes.items():
            by_size[size_class(outcome)][name] = outcome
        for size, group in by_size.items():
            key = segment.old, segment.new, segment.standing, segment.ran_at, size
            earlier = self._segments[key].outcomes if key in self._segments else {}
            self._segments[key] = replace(segment, outcomes={**group, **earlier})

    def take_largest(self, least_size: float) -> Segment | None:
        """Among equals the narrowest, since it is nearest to its commit."""
        for key, one in sorted(self._segments.items(), key=lambda item: (-item[1].size, item[1].new - item[1].old)):
            if one.size >= least_size and not (one.standing == Standing.WAITING and any(map(one.holds, self))):
                return self._segments.pop(key)
        return None


def size_class(outcome: Outcome) -> int:
    """Changes near the factor are all of the smallest class, 0."""
    is_clear = outcome.is_past_factor(CLEAR_MARGINS)
    return sum(abs(outcome.size) > bound for bound in _SIZE_CLASSES) if is_clear else 0
