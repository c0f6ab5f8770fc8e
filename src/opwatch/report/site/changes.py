"""The changes that the front page lists: paired results where there are any, and asv's detected steps as suspects."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ...asv_compat.publishing import Plateau
from ...model.explanation import FunctionTime
from ...model.steps import Step, StepKind, undone_by
from ...model.verdict import Verdict
from .series import Series

# asv's own threshold for a regression.
_LEAST_SUSPECTED_RATIO = 1.05
# The largest log distance of a quartile from its value that is taken into account.
_MAX_SPREAD = 3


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
    undone_at: int | None = None
    # The project's reason for keeping it.
    accepted: str | None = None

    @property
    def is_confirmed(self) -> bool:
        return self.kind is not None

    @property
    def size(self) -> float:
        return math.log(self.ratio) if self.ratio else math.inf


def paired_changes(steps: Iterable[Step], series: Iterable[Series], positions: Mapping[str, int]) -> Iterator[Change]:
    """One for each stored verdict, since `same` clears a suspect. `positions` is keyed by a revision's name."""
    by_case = {(one.case.name, one.case.version): one for one in series}
    for step in steps:
        if step.after in positions and step.commit in positions:
            ends = positions[step.after], positions[step.commit]
            for case in step.cases:
                if own := by_case.get((case.name, case.version)):
                    yield Change(
                        own, *ends, step.kind, case.verdict, case.ratio, case.interval, case.reason, case.profile
                    )


def suspected_changes(series: Series, plateaus: Sequence[Plateau], positions: Mapping[str, int]) -> Iterator[Change]:
    """One for each step between plateaus that is larger than its points' spread. `positions` is keyed by commit."""
    for before, since in pairwise(plateaus):
        old, new = positions[before.last_commit], positions[since.first_commit]
        ratio = since.level / before.level if min(before.level, since.level) > 0 else 1
        if abs(math.log(ratio)) > math.log(series.case.factor(_LEAST_SUSPECTED_RATIO)):
            (old_low, old_high), (new_low, new_high) = _log_spread(series, old), _log_spread(series, new)
            low, high = ratio * math.exp(new_low - old_high), ratio * math.exp(new_high - old_low)
            if not low <= 1 <= high:
                yield Change(
                    series, old, new, None, Verdict.SLOWER if ratio > 1 else Verdict.FASTER, ratio, (low, high)
                )


def _log_spread(series: Series, position: int) -> list[float]:
    """The log ratios of a point's two quartiles to its value, or 0 if it has none."""
    quartiles = np.maximum([series.lows[position], series.highs[position]], 1e-300)
    return list(np.nan_to_num(np.log(quartiles / series.values[position])).clip(-_MAX_SPREAD, _MAX_SPREAD))


def settle(changes: Iterable[Change]) -> list[Change]:
    """Keep the most precise account of each change, and mark those that were later undone."""
    by_series: dict[Series, list[Change]] = defaultdict(list)
    for change in changes:
        by_series[change.series].append(change)
    settled = []
    for own in by_series.values():
        real = (one for one in own if one.verdict.is_change and not any(_supersedes(other, one) for other in own))
        kept = sorted(real, key=lambda one: one.commit)
        settled += [replace(one, undone_at=_undone_at(one, kept[i + 1 :])) for i, one in enumerate(kept)]
    return settled


def _supersedes(other: Change, change: Change) -> bool:
    """A paired result supersedes any suspect that it overlaps, and a wider result with the same verdict."""
    if other is change or not other.is_confirmed or other.verdict == Verdict.UNSURE:
        return False
    if not change.is_confirmed and other.after < change.commit and change.after < other.commit:
        return True
    is_inside = change.after <= other.after and other.commit <= change.commit
    return is_inside and other.verdict == change.verdict and other.commit - other.after < change.commit - change.after


def _undone_at(change: Change, later: Sequence[Change]) -> int | None:
    if change.verdict == Verdict.BROKEN:
        return next((int(position) for position in change.series.measured_at if position >= change.commit), None)
    return undone_by(change.size, ((one.commit, one.size) for one in later))
