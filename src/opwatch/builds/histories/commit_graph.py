"""A repository's commits and their parents, held in memory so that no question about one commit costs a git call."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from .git_command import git, git_bytes

# A stash, a note or the backup of a rewrite does not keep a commit alive.
_LIVE_REFS = ("--exclude=refs/stash", "--exclude=refs/notes/*", "--exclude=refs/original/*", "--all")


class Commit(NamedTuple):
    # Larger than that of any ancestor.
    order: int
    parents: tuple[str, ...]
    # Milliseconds since 1970.
    date: int
    subject: str
    # Whether no branch or tag holds it, as after a rebase.
    is_gone: bool


class CommitGraph:
    """It is read when first used, and again only for a commit that it has not met. Commits are full hashes."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._commits: dict[str, Commit] = {}
        self._missing: set[str] = set()

    def get(self, commit: str) -> Commit | None:
        """None if the repository does not have it."""
        self.load([commit])
        return self._commits.get(commit)

    def load(self, commits: Collection[str]) -> None:
        unknown = {commit for commit in commits if commit not in self._commits and commit not in self._missing}
        if unknown:
            self._read(*_LIVE_REFS, is_gone=False)
        if unknown := {commit for commit in unknown if commit not in self._commits}:
            self._read("--ignore-missing", "--stdin", "--not", *_LIVE_REFS, is_gone=True, listed=unknown)
            self._missing.update(commit for commit in unknown if commit not in self._commits)

    def is_ancestor(self, old: str, new: str) -> bool:
        self.load([old, new])
        if old not in self._commits or new not in self._commits:
            return old == new
        return old in self._ancestors(new, down_to=self._commits[old].order)

    def fork_point(self, old: str, new: str) -> str | None:
        self.load([old, new])
        if old not in self._commits or new not in self._commits:
            return None
        oldest = self._commits[old].order
        if next((one for one in self._first_parents(new) if self._commits[one].order <= oldest), None) == old:
            return old
        held = set(self._ancestors(old))
        return next((one for one in self._first_parents(new) if one in held), None)

    def positions(self, commits: Collection[str]) -> dict[str, int]:
        """A gone commit comes beside the live one that it grew from, and before the head. A missing one is negative."""
        self.load(commits)
        missing = sorted(self._missing.intersection(commits))
        places = {commit: (one.order, 0, 0) for commit, one in self._commits.items() if not one.is_gone}
        if gone := [commit for commit in commits if commit not in places and commit not in self._missing]:
            tips = git(self._path, "rev-list", "--no-walk", "--ignore-missing", "--branches", "HEAD", "--").split()
            head = git(self._path, "rev-list", "--no-walk", "--ignore-missing", "HEAD", "--")
            latest = places[head][0] if head in places else len(self._commits)
            for commit in gone:
                root = next((one for one in self._first_parents(commit) if not self._commits[one].is_gone), None)
                beside = (self._commits[root].order, -1 if root in tips else 1) if root else (-1, 0)
                places[commit] = (*min(beside, (latest, -1)), self._commits[commit].order)
        wanted, ordered = set(commits), [*missing, *sorted(places, key=places.__getitem__)]
        return {commit: position for position, commit in enumerate(ordered, -len(missing)) if commit in wanted}

    def _read(self, *revisions: str, is_gone: bool, listed: Collection[str] = ()) -> None:
        options = ("--date-order", "--reverse", "--encoding=UTF-8", "--format=%at%x00%P%x00%s")
        output = git_bytes(self._path, "rev-list", *options, *revisions, "--", stdin="\n".join(listed).encode())
        lines = output.decode(errors="replace").split("\n")
        for heading, facts in zip(lines[::2], lines[1::2], strict=False):
            commit, (seconds, parents, subject) = heading.removeprefix("commit "), facts.split("\0", 2)
            order = self._commits[commit].order if commit in self._commits else len(self._commits)
            self._commits[commit] = Commit(order, tuple(parents.split()), 1000 * int(seconds or 0), subject, is_gone)

    def _first_parents(self, commit: str) -> Iterator[str]:
        while commit in self._commits:
            yield commit
            commit = next(iter(self._commits[commit].parents), "")

    def _ancestors(self, commit: str, down_to: int = 0) -> Iterator[str]:
        """The commit itself too. First parents are followed first, since most questions are about one branch."""
        seen, pending = set(), [commit]
        while pending:
            one = pending.pop()
            if one not in seen and one in self._commits and self._commits[one].order >= down_to:
                seen.add(one)
                yield one
                pending += reversed(self._commits[one].parents)
