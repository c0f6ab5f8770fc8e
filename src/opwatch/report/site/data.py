"""Writes the data files that the pages load. docs/dashboard.md lists them."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...asv_compat.publishing import DetectedSteps
from ...builds.histories.protocol import History
from ...model.base import Record
from ...model.verdict import Verdict
from ...project.project import Project
from ...results.breakages import find_breakages
from ...results.steps import read_steps
from ...results.store import STEPS, history_file
from ...results.table import Setup, Table
from ..reproduce import command_for
from .accepted import Accepted, accepted_reasons
from .changes import Change, broken_change, paired_changes, settle, suspected_changes
from .series import Series, series_of
from .timeline import Timeline

# The front page loads this many changes at first, and the rest only when they are needed.
_FIRST_CHANGES = 600
_SPARKLINE_POINTS = 24
_ALL_DIGITS = 17
_FILTER_AXES = ("device", "pass", "metric", "layout", "dtype", "machine")


class SiteData:
    def __init__(self, project: Project, history: History, table: Table) -> None:
        self._project = project
        self._table = table
        self._revisions = table.revisions
        self._timeline = Timeline(history, table.revisions, project.branches)
        self._series = series_of(table)
        self._facts = [_facts_of(series) for series in self._series]
        # By setup and column: the positions of the stale points.
        self._stale_at: dict[tuple[Setup, int], list[int]] = defaultdict(list)
        for run in table.runs:
            for column in run.stale:
                self._stale_at[run.setup, column].append(self._timeline.by_commit[run.commit])

    def write(self, folder: Path, detected: DetectedSteps, accepted: Sequence[Accepted]) -> None:
        changes = self._changes(detected, accepted)
        rows = [self._change_row(change) for change in changes]
        pages: dict[str, dict[str, list[Any]]] = defaultdict(lambda: {"series": [], "changes": []})
        for series in self._series:
            pages[series.operator]["series"].append(self._series_row(series))
        for change, row in zip(changes, rows, strict=True):
            pages[change.series.operator]["changes"].append({**row, "profile": change.profile or None})
        operators = sorted(pages)
        for number, operator in enumerate(operators):
            write_data(folder / "operators" / f"{number}.json", pages[operator])
        write_data(
            folder / "site.json", {**self._header(operators), "changes": rows[:_FIRST_CHANGES], "total": len(rows)}
        )
        write_data(folder / "changes.json", rows)
        write_data(folder / "series.json", self._facts)
        write_data(folder / "latest.json", self._latest_rows())
        values = np.array([series.values for series in self._series]).reshape(len(self._series), len(self._revisions))
        for position in range(len(self._revisions)):
            write_data(folder / "revisions" / f"{position}.json", self._revision_row(position, values[:, position]))
        values.astype("<f4").tofile(folder / "values.bin")

    def _changes(self, detected: DetectedSteps, accepted: Sequence[Accepted]) -> list[Change]:
        table, timeline = self._table, self._timeline
        found: list[Change] = []
        for setup, runs in table.setups():
            own = [series for series in self._series if series.setup == setup]
            steps = read_steps(history_file(self._project.results_dir, *setup, STEPS), table.standards[setup])
            found += paired_changes(steps, own, timeline)
            graph_params = next(run.graph_params for run in runs if run)
            for series in own:
                found += suspected_changes(series, detected.plateaus(series.case, graph_params), timeline)
        by_case = {(series.setup, series.case): series for series in self._series}
        for breakage in find_breakages(table, timeline.lineage):
            found.append(broken_change(breakage, by_case[breakage.setup, breakage.case], timeline))

        reasons = accepted_reasons(accepted, self._table.cases)

        def with_acceptance(change: Change) -> Change:
            commit = self._revisions[change.commit].id
            return replace(change, accepted=reasons.get((commit, change.series.case.name)))

        changes = map(with_acceptance, settle(found, timeline))
        return sorted(changes, key=_rank)

    def _header(self, operators: list[str]) -> dict[str, Any]:
        return {
            "project": self._project.history_name,
            "track": " ".join(["opwatch track", *self._project.options]),
            "commit_url": self._project.conf.show_commit_url,
            "revisions": [{**one.model_dump(), **self._timeline.place(at)} for at, one in enumerate(self._revisions)],
            "operators": operators,
            "axes": {axis: sorted({facts[axis] for facts in self._facts} - {None}) for axis in _FILTER_AXES},
        }

    def _change_row(self, change: Change) -> dict[str, Any]:
        series, values = change.series, change.series.values
        ends = [self._revisions[position].name for position in (change.after, change.commit)]
        line = self._timeline.line
        spread = np.linspace(0, len(values) - 1, _SPARKLINE_POINTS).round().astype(int).tolist()
        points = [
            p
            for p in sorted({*spread, change.after, change.commit})
            if series.has_value(p) and (p == change.after or line(p) == line(change.commit))
        ]
        return {
            **self._facts[series.index],
            "series": series.index,
            "after": change.after,
            "commit": change.commit,
            "kind": change.kind or "suspected",
            "verdict": change.verdict,
            "confirmed": change.is_confirmed,
            "ratio": change.ratio,
            "interval": change.interval,
            "reason": change.reason,
            "undone_at": change.undone_at,
            "gone": change.is_gone,
            "accepted": change.accepted,
            "spark": [points, _rounded(values[points], 3)],
            "command": command_for(series.case, ["opwatch", "compare", *ends, *self._project.options]),
        }

    def _series_row(self, series: Series) -> dict[str, Any]:
        gaps = {*np.flatnonzero(np.isnan(series.values)).tolist(), *self._stale_at[series.setup, series.column]}
        return {
            **self._facts[series.index],
            "values": _rounded(series.values, 4 if series.case.benchmark.unit == "seconds" else _ALL_DIGITS),
            "lows": _rounded(series.lows),
            "highs": _rounded(series.highs),
            "notes": {position: note for position in sorted(gaps) if (note := series.note_at(position))},
        }

    def _revision_row(self, position: int, values: np.ndarray) -> dict[str, Any]:
        commit, gaps = self._revisions[position].id, np.flatnonzero(np.isnan(values)).tolist()
        return {
            "environments": {" ".join(run.setup): run.details for run in self._table.runs if run.commit == commit},
            "notes": {i: note for i in gaps if (note := self._series[i].note_at(position))},
        }

    def _latest_rows(self) -> list[dict[str, Any]]:
        """The newest value of each operator's timings, for the view that puts frameworks side by side."""
        return [
            {
                **self._facts[series.index],
                "site": self._project.history_name,
                "revision": self._revisions[newest].label,
                "value": series.values[newest],
            }
            for series in self._series
            if series.case.is_timing and series.case.work and not series.has_ended
            if (newest := self._timeline.newest(series.measured_at.tolist())) is not None
        ]


def _rank(change: Change) -> tuple[bool, bool, bool, float]:
    """Open ones before accepted or gone ones, confirmed before suspected, and then the largest first."""
    # A failure has no size. Once it is mended, it must not stay above every regression for ever.
    is_mended_failure = change.verdict == Verdict.BROKEN and change.undone_at is not None
    size = 0 if is_mended_failure else abs(change.size)
    return change.accepted is not None, change.is_gone, not change.is_confirmed, -size


def _facts_of(series: Series) -> dict[str, Any]:
    case = series.case
    return {
        **case.identity().model_dump(),
        "operator": series.operator,
        "family": case.benchmark.module.partition(".")[0],
        "unit": case.benchmark.unit,
        **series.setup._asdict(),
        "work": case.work,
        "layout": case.variant.layout,
        "dtype": case.variant.dtype,
        "library_off": case.variant.library_off,
        "implementation": case.implementation,
        **({"ended": True} if series.has_ended else {}),
    }


def _rounded(values: np.ndarray, digits: int = 4) -> list[float | None]:
    return [None if math.isnan(value) else float(f"{value:.{digits}g}") for value in values.tolist()]


def write_data(path: Path, data: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps(data, separators=(",", ":"), allow_nan=False, default=Record.model_dump)
    path.write_text(text, encoding="utf-8")
