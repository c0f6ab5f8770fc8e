"""The site's revisions, which it knows by position, and how they descend from each other."""

from collections.abc import Iterator, Sequence

from ...builds.histories.protocol import History
from ...model.steps import Revision
from ...results.lineage import Lineage


class Timeline:
    def __init__(self, history: History, revisions: Sequence[Revision], branches: Sequence[str | None]) -> None:
        self.revisions = revisions
        self.by_name = {revision.name: position for position, revision in enumerate(revisions)}
        self.by_commit = {revision.id: position for position, revision in enumerate(revisions)}
        self.lineage = Lineage(history, list(self.by_commit), branches)
        self.is_shallow = any(one.is_gone for one in revisions) and history.limitation() is not None
        self._history = history

    def line(self, position: int) -> int:
        return self.lineage.lines[self.revisions[position].id]

    def ancestors(self, position: int) -> Iterator[int]:
        return map(self.by_commit.__getitem__, self.lineage.ancestors(self.revisions[position].id))

    def later_on_line(self, position: int) -> Iterator[int]:
        return map(self.by_commit.__getitem__, self.lineage.later_on_line(self.revisions[position].id))

    def may_join(self, old: int, new: int) -> bool:
        """False if the two are known to be on different branches, as in some steps that release 0.1.0 stored."""
        return self.revisions[old].is_gone or self.revisions[new].is_gone or old in self.ancestors(new)

    def is_parent(self, old: int, new: int) -> bool:
        return self._history.describe([self.revisions[old].id, self.revisions[new].id])[1].follows

    def newest(self, positions: Sequence[int]) -> int | None:
        """The newest of them on the main line, or else on any branch, or else among those that are gone."""
        return max(positions, key=lambda at: (not self.revisions[at].is_gone, self.line(at) == 0, at), default=None)

    def place(self, position: int) -> dict[str, int | None]:
        """What the pages need to draw each branch apart."""
        return {"line": self.line(position), "parent": next(self.ancestors(position), None)}
