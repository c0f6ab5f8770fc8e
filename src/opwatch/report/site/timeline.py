"""The site's revisions, which it knows by position, and how they descend from each other."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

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
        self.lines = np.array([self.lineage.lines[revision.id] for revision in revisions], int)
        # The position of each one's nearest ancestor, if it has one.
        self.parents = [self.by_commit.get(self.lineage.parents.get(revision.id, "")) for revision in revisions]
        # Of two revisions, the one with the higher rank is the newer. The main line ranks above other branches.
        is_present = np.array([not revision.is_gone for revision in revisions], bool)
        self._ranks = np.arange(len(revisions)) + len(revisions) * (2 * is_present + (self.lines == 0))

    def line(self, position: int) -> int:
        return int(self.lines[position])

    def ancestors(self, position: int) -> Iterator[int]:
        return map(self.by_commit.__getitem__, self.lineage.ancestors(self.revisions[position].id))

    def onwards(self, position: int) -> np.ndarray:
        """The revision, and the later ones of its line."""
        return position + np.flatnonzero(self.lines[position:] == self.lines[position])

    def may_join(self, old: int, new: int) -> bool:
        """False if the two are known to be on different branches, as in some steps that release 0.1.0 stored."""
        return self.revisions[old].is_gone or self.revisions[new].is_gone or old in self.ancestors(new)

    def is_parent(self, old: int, new: int) -> bool:
        return self._history.describe([self.revisions[old].id, self.revisions[new].id])[1].follows

    def newest(self, positions: np.ndarray) -> int | None:
        """The newest of them on the main line, or else on any branch, or else among those that are gone."""
        return int(positions[self._ranks[positions].argmax()]) if len(positions) else None

    @cached_property
    def head(self) -> int | None:
        return self.newest(np.arange(len(self.revisions)))

    def place(self, position: int) -> dict[str, int | None]:
        """What the pages need to draw each branch apart."""
        return {"line": self.line(position), "parent": self.parents[position]}
