"""The commits that a search walks between two revisions, which may lie on different branches."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import pairwise

from ...system.errors import OpwatchError
from .protocol import History
from .ranges import including_start, require_limit


@dataclass(frozen=True)
class Leg:
    """A line of first parents that leads to one end of a route. The numbers are positions in the route."""

    start: int
    # The other end contains everything up to here.
    own_start: int
    end: int
    # The merge that brought in commits of the other leg, if there is one.
    merge: int | None = None

    @property
    def stops(self) -> list[int]:
        """Where to compare. A merge gets stops of its own, since what it brings may hide a change beside it."""
        around_merge = () if self.merge is None else (self.merge - 1, self.merge)
        return sorted({self.own_start, *around_merge, self.end})


@dataclass(frozen=True)
class Route:
    # The base's leg and then the head's, each with the oldest first. Both begin where their first parents part.
    commits: tuple[str, ...]
    head: Leg
    # None if the base is among the head's first parents.
    base: Leg | None = None
    # None if there is one leg, or if the two have no commit in common.
    merge_base: str | None = None

    @classmethod
    def straight(cls, commits: list[str]) -> "Route":
        return cls(tuple(commits), Leg(0, 0, len(commits) - 1))

    @property
    def ends(self) -> tuple[int, int]:
        return self.base.end if self.base else 0, self.head.end

    @property
    def legs(self) -> tuple[Leg, ...]:
        return (self.head, self.base) if self.base else (self.head,)


def route_between(history: History, old_name: str, new_name: str) -> Route:
    old, new = history.resolve(old_name), history.resolve(new_name)
    if old != new and history.is_ancestor(new, old):
        raise OpwatchError(f"{new_name} does not come after {old_name}. Give the older revision first.")
    if history.fork_point(old, new) != old:
        return _forked(history, old, new)
    # Asked by name, a history of releases says which it leaves out.
    between = history.in_range(f"{history.name(old)}..{history.name(new)}")[::-1]
    require_limit(between)
    # A range leaves out a release that is yanked, but one that was named is still meant.
    return Route.straight([old, *(commit for commit in between if commit != new), new])


def route_of_range(history: History, range_spec: str) -> Route:
    """`A..B` includes A. Any other range must lie on one branch."""
    commits = including_start(history, range_spec)
    if ".." in range_spec and len(range_spec.split()) == 1:
        start, end = (name or "HEAD" for name in range_spec.replace("...", "..").split("..", 1))
        # These are empty for a release that can't run here.
        olds, news = history.in_range(f"{start}^!"), history.in_range(f"{end}^!")
        if olds and news and history.fork_point(olds[0], news[0]) != olds[0]:
            return route_between(history, start, end)
    for old, new in pairwise(commits):
        if not history.is_ancestor(old, new):
            raise OpwatchError(
                f"The range '{range_spec}' holds several branches: {history.label(new)} does not descend from "
                f"{history.label(old)}. Write it as OLD..NEW."
            )
    return Route.straight(commits)


def _forked(history: History, old: str, new: str) -> Route:
    old_line, new_line = (history.in_range(end)[::-1] for end in (old, new))
    shared = len(set(old_line) & set(new_line))
    old_line, new_line = old_line[max(shared - 1, 0) :], new_line[max(shared - 1, 0) :]
    old_start, new_start = history.fork_point(new, old), history.fork_point(old, new)
    if old_start and new_start:
        merge_base: str | None = old_start if history.is_ancestor(new_start, old_start) else new_start
    else:
        merge_base = old_start or new_start
    if merge_base is None:
        old_line = [old]  # Nothing says which of its commits the other end lacks.
    require_limit([*old_line, *new_line])
    base = _leg(history, old_line, 0, old_start, new_start)
    head = _leg(history, new_line, len(old_line), new_start, old_start)
    return Route((*old_line, *new_line), head, base, merge_base)


def _leg(history: History, line: list[str], start: int, own_start: str | None, others_start: str | None) -> Leg:
    own = line.index(own_start) if own_start else 0
    merge = bisect_left(line, True, key=lambda commit: history.is_ancestor(others_start, commit)) if others_start else 0
    return Leg(start, start + own, start + len(line) - 1, start + merge if own < merge < len(line) else None)
