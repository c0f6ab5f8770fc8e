"""Matches the code that cases run with the diffs of a history, and has a search walk the commits that matter."""

import contextlib
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from ..builds.targets import RevisionTarget
from ..labs.protocol import Lab
from ..measure.footprints.edits import read_edits, unreadable_commits
from ..model.footprint import CodeList
from ..model.question import Purpose
from ..system.console import say
from ..system.errors import BuildError, OutOfTime
from ..system.text import counted
from .positions.candidates import find_candidates
from .positions.questions import Outcomes
from .positions.walk import Walk
from .range_search import Search


class _Reading(NamedTuple):
    """What the diffs and traces say about the commits between two points."""

    first: int
    last: int
    # For each case that runs at either point, the edits of Python or data after which it is to be measured.
    watched: Mapping[str, Collection[int]]
    # The commits that edit compiled code or build files. Only a build shows which cases they reach.
    compiled: set[int]
    new_cases: Collection[str]
    surveyed: Outcomes


class SuspectCommits:
    """Reads the diffs between two neighbouring points of the survey when narrowing or the walk first needs them."""

    def __init__(self, lab: Lab, search: Search, commits: Sequence[str]) -> None:
        self._lab, self._search, self._commits = lab, search, commits
        self._parts: list[tuple[int, int]] = []
        # None if there is nothing to go by.
        self._readings: dict[tuple[int, int], _Reading | None] = {}
        self._code_at = lru_cache(maxsize=2)(self._list_code)

    def add_part(self, first: int, last: int) -> None:
        if (first, last) not in self._parts:
            self._parts.append((first, last))

    def read_between(self, old: int, new: int) -> None:
        # Narrowing can do without.
        with contextlib.suppress(OutOfTime):
            for first, last in self._parts:
                if first < new and old < last:
                    self._reading_of(first, last)

    def walk(self) -> None:
        """Compiled code comes last, since each of its commits costs a build. Raises OutOfTime."""
        narrowing, with_compiled = self._search.narrowing, []
        for part in self._parts:
            if reading := self._reading_of(*part):
                self._walk(reading, reading.watched)
                with_compiled += [reading] * bool(reading.compiled)
        if count := sum(len(reading.compiled) for reading in with_compiled):
            say(f"Compiled code or build files are edited in {counted(count, 'commit')}. Each may take a build.")
        for reading in with_compiled:
            # Not before now, since they would have hidden a case's likelier candidates from narrowing.
            for name in reading.watched:
                narrowing.candidates[name] |= reading.compiled
            self._walk(reading, {name: {*edits, *reading.compiled} for name, edits in reading.watched.items()})

    def _walk(self, reading: _Reading, watched: Mapping[str, Collection[int]]) -> None:
        Walk(self._search.narrowing, reading.first, reading.last, watched, reading.new_cases).run(reading.surveyed)

    def _reading_of(self, first: int, last: int) -> _Reading | None:
        if (first, last) not in self._readings:
            self._readings[first, last] = self._read(first, last)
        return self._readings[first, last]

    def _read(self, first: int, last: int) -> _Reading | None:
        history, package, commits, search = self._lab.history, self._lab.project.package, self._commits, self._search
        line = commits[first : last + 1]
        # Releases have no diffs.
        if len(line) < 3 or history.published_version(line[0]) is not None:
            return None
        search.require_time_to_look()
        edits = read_edits(history, line, package)
        unreadable = unreadable_commits(history, line, package)
        compiled = {position for position, commit in enumerate(line, first) if commit in unreadable}
        readable = set(range(first + 1, last + 1)) - compiled
        # The survey has seen both sides of a single edit.
        if not edits and len(compiled) < 2:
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
        if count := len({at for positions in candidates.reaching.values() for at in positions}):
            ends = f"{history.label(line[0])} to {history.label(line[-1])}"
            say(f"From {ends}, code that a case runs is edited in {counted(count, 'commit')}.")
        watched = {name: candidates.watched.get(name, ()) for name in reached}
        return _Reading(first, last, watched, compiled, after.keys() - before.keys(), surveyed)

    def _list_code(self, position: int) -> Mapping[str, CodeList] | None:
        self._search.require_time_to_look()
        target = RevisionTarget.at(self._lab.history, self._commits[position])
        try:
            return self._lab.list_code(target, list(self._search.cases.values()))
        except BuildError:
            return None
