"""Which stored revision continues which. Values are compared only along first parents, never across branches."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise

from ..builds.histories.protocol import History
from ..system.errors import OpwatchError


class Lineage:
    """Splits commits into lines. The config's branches come first, so a commit that several share is on the first."""

    def __init__(self, history: History, commits: Sequence[str], branches: Iterable[str | None]) -> None:
        """`commits` has the oldest first."""
        self.commits = commits
        # The nearest of `commits` among each one's first parents.
        self.parents: dict[str, str] = {}
        # 0 for the first branch that has any of the commits.
        self.lines: dict[str, int] = {}
        self._line_count = 0
        self._wanted = set(commits)
        for branch in branches:
            with contextlib.suppress(OpwatchError):
                self._add_line(history.on_branch(branch))
        positions = history.positions(commits)
        for commit in reversed(commits):
            if commit not in self.lines:
                is_missing = positions.get(commit, -1) < 0
                self._add_line([commit] if is_missing else [commit, *history.in_range(commit)])

    def _add_line(self, newest_first: Iterable[str]) -> None:
        chain = [commit for commit in dict.fromkeys(newest_first) if commit in self._wanted]
        self.parents = dict(pairwise(chain)) | self.parents
        if own := [commit for commit in chain if commit not in self.lines]:
            self.lines |= dict.fromkeys(own, self._line_count)
            self._line_count += 1

    def ancestors(self, commit: str) -> Iterator[str]:
        """The nearest first."""
        while commit in self.parents:
            commit = self.parents[commit]
            yield commit

    def later_on_line(self, commit: str) -> list[str]:
        """The nearest first."""
        return [one for one in self.commits[self.commits.index(commit) + 1 :] if self.lines[one] == self.lines[commit]]

    def around(self, commits: Iterable[str]) -> set[str]:
        """The commits, those between them on their lines, and the nearest one at each end."""
        chosen = set(commits)
        found: set[str] = set()
        for line in {self.lines[commit] for commit in chosen}:
            own = [commit for commit in self.commits if self.lines[commit] == line]
            places = [place for place, commit in enumerate(own) if commit in chosen]
            found.update(own[places[0] : places[-1] + 2])
        return found | {self.parents[commit] for commit in chosen if commit in self.parents}


def fork_points(history: History, commits: Sequence[str], branches: Iterable[str | None]) -> Iterator[str]:
    """The ancestors that join commits on separate branches, such as release tags. `commits` has the oldest first."""
    parents = Lineage(history, commits, branches).parents
    for old, new in pairwise(commit for commit in commits if commit not in parents):
        yield from islice(filter(set(history.in_range(old)).__contains__, history.in_range(new)), 1)
