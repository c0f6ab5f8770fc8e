"""Turns a range that the user typed into a list of commits."""

import re
from collections.abc import Iterable, Mapping, Sequence

from packaging.version import Version

from ...system.errors import OpwatchError
from .protocol import History

MAX_REVISIONS = 200_000


def names_in(range_spec: str) -> list[str]:
    """The revisions that it names, without git's suffixes."""
    return [name for word in range_spec.split() for name in re.split(r"\.\.\.?|\^!?|~\d*", word) if name]


def including_start(history: History, range_spec: str) -> list[str]:
    """The commits of a range, the oldest first. Unlike in git, `A..B` includes A."""
    commits = history.in_range(range_spec)[::-1]
    if ".." in range_spec and len(range_spec.split()) == 1:
        start, *_ = ends = range_spec.split("..")
        is_backward = not commits and history.in_range("..".join(reversed(ends)))
        if not is_backward:
            # This is empty if the start lies before the first release, or can't run here.
            commits[:0] = history.in_range(f"{start or 'HEAD'}^!")
    if not commits:
        raise OpwatchError(f"The range '{range_spec}' holds no revisions. Write the older one first: OLD..NEW.")
    require_limit(commits)
    return commits


def evenly_spread(commits: Sequence[str], count: int | None) -> list[str]:
    """At most `count` of them, which is 2 or more. The first and the last are always kept."""
    if count is None or count >= len(commits):
        return list(commits)
    return [commits[step * (len(commits) - 1) // (count - 1)] for step in range(count)]


def newest_patches(history: History, releases: Sequence[str]) -> list[str]:
    """Of these releases, which have the oldest first, the last of each minor version."""
    return list({Version(history.name(release)).release[:2]: release for release in releases}.values())


def require_limit(commits: Sequence[str]) -> None:
    if len(commits) > MAX_REVISIONS:
        raise OpwatchError(f"The range holds {len(commits):,} revisions, and the limit is {MAX_REVISIONS:,}.")


def oldest_first(history: History, commits: Iterable[str], stored_dates: Mapping[str, int] | None = None) -> list[str]:
    """Leaves out any release that the history does not know.

    A commit that the repository lacks is placed by its date in `stored_dates`, but never last. Without one it is first.
    """
    positions, dates = history.positions(set(commits)), stored_dates or {}
    ordered = sorted(positions, key=positions.__getitem__)
    present = [commit for commit in ordered if positions[commit] >= 0]
    missing = sorted((commit for commit in ordered if positions[commit] < 0), key=lambda one: -dates.get(one, 0))
    merged = []
    for commit in present:
        while missing and (commit == present[-1] or dates.get(missing[-1], 0) <= history.date(commit)):
            merged.append(missing.pop())
        merged.append(commit)
    return merged + missing[::-1]


def on_branches(history: History, branches: Iterable[str | None]) -> set[str]:
    return {commit for branch in branches for commit in history.on_branch(branch)}
