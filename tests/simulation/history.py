"""A straight line of revisions, named r0, r1 and so on."""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from opwatch.builds.histories.protocol import EditedFile, UnknownRevision
from opwatch.model.steps import Revision
from opwatch.system.errors import BuildError

_DAY_MS = 86_400_000


class MemoryHistory:
    default_branch = "HEAD"

    def __init__(self, length: int) -> None:
        self.commits = [hashlib.sha1(str(position).encode()).hexdigest() for position in range(length)]
        # The source of each file at a position.
        self.files: Callable[[int], Mapping[str, bytes]] = lambda position: {}
        self._positions = {commit: position for position, commit in enumerate(self.commits)}

    def position(self, commit: str) -> int:
        return self._positions[commit]

    def fetch(self) -> None:
        pass

    def limitation(self) -> None:
        return None

    def resolve(self, name: str | None) -> str:
        if name in (None, self.default_branch):
            return self.commits[-1]
        for commit in self.commits:
            if name in (commit, self.name(commit)):
                return commit
        raise UnknownRevision(f"Unknown revision '{name}'.")

    def in_range(self, range_spec: str) -> list[str]:
        start, _, end = range_spec.removesuffix("^!").rpartition("..")
        last = self.position(self.resolve(end))
        first = last if range_spec.endswith("^!") else self.position(self.resolve(start)) + 1 if start else 0
        return self.commits[first : last + 1][::-1]

    def on_branch(self, branch: str | None) -> list[str]:
        return self.commits[::-1]

    def newer_than(self, known: Collection[str], branches: Sequence[str | None]) -> list[str]:
        return self.commits[max(self.positions(known).values(), default=-1) + 1 :][::-1]

    def positions(self, commits: Collection[str]) -> dict[str, int]:
        return {commit: self._positions[commit] for commit in commits if commit in self._positions}

    def is_ancestor(self, old: str, new: str) -> bool:
        return old in self._positions and self._positions[old] <= self._positions.get(new, -1)

    def fork_point(self, old: str, new: str) -> str:
        return old if self.is_ancestor(old, new) else new

    def tags(self) -> dict[str, str]:
        return {}

    def name(self, commit: str) -> str:
        return f"r{self.position(commit)}"

    label = nickname = name

    def subject(self, commit: str) -> str:
        return f"Change {self.position(commit)}"

    def date(self, commit: str) -> int:
        return _DAY_MS * (1 + self.position(commit))

    def describe(self, commits: Sequence[str]) -> list[Revision]:
        return [
            Revision(
                id=commit,
                name=self.name(commit),
                label=self.name(commit),
                date=self.date(commit),
                subject=self.subject(commit),
                follows=previous is not None and self.position(previous) + 1 == self.position(commit),
            )
            for commit, previous in zip(commits, [None, *commits], strict=False)
        ]

    def edited_files(self, commits: Sequence[str], is_wanted: Callable[[str], bool]) -> list[EditedFile]:
        edits = []
        for old, new in pairwise(commits):
            before, after = self.files(self.position(old)), self.files(self.position(new))
            edits += [EditedFile(new, path, before[path], after[path]) for path in after]
        return [edit for edit in edits if edit.before != edit.after and is_wanted(edit.path)]

    def unusual_wheel(self, commit: str) -> None:
        return None

    def published_version(self, commit: str) -> None:
        return None

    def unpack_source(self, commit: str, folder: Path, needed=()) -> None:
        raise BuildError("a simulated revision has no source")

    check_out = unpack_source

    def pack(self, commit: str) -> None:
        return None
