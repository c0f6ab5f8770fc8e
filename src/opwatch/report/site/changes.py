"""The changes that the front page lists: paired results where there are any, and otherwise suspects."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ...contract.messages import Status
from ...model.explanation import FunctionTime
from ...model.flame_graph import FlameGraph
from ...model.steps import Step, StepKind
from ...model.verdict import Verdict
from ...results.breakages import Breakage
from .series import Series
from .timeline import Timeline


@dataclass(frozen=True)
class Change:
    series: Series
    # Positions among the site's revisions.
    after: int
    commit: int
    # None for a change that is only suspected.
    kind: StepKind | None
    verdict: Verdict
    ratio: float | None
    interval: tuple[float, float] | None
    reason: str | None = None
    profile: tuple[FunctionTime, ...] = ()
    flame_graph: FlameGraph = ()
    # The stored points at its ends, or the levels around a suspected step.
    levels: tuple[float | None, float | None] = (None, None)
    # For a suspect: whether it has built up over its range.
    is_gradual: bool = False
    # What else differed between its ends, and may be the cause.
    also_changed: tuple[str, ...] = ()
    # For a failure: whether only the stored points show it.
    is_from_points: bool = False

    def with_also_changed(self, changes: tuple[str, ...]) -> "Change":
        kind = StepKind.RANGE if changes and self.kind == StepKind.COMMIT else self.kind
        return replace(self, kind=kind, also_changed=changes)

    @property
    def is_confirmed(self) -> bool:
        return self.kind is not None

    @property
    def is_worse(self) -> bool:
        return self.verdict != Verdict.FASTER

    @property
    def base_value(self) -> float | None:
        return self.levels[0]

    @property
    def head_value(self) -> float | None:
        return self.levels[1]

    @property
    def size(self) -> float:
        return math.log(self.ratio) if self.ratio else math.inf


def paired_changes(steps: Iterable[Step], series: Iterable[Series], timeline: Timeline) -> Iterator[Change]:
    """One for each stored verdict, since `same` clears a suspect."""
    by_case, positions = {(one.case.name, one.case.version): one for one in series}, timeline.by_name
    for step in steps:
        if step.after in positions and step.commit in positions:
            ends = positions[step.after], positions[step.commit]
            for case in step.cases if timeline.may_join(*ends) else ():
                own = by_case.get((case.name, case.version))
                if own and _agrees_with_points(own, case.verdict, ends):
                    before, after = (float(own.values[at]) if own.has_value(at) else None for at in ends)
                    found = case.ratio, case.interval, case.reason, case.profile, case.flame_graph, (before, after)
                    yield Change(own, ends[0], ends[1], step.kind, case.verdict, *found, False, case.also_changed)


def _agrees_with_points(series: Series, verdict: Verdict, ends: tuple[int, int]) -> bool:
    """A value outweighs a failure in one comparison, and the speed of a wrong answer means nothing."""
    if verdict == Verdict.BROKEN:
        return not series.has_value(ends[1])
    return not any(note and note[0] == Status.WRONG for note in map(series.note_at, ends))


def broken_change(breakage: Breakage, series: Series, timeline: Timeline) -> Change:
    after, commit = timeline.by_commit[breakage.after or breakage.commit], timeline.by_commit[breakage.commit]
    is_one_commit = breakage.after is None or timeline.is_parent(after, commit)
    kind = StepKind.COMMIT if is_one_commit else StepKind.RANGE
    return Change(series, after, commit, kind, Verdict.BROKEN, None, None, breakage.reason, is_from_points=True)


def by_series_and_line(changes: Iterable[Change], timeline: Timeline) -> Iterator[list[Change]]:
    """The most precise account of each change, the oldest first. Each branch has its own."""
    by_line: dict[tuple[Series, int], dict[object, Change]] = defaultdict(dict)
    for change in changes:
        own = by_line[change.series, timeline.line(change.commit)]
        own.setdefault((change.after, change.commit, change.verdict, change.is_confirmed), change)
    for found in (own.values() for own in by_line.values()):
        real = (one for one in found if one.verdict.is_change and not any(_supersedes(other, one) for other in found))
        yield sorted(real, key=lambda one: one.commit)


def _supersedes(other: Change, change: Change) -> bool:
    """A paired result supersedes any suspect that it overlaps, and a wider result with the same verdict."""
    if other is change or not other.is_confirmed or other.verdict in (Verdict.UNSURE, Verdict.SKIPPED):
        return False
    if other.verdict == Verdict.BROKEN:
        return change.verdict == Verdict.BROKEN and other.after < other.commit and _is_narrower(other, change)
    if not change.is_confirmed and other.after < change.commit and change.after < other.commit:
        return True
    return other.verdict == change.verdict and _is_narrower(other, change)


def _is_narrower(other: Change, change: Change) -> bool:
    is_inside = change.after <= other.after and other.commit <= change.commit
    return is_inside and other.commit - other.after < change.commit - change.after
