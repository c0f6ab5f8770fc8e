"""Writes the files that the pages load. docs/dashboard.md lists them."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..cases import Case
from ..project import Project
from ..report.comparison import reproduce
from ..search.steps import StepLog
from ..store import record_path
from ..table import Run, Table
from .accepted import Accepted
from .changes import Change, paired_changes, settle, suspected_changes

# The front page loads this many changes, and the rest only when it is asked for them.
_FIRST_CHANGES = 600
_SPARK_POINTS = 24


@dataclass
class Series:
    case: Case
    column: int
    machine: str
    environment: str
    runs: Sequence[Run | None]

    def facts(self) -> dict[str, Any]:
        case, facts = self.case, self.case.facts
        return {
            **case.identity(),
            "operator": facts.get("operator") or case.benchmark["name"],
            "family": case.name.partition(".")[0],
            "unit": case.benchmark["unit"],
            "machine": self.machine,
            "environment": self.environment,
            **{key: facts.get(key) for key in ("work", "layout", "dtype", "library_off", "implementation")},
        }

    def notes(self, values: np.ndarray) -> Iterator[tuple[int, dict[str, str]]]:
        for position in np.flatnonzero(np.isnan(values)).tolist():
            run = self.runs[position]
            if run and (note := run.note(self.case, self.column)):
                yield position, note


class SiteData:
    def __init__(self, project: Project, table: Table) -> None:
        self._project, self._table = project, table
        self._series: list[Series] = []
        blocks = [np.empty((0, 3, len(table.commits)))]
        gap = np.full((3, len(table.cases)), np.nan)
        for setup, runs in table.setups():
            block = np.stack([run.values if run else gap for run in runs], axis=-1).swapaxes(0, 1)
            # A case that was only ever skipped, as every GPU case is without a GPU, would bury the others.
            failed = np.any([run.failed for run in runs if run], axis=0)
            shown = np.flatnonzero(~np.isnan(block[:, 0]).all(axis=1) | failed)
            self._series += [Series(table.cases[column], column, *setup, runs) for column in shown.tolist()]
            blocks.append(block[shown])
        # By series, then value and quartiles, then revision.
        self._values = np.concatenate(blocks)
        self._facts = [series.facts() for series in self._series]

    def write(self, folder: Path, graphs: Any, asv_revisions: dict[str, int], accepted: Sequence[Accepted]) -> None:
        changes = self._changes(graphs, asv_revisions, accepted)
        rows = [self._row(change) for change in changes]
        by_operator: dict[str, list[int]] = defaultdict(list)
        for index, facts in enumerate(self._facts):
            by_operator[facts["operator"]].append(index)
        own_changes = defaultdict(list)
        for change, row in zip(changes, rows, strict=True):
            own_changes[row["operator"]].append({**row, "profile": change.profile})
        operators = sorted(by_operator)
        for number, operator in enumerate(operators):
            page = {"series": list(map(self._history_of, by_operator[operator])), "changes": own_changes[operator]}
            write_json(folder / "operators" / f"{number}.json", page)
        write_json(
            folder / "site.json", {**self._header(operators), "changes": rows[:_FIRST_CHANGES], "total": len(rows)}
        )
        write_json(folder / "changes.json", rows)
        write_json(folder / "series.json", self._facts)
        write_json(folder / "latest.json", self._latest())
        for position in range(len(self._table.commits)):
            write_json(folder / "revisions" / f"{position}.json", self._revision(position))
        self._values[:, 0].astype("<f4").tofile(folder / "values.bin")

    def _header(self, operators: list[str]) -> dict[str, Any]:
        project, history = self._project, self._project.history
        axes = ("device", "pass", "metric", "layout", "dtype", "machine")
        return {
            "project": project.history_name,
            "track": " ".join(["opwatch track", *project.arguments]),
            "commit_url": project.conf.show_commit_url,
            "revisions": history.describe(self._table.commits),
            "operators": operators,
            "axes": {axis: sorted({facts[axis] for facts in self._facts} - {None}) for axis in axes},
        }

    def _changes(self, graphs: Any, asv_revisions: dict[str, int], accepted: Sequence[Accepted]) -> list[Change]:
        history, commits = self._project.history, self._table.commits
        positions = {history.full_name(commit): position for position, commit in enumerate(commits)}
        at = {asv_revisions[commit]: position for position, commit in enumerate(commits) if commit in asv_revisions}
        found: list[Change] = []
        for (machine, environment), runs in self._table.setups():
            own = [
                (i, one)
                for i, one in enumerate(self._series)
                if (one.machine, one.environment) == (machine, environment)
            ]
            log = StepLog(record_path(self._project.results_dir, machine, environment, "steps"))
            found += paired_changes(
                log.steps, positions, {(s.case.name, s.case.benchmark["version"]): i for i, s in own}
            )
            params = next(run.params for run in runs if run)
            for index, series in own:
                found += suspected_changes(
                    index, series.case, _plateaus(graphs, series.case, params), self._values[index], at
                )
        changes = settle(found, ~np.isnan(self._values[:, 0]))
        for change in changes:
            facts = self._facts[change.series]
            reasons = (
                one.reason for one in accepted if one.covers(commits[change.commit], facts["name"], facts["operator"])
            )
            change.accepted = next(reasons, None)
        return sorted(
            changes, key=lambda change: (change.accepted is not None, not change.confirmed, -abs(change.size))
        )

    def _row(self, change: Change) -> dict[str, Any]:
        history, commits, series = self._project.history, self._table.commits, self._series[change.series]
        ends = [history.full_name(commits[position]) for position in (change.after, change.commit)]
        values = self._values[change.series, 0]
        spread = np.linspace(0, len(values) - 1, _SPARK_POINTS).round().astype(int).tolist()
        points = [p for p in sorted({*spread, change.after, change.commit}) if not math.isnan(values[p])]
        return {
            **self._facts[change.series],
            **{key: value for key, value in vars(change).items() if key != "profile"},
            "spark": [points, _rounded(values[points], 3)],
            "command": reproduce(["opwatch", "compare", *ends, *self._project.arguments], series.case),
        }

    def _history_of(self, index: int) -> dict[str, Any]:
        values, lows, highs = self._values[index]
        notes = {p: [note["status"], note["reason"]] for p, note in self._series[index].notes(values)}
        return {
            **self._facts[index],
            "values": _rounded(values),
            "lows": _rounded(lows),
            "highs": _rounded(highs),
            "notes": notes,
        }

    def _revision(self, position: int) -> dict[str, Any]:
        notes = {}
        for index in np.flatnonzero(np.isnan(self._values[:, 0, position])).tolist():
            series = self._series[index]
            if (run := series.runs[position]) and (note := run.note(series.case, series.column)):
                notes[index] = [note["status"], note["reason"]]
        commit = self._table.commits[position]
        environments = {" ".join(run.setup): run.environment for run in self._table.runs if run.commit == commit}
        return {"environments": environments, "notes": notes}

    def _latest(self) -> list[dict[str, Any]]:
        """Each timing's newest value, for every site's side-by-side view."""
        latest = []
        for facts, values in zip(self._facts, self._values[:, 0], strict=True):
            if facts["metric"] == "time" and facts["work"] and (known := np.flatnonzero(~np.isnan(values))).size:
                revision = self._project.history.label(self._table.commits[known[-1]])
                latest.append(
                    {**facts, "site": self._project.history_name, "revision": revision, "value": values[known[-1]]}
                )
        return latest


def _plateaus(graphs: Any, case: Case, params: dict[str, str]) -> Sequence[Any]:
    for graph in graphs.get_graph_group(case.benchmark["name"]):
        if all(params.get(key) == value for key, value in graph.params.items() if key != "branch"):
            steps = graph.get_steps()
            return (steps[case.index] if case.index < len(steps) else []) if case.benchmark["params"] else steps
    return []


def _rounded(values: np.ndarray, digits: int = 4) -> list[float | None]:
    return [None if value != value else float(f"{value:.{digits}g}") for value in values.tolist()]


def write_json(path: Path, data: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(data, separators=(",", ":"), allow_nan=False), encoding="utf-8")
