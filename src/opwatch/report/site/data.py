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
from ...project.project import Project
from ...results.steps import StepLog
from ...results.store import STEPS, history_file
from ...results.table import Table
from ..reproduce import command_for
from .accepted import Accepted, accepted_reasons
from .changes import Change, paired_changes, settle, suspected_changes
from .series import Series, series_of

# The front page loads this many changes at first, and the rest only when they are needed.
_FIRST_CHANGES = 600
_SPARKLINE_POINTS = 24
_FILTER_AXES = ("device", "pass", "metric", "layout", "dtype", "machine")


class SiteData:
    def __init__(self, project: Project, history: History, table: Table) -> None:
        self._project = project
        self._table = table
        self._revisions = history.describe(table.commits)
        self._series = series_of(table)
        self._facts = [_facts_of(series) for series in self._series]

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
        """Open ones before accepted ones, confirmed before suspected, and then the largest first."""
        by_name = {revision.name: position for position, revision in enumerate(self._revisions)}
        by_commit = {revision.id: position for position, revision in enumerate(self._revisions)}
        found: list[Change] = []
        for setup, runs in self._table.setups():
            own = [series for series in self._series if series.setup == setup]
            found += paired_changes(StepLog(history_file(self._project.results_dir, *setup, STEPS)).steps, own, by_name)
            graph_params = next(run.graph_params for run in runs if run)
            for series in own:
                found += suspected_changes(series, detected.plateaus(series.case, graph_params), by_commit)

        reasons = accepted_reasons(accepted, self._table.cases)

        def with_acceptance(change: Change) -> Change:
            commit = self._revisions[change.commit].id
            return replace(change, accepted=reasons.get((commit, change.series.case.name)))

        changes = map(with_acceptance, settle(found))
        return sorted(changes, key=lambda one: (one.accepted is not None, not one.is_confirmed, -abs(one.size)))

    def _header(self, operators: list[str]) -> dict[str, Any]:
        return {
            "project": self._project.history_name,
            "track": " ".join(["opwatch track", *self._project.options]),
            "commit_url": self._project.conf.show_commit_url,
            "revisions": self._revisions,
            "operators": operators,
            "axes": {axis: sorted({facts[axis] for facts in self._facts} - {None}) for axis in _FILTER_AXES},
        }

    def _change_row(self, change: Change) -> dict[str, Any]:
        series, values = change.series, change.series.values
        ends = [self._revisions[position].name for position in (change.after, change.commit)]
        spread = np.linspace(0, len(values) - 1, _SPARKLINE_POINTS).round().astype(int).tolist()
        points = [p for p in sorted({*spread, change.after, change.commit}) if not math.isnan(values[p])]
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
            "accepted": change.accepted,
            "spark": [points, _rounded(values[points], 3)],
            "command": command_for(series.case, ["opwatch", "compare", *ends, *self._project.options]),
        }

    def _series_row(self, series: Series) -> dict[str, Any]:
        gaps = np.flatnonzero(np.isnan(series.values)).tolist()
        return {
            **self._facts[series.index],
            "values": _rounded(series.values),
            "lows": _rounded(series.lows),
            "highs": _rounded(series.highs),
            "notes": {position: [note.status, note.reason] for position in gaps if (note := series.note_at(position))},
        }

    def _revision_row(self, position: int, values: np.ndarray) -> dict[str, Any]:
        commit, gaps = self._revisions[position].id, np.flatnonzero(np.isnan(values)).tolist()
        return {
            "environments": {" ".join(run.setup): run.details for run in self._table.runs if run.commit == commit},
            "notes": {i: [note.status, note.reason] for i in gaps if (note := self._series[i].note_at(position))},
        }

    def _latest_rows(self) -> list[dict[str, Any]]:
        """The newest value of each operator's timings, for the view that puts frameworks side by side."""
        return [
            {
                **self._facts[series.index],
                "site": self._project.history_name,
                "revision": self._revisions[positions[-1]].label,
                "value": series.values[positions[-1]],
            }
            for series in self._series
            if series.case.is_timing and series.case.work and (positions := series.measured_at).size
        ]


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
    }


def _rounded(values: np.ndarray, digits: int = 4) -> list[float | None]:
    return [None if math.isnan(value) else float(f"{value:.{digits}g}") for value in values.tolist()]


def write_data(path: Path, data: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps(data, separators=(",", ":"), allow_nan=False, default=Record.model_dump)
    path.write_text(text, encoding="utf-8")
