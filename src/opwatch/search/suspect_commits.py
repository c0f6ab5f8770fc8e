"""Matches the code that cases run with the diffs of a history, and has a search walk the commits that matter."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial

from ..builds.targets import RevisionTarget
from ..labs.protocol import Lab
from ..measure.footprints.edits import read_edits, unreadable_commits
from ..model.footprint import CodeList
from ..model.question import Purpose
from ..system.console import say
from ..system.errors import BuildError, OutOfTime
from ..system.text import counted
from .positions.candidates import find_candidates
from .positions.walk import Walk
from .range_search import Search


class SuspectCommits:
    """Reads the diffs between two neighbouring points of the survey when narrowing or the walk first needs them."""

    def __init__(self, lab: Lab, search: Search, commits: Sequence[str]) -> None:
        self._lab, self._search, self._commits = lab, search, commits
        self._parts: list[tuple[int, int]] = []
        # For each part that has been read, what walks it. None if there is nothing to go by.
        self._walks: dict[tuple[int, int], Callable[[], None] | None] = {}
        self._code_at = lru_cache(maxsize=2)(self._list_code)

    def add_part(self, first: int, last: int) -> None:
        if (first, last) not in self._parts:
            self._parts.append((first, last))

    def read_between(self, old: int, new: int) -> None:
        # Narrowing can do without.
        with contextlib.suppress(OutOfTime):
            for first, last in self._parts:
                if first < new and old < last:
                    self._walk_of(first, last)

    def walk(self) -> None:
        """Raises OutOfTime."""
        for part in self._parts:
            if walk := self._walk_of(*part):
                walk()

    def _walk_of(self, first: int, last: int) -> Callable[[], None] | None:
        if (first, last) not in self._walks:
            self._walks[first, last] = self._read(first, last)
        return self._walks[first, last]

    def _read(self, first: int, last: int) -> Callable[[], None] | None:
        history, package, commits, search = self._lab.history, self._lab.project.package, self._commits, self._search
        line = commits[first : last + 1]
        # Releases have no diffs.
        if len(line) < 3 or history.published_version(line[0]) is not None:
            return None
        search.require_time_to_look()
        edits = read_edits(history, line, package)
        unreadable = unreadable_commits(history, line, package)
        readable = {position for position in range(first + 1, last + 1) if commits[position] not in unreadable}
        if not edits:
            search.revisions.read |= readable
            return None
        if (before := self._code_at(first)) is None or (after := self._code_at(last)) is None:
            return None
        reached = {name: code.places() for name, code in before.items()}
        reached |= {name: code.places() | reached.get(name, set()) for name, code in after.items()}
        surveyed = search.narrowing.compare(Purpose.PROBE, first, last, before)
        candidates = find_candidates(
            {position: edits[commit] for position, commit in enumerate(line, first) if commit in edits},
            reached,
            surveyed,
        )
        for name, positions in candidates.reaching.items():
            search.narrowing.candidates[name].update(positions)
        search.revisions.read |= readable
        count = counted(len({at for positions in candidates.reaching.values() for at in positions}), "commit")
        say(f"From {history.label(line[0])} to {history.label(line[-1])}, code that a case runs is edited in {count}.")
        return partial(
            Walk(search.narrowing, first, last, candidates.watched, after.keys() - before.keys()).run, surveyed
        )

    def _list_code(self, position: int) -> Mapping[str, CodeList] | None:
        self._search.require_time_to_look()
        target = RevisionTarget.at(self._lab.history, self._commits[position])
        try:
            return self._lab.list_code(target, list(self._search.cases.values()))
        except BuildError:
            return None
