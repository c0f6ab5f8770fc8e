"""Revisions, and the steps between them: the places in a history where cases changed."""

import math
from collections.abc import Iterable, Sequence
from typing import TypeVar

from pydantic import Field

from .base import Record, TextEnum
from .shards import ShardMark
from .verdict import Outcome

# A change counts as undone once later changes have reversed this share of it.
_UNDONE_SHARE = 0.75
_Where = TypeVar("_Where")


class Revision(Record):
    """A commit or a release, as reports show it."""

    id: str
    # What to type to get it: a commit's hash, or a release's version.
    name: str
    # A short form of the name.
    label: str
    # Milliseconds since 1970, as in asv.
    date: int
    subject: str
    # In a list of revisions: whether the one before is this one's parent.
    follows: bool = False
    # Whether no branch or tag holds it any more, as after a rebase, or a shallow clone lacks it.
    is_gone: bool = False


class StepKind(TextEnum):
    # One commit, confirmed against its parent.
    COMMIT = "commit"
    # A range that could not be narrowed further.
    RANGE = "range"
    # A range whose ends differ, although none of its commits changes the case by the factor.
    CREEP = "creep"


class StepOutcome(Outcome):
    # The name of the revision that undid this change, if any.
    undone_by: str | None = None


class Step(Record):
    """The cases changed after the revision `after`, and no later than `commit`. Both are revision names."""

    kind: StepKind
    after: str
    commit: str
    subject: str
    cases: tuple[StepOutcome, ...] = Field(min_length=1)

    @classmethod
    def of(cls, kind: StepKind, after: str, commit: str, subject: str, outcomes: Iterable[Outcome]) -> "Step":
        """A step with its largest change first."""
        ordered = sorted(outcomes, key=lambda outcome: -abs(outcome.size))
        cases = tuple(StepOutcome(**dict(outcome)) for outcome in ordered)
        return cls(kind=kind, after=after, commit=commit, subject=subject, cases=cases)

    @property
    def ends(self) -> tuple[str, str]:
        return self.after, self.commit

    def with_cases(self, outcomes: Iterable[Outcome]) -> "Step":
        return Step.of(self.kind, self.after, self.commit, self.subject, outcomes)


class SearchReport(Record):
    """What `bisect --json` and `hunt --json` write."""

    steps: tuple[Step, ...]
    builds: int
    # False if the time budget ended the search.
    finished: bool
    # How many cases were unsure when the ends of the range were compared.
    unsure: int = 0
    shard: ShardMark | None = Field(default=None, exclude_if=lambda shard: shard is None)


def largest_first(steps: Iterable[Step]) -> tuple[Step, ...]:
    return tuple(sorted(steps, key=lambda step: -max(abs(case.size) for case in step.cases)))


def undone_by(size: float, later: Iterable[tuple[_Where, float]]) -> _Where | None:
    """Where a change of this size is undone, given the place and size of each later change. Sizes are log ratios."""
    since = 0.0
    for where, other in later:
        since += other if math.isfinite(other) else 0
        if -since / size >= _UNDONE_SHARE:
            return where
    return None


def mark_undone(steps: Sequence[Step]) -> list[Step]:
    """Fill in `undone_by`. The steps must be in order, the oldest first."""

    def marked(case: StepOutcome, later_steps: Sequence[Step]) -> StepOutcome:
        later = ((step.commit, other.size) for step in later_steps for other in step.cases if other.name == case.name)
        return case.model_copy(update={"undone_by": undone_by(case.size, later)})

    return [
        step.with_cases(marked(case, steps[position + 1 :]) for case in step.cases)
        for position, step in enumerate(steps)
    ]
