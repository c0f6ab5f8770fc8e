"""What has become of a change. It is read from the series' own values, so it agrees with the chart."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...contract.text_enum import TextEnum
from ...model.undoing import negligible_share, undone_by
from ...model.verdict import Verdict
from .changes import Change
from .timeline import Timeline

# A change is partly undone if no more than this share of it remains.
_PARTLY_SHARE = 0.75


class FateKind(TextEnum):
    PRESENT = "present"
    PARTLY_UNDONE = "partly"
    UNDONE = "undone"
    # Its commit is gone, and took the change with it.
    GONE = "gone"
    # Its benchmark is no longer declared.
    ENDED = "ended"


@dataclass(frozen=True)
class Fate:
    kind: FateKind
    undone_at: int | None = None
    # The newest revision of its line at which it was measured.
    newest: int | None = None
    # The part of its own ratio that no later change has undone.
    remaining: float | None = None

    @property
    def is_present(self) -> bool:
        return self.kind in (FateKind.PRESENT, FateKind.PARTLY_UNDONE)


def fate_of(change: Change, later: Sequence[Change], timeline: Timeline) -> Fate:
    """`later` are the later changes of its series on its line."""
    series, onwards = change.series, timeline.onwards(change.commit)
    measured = onwards[~np.isnan(series.values[onwards])]
    is_gone = timeline.revisions[change.commit].is_gone
    # A shallow clone also lacks commits that are still on the branch. There the newest value decides.
    if is_gone and timeline.is_shallow and change.ratio and (newest := timeline.newest(series.measured_at)) is not None:
        measured, is_gone = np.append(measured, newest), timeline.revisions[newest].is_gone
    if change.verdict == Verdict.BROKEN:
        mended = measured[measured > change.commit]
        last_tried = int(max(onwards[series.note_numbers[onwards] > 0], default=change.commit))
        fate = Fate(FateKind.UNDONE, int(mended[0])) if len(mended) else Fate(FateKind.PRESENT, newest=last_tried)
    else:
        fate = _from_values(change, later, measured) or _from_later_changes(change, later)
    if is_gone or (timeline.revisions[change.commit].is_gone and not fate.is_present):
        return Fate(FateKind.GONE)
    return Fate(FateKind.ENDED) if series.has_ended and fate.is_present else fate


def _from_values(change: Change, later: Sequence[Change], measured: np.ndarray) -> Fate | None:
    values = change.series.values
    before, after = float(values[change.after]), float(values[change.commit])
    if change.ratio and change.size and after > 0 and not (before > 0 and math.log(after / before) / change.size > 0.5):
        # The paired ratio outweighs two points that were measured apart and do not show it.
        before = after / change.ratio
    if not len(measured):
        return None
    if change.ratio and change.size and before > 0:
        shares, size = np.log(np.maximum(values[measured], 1e-300) / before) / change.size, change.size
    elif abs(after - before) > 0:
        shares, size = (values[measured] - before) / (after - before), math.inf
    else:
        return None
    intervals = (one.interval for one in (change, *later) if one.is_confirmed)
    negligible = negligible_share(size, change.series.case.factor(1), intervals)
    newest = int(measured[-1])

    def remaining(share: float) -> float | None:
        return math.exp(min(max(share, 0), 1) * size) if math.isfinite(size) else None

    # What a later change of the same kind adds or brings back is that change's doing.
    least = 1.0
    for end in [*(one.after for one in later if one.verdict == change.verdict), newest]:
        until = shares[: max(1, np.searchsorted(measured, end, side="right"))]
        if (least := min(least, until[-1])) <= negligible:
            still_there = np.flatnonzero(until > negligible)
            undone_at = measured[still_there[-1] + 1 if len(still_there) else 0]
            return Fate(FateKind.UNDONE, int(undone_at), newest, remaining(least))
    is_partly = least < min(_PARTLY_SHARE, 1 - negligible)
    return Fate(FateKind.PARTLY_UNDONE if is_partly else FateKind.PRESENT, None, newest, remaining(least))


def _from_later_changes(change: Change, later: Sequence[Change]) -> Fate:
    """For a change that was measured in pairs, in a series that has no points to tell by."""
    if change.ratio and change.size:
        undone_at = undone_by(change, ((one.commit, one) for one in later), change.series.case.factor(1))
    else:
        undone_at = next((one.commit for one in later if one.verdict not in (change.verdict, Verdict.BROKEN)), None)
    return Fate(FateKind.PRESENT if undone_at is None else FateKind.UNDONE, undone_at)
