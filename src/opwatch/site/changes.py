"""What the front page lists: paired results where there are any, and asv's detected steps as suspects."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ..cases import Case
from ..search.steps import Step, undone_by
from ..verdict import BROKEN, FASTER, SLOWER

# asv's own threshold for a regression.
_LEAST_SUSPECT = 1.05


@dataclass
class Change:
    series: int
    # Positions among the site's revisions.
    after: int
    commit: int
    kind: str
    verdict: str
    confirmed: bool
    ratio: float | None
    interval: Sequence[float] | None
    reason: str | None = None
    profile: Any = None
    undone_at: int | None = None
    accepted: str | None = None

    @property
    def size(self) -> float:
        return math.log(self.ratio) if self.ratio else math.inf


def paired_changes(
    steps: Sequence[Step], positions: Mapping[str, int], series: Mapping[tuple[str, str], int]
) -> Iterator[Change]:
    """Every verdict, since one of `same` clears a suspect. `series` is keyed by a case's name and version."""
    for step in steps:
        if step["after"] in positions and step["commit"] in positions:
            ends = positions[step["after"]], positions[step["commit"]]
            for case in step["cases"]:
                if (index := series.get((case["name"], case["version"]))) is not None:
                    details = (case["ratio"], case["interval"], case["reason"], case.get("profile"))
                    yield Change(index, *ends, step["kind"], case["verdict"], True, *details)


def suspected_changes(
    index: int, case: Case, plateaus: Sequence[Any], values: np.ndarray, at: Mapping[int, int]
) -> Iterator[Change]:
    """`plateaus` are asv's (first revision, last + 1, level, ...), and `at` maps its revisions to positions."""
    for before, since in pairwise(plateaus):
        old, new = at[before[1] - 1], at[since[0]]
        ratio = since[2] / before[2] if min(before[2], since[2]) > 0 else 1
        if abs(math.log(ratio)) > math.log(case.factor(_LEAST_SUSPECT)):
            # As wide as the two points beside the step leave it.
            spread = np.nan_to_num(np.log(np.maximum(values[1:, [old, new]], 1e-300) / values[0, [old, new]])).clip(
                -3, 3
            )
            interval = [ratio * math.exp(spread[0, 1] - spread[1, 0]), ratio * math.exp(spread[1, 1] - spread[0, 0])]
            if not interval[0] <= 1 <= interval[1]:
                yield Change(index, old, new, "suspected", SLOWER if ratio > 1 else FASTER, False, ratio, interval)


def settle(changes: Sequence[Change], has_value: np.ndarray) -> list[Change]:
    """Keep the narrowest account of each change, and mark those that were later undone."""
    by_series: dict[int, list[Change]] = defaultdict(list)
    for change in changes:
        by_series[change.series].append(change)
    settled = []
    for index, own in by_series.items():
        kept = sorted((one for one in own if _stands(one, own)), key=lambda one: one.commit)
        for position, change in enumerate(kept):
            if change.verdict == BROKEN:
                later = np.flatnonzero(has_value[index, change.commit :])
                change.undone_at = change.commit + int(later[0]) if later.size else None
                continue
            change.undone_at = undone_by(change.size, ((one.commit, one.size) for one in kept[position + 1 :]))
        settled += kept
    return settled


def _stands(change: Change, all_of_series: Sequence[Change]) -> bool:
    if change.verdict not in (SLOWER, FASTER, BROKEN):
        return False
    for other in all_of_series:
        if other is change or not other.confirmed or other.verdict == "unsure":
            continue
        if not change.confirmed and other.after < change.commit and change.after < other.commit:
            return False
        inside = change.after <= other.after and other.commit <= change.commit
        if inside and other.verdict == change.verdict and other.commit - other.after < change.commit - change.after:
            return False
    return True
