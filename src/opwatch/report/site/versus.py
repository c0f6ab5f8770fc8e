"""The newest result of each way to do the same work, for the view that puts them side by side."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from ...contract.facts import Device
from ...contract.messages import Status
from ...results.provenance import CHECK_DIGEST_LENGTH
from ...system.files import write_atomically
from .facts import AXES, facts_of, how_it_runs
from .series import STALE, Points, Series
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
    benchmark, note = series.case.benchmark.facts, series.note_at(newest)
    return {
        **{key: facts[key] for key in ("name", "operator", *AXES)},
        "work": series.case.work,
        # One operator's implementations may compute other things from the same shape, as `unique` with its counts.
        "computes": " ".join([benchmark.check_version[:CHECK_DIGEST_LENGTH], *benchmark.inputs]),
        "how": how_it_runs(series.case),
        "site": site,
        "revision": timeline.revisions[newest].label,
        "position": newest,
        "value": float(series.values[newest]) if has_value else None,
        "note": note if not has_value or (note and note.status == STALE) else None,
    }


def tables(rows: Iterable[Row]) -> list[list[Row]]:
    """Each has the fastest first. `rows` may come from the sites of earlier releases."""
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(map(row.get, ("operator", "pass", "work", "computes", "machine", "threads")))].append(row)
    return [_ranked(group) for group in groups.values() if len(group) > 1 and not all(map(_is_skip, group))]


def _is_skip(row: Row) -> bool:
    return bool(row.get("note")) and row["note"][0] == Status.SKIPPED


def _ranked(group: Sequence[Row]) -> list[Row]:
    """A value has no rank if it is stale, or older than another of its history."""
    newest: dict[str, int] = defaultdict(int)
    for row in group:
        newest[row["site"]] = max(newest[row["site"]], row.get("position", 0))
    current = [row for row in group if row["value"] and not row.get("note")]
    ranked = sorted((row for row in current if row.get("position", 0) == newest[row["site"]]), key=itemgetter("value"))
    times = [row["value"] for row in ranked]
    with_ranks = [{**row, "ratio": row["value"] / times[0], "share": row["value"] / times[-1]} for row in ranked]
    return [*with_ranks, *(row for row in group if row not in ranked)]


def write_tables(data_folders: Sequence[Path], into: Sequence[Path]) -> None:
    """Each site gets its own copy, because `asv preview` serves one site and nothing beside it."""
    rows = [row for folder in data_folders for row in json.loads((folder / "latest.json").read_bytes())]
    content = json.dumps(tables(rows), separators=(",", ":"))
    for folder in into:
        write_atomically(folder / "versus.json", content, durable=False)
