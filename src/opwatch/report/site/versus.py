"""The newest result of each way to do the same work, for the view that puts them side by side."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ...contract.facts import Device
from ...contract.messages import Status
from .facts import AXES, facts_of, how_it_runs
from .series import Points, Series
from .timeline import Timeline

Row = dict[str, Any]


def latest_rows(points: Points, timeline: Timeline, site: str) -> list[Row]:
    """A series that failed or was skipped when it was last tried has the reason, and no value."""
    # On a machine without a GPU, every table would otherwise list the same skips.
    with_gpu = {one.testbed.machine for one in points.series if one.case.device != Device.CPU}
    skipped = [one for one in points.only_skipped if one.case.device == Device.CPU or one.testbed.machine in with_gpu]
    # A device's own time can't be set beside a wall time.
    wall_times = (one for one in [*points.series, *skipped] if one.case.is_timing and not one.case.times_device)
    timings = (one for one in wall_times if one.case.work and not one.has_ended)
    return [row for one in timings if (row := _latest(one, timeline, site))]


def _latest(series: Series, timeline: Timeline, site: str) -> Row | None:
    newest = timeline.newest(np.flatnonzero(~np.isnan(series.values) | (series.note_numbers > 0)))
    if newest is None:
        return None
    facts, has_value = facts_of(series), series.has_value(newest)
    return {
        **{key: facts[key] for key in ("name", "operator", *AXES)},
        "work": series.case.work,
        "how": how_it_runs(series.case),
        "site": site,
        "revision": timeline.revisions[newest].label,
        "value": float(series.values[newest]) if has_value else None,
        "note": None if has_value else series.note_at(newest),
    }


def tables(rows: Iterable[Row]) -> list[list[Row]]:
    """Each has the fastest first. `rows` may come from the sites of earlier releases."""
    groups = defaultdict(list)
    for row in rows:
        groups[row["operator"], row["pass"], row["work"], row["machine"]].append(row)
    return [_ranked(group) for group in groups.values() if len(group) > 1 and not all(map(_is_skip, group))]


def _is_skip(row: Row) -> bool:
    return bool(row.get("note")) and row["note"][0] == Status.SKIPPED


def _ranked(group: Sequence[Row]) -> list[Row]:
    ordered = sorted(group, key=lambda row: row["value"] or np.inf)
    fastest, slowest = ordered[0]["value"], max(row["value"] or 0 for row in group)
    return [
        {**row, "ratio": row["value"] / fastest, "share": row["value"] / slowest} if row["value"] else row
        for row in ordered
    ]
