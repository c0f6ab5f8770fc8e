"""Writes the data files that the pages load. docs/reference/site.md lists them."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from ...asv_compat.publishing import DetectedSteps
from ...builds.histories.protocol import History
from ...model.base import Record
from ...project.project import Project
from ...results.breakages import find_breakages
from ...results.contexts import bearing_on, what_else_changed
from ...results.steps import read_steps
from ...results.store import STEPS, history_file
from ...results.table import ResultTable, Run
from ..flame_graph import drawn_boxes
from ..pages import pages_version
from ..reproduce import shell_line
from .accepted import Accepted
from .changes import Change, broken_change, by_series_and_line, paired_changes
from .facts import AXES, facts_of, options_on_site
from .fates import Fate, fate_of
from .findings import FrontPage, Row
from .overview import slices
from .paired_levels import PairedLevels
from .series import Points, Series
from .suspects import in_light_of, suspected_drifts, suspected_steps
from .timeline import Timeline
from .versus import latest_rows


class SiteData:
    def __init__(self, project: Project, history: History, table: ResultTable) -> None:
        self._project, self._history, self._table = project, history, table
        self._timeline = Timeline(history, table.revisions, project.branches)
        self._points = Points(table)
        # A former series keeps its chart. Its changes are those of work that is no longer done.
        self._current = [series for series in self._points.series if not series.is_former]
        self._facts = [facts_of(series) for series in self._points.series]
        self._paired = list(self._paired_changes())
        self._levels = PairedLevels(table, self._points.series, self._paired, self._timeline)

    def write(self, folder: Path, detected: DetectedSteps, accepted: Sequence[Accepted]) -> None:
        """The files go into a folder that is named after their content, so an open page never mixes two publishes."""
        project, timeline = self._project, self._timeline
        findings = FrontPage(
            project, self._history, self._table, timeline, self._facts, self._changes(detected), accepted
        )
        operators = sorted({facts["operator"] for facts in self._facts})
        header = {**self._header(operators), **findings.front_page()}
        files = _Files(folder / "new", header)
        _add_findings(files, findings.rows)
        for graph, number in findings.flame_graphs.items():
            files.add_json(f"flames/{number}.json", drawn_boxes(graph))
        self._add_operators(files, operators, findings.rows)
        self._add_revisions(files, findings.rows)
        self._add_overview(files)
        (folder / "new").rename(folder / files.digest)
        (folder / "latest.json").write_bytes(_as_json(latest_rows(self._points, timeline, project.history_name)))
        (folder / "site.json").write_bytes(_as_json({**header, "folder": files.digest, "pages": pages_version()}))

    def _changes(self, detected: DetectedSteps) -> dict[Change, Fate]:
        timeline = self._timeline
        lines = [own for own in by_series_and_line(self._all_accounts(detected), timeline) if own]
        on_main_line = {own[0].series: own for own in lines if timeline.line(own[0].commit) == 0}
        lines = [own for own in lines if timeline.line(own[0].commit) != 0]
        for series in self._current:
            known = on_main_line.get(series, [])
            drifts = self._borne_out(suspected_drifts(series, known, timeline))
            lines.append(sorted([*known, *drifts], key=lambda one: one.commit))
        lines = [list(map(self._with_context, own)) for own in lines]
        return {one: fate_of(one, own[at + 1 :], timeline) for own in lines for at, one in enumerate(own)}

    def _paired_changes(self) -> Iterator[Change]:
        for testbed, _ in self._table.testbeds():
            steps = read_steps(history_file(self._project.results_dir, *testbed, STEPS), self._table.standards[testbed])
            yield from paired_changes(steps, (one for one in self._current if one.testbed == testbed), self._timeline)

    def _all_accounts(self, detected: DetectedSteps) -> Iterator[Change]:
        table, timeline = self._table, self._timeline
        yield from self._paired
        graph_params = {testbed: next(run.graph_params for run in runs if run) for testbed, runs in table.testbeds()}
        for series in self._current:
            suspects = suspected_steps(series, detected.plateaus(series.case, graph_params[series.testbed]), timeline)
            yield from self._borne_out(suspects)
        by_case = {(series.testbed, series.case): series for series in self._current}
        for breakage in find_breakages(table, timeline.lineage):
            yield broken_change(breakage, by_case[breakage.testbed, breakage.case], timeline)

    def _runs_around(self, change: Change) -> tuple[Run, Run]:
        ends = (self._table.revisions[at].id for at in (change.after, change.commit))
        base, head = (self._table.run_at(change.series.testbed, commit) for commit in ends)
        assert base and head
        return base, head

    def _borne_out(self, suspects: Iterable[Change]) -> Iterator[Change]:
        for one in suspects:
            base, head = self._runs_around(one)
            found = in_light_of(self._levels.between(one.after, one.commit, one.series.index), one)
            if found and not head.was_paired_as_level(base.commit, one.series.column):
                yield found

    def _with_context(self, change: Change) -> Change:
        """A change that no comparison has confirmed may be the doing of whatever else differed between its points."""
        if change.is_confirmed and not change.is_from_points:
            return change
        contexts = (run.context_of(change.series.column) for run in self._runs_around(change))
        return change.with_also_changed(bearing_on(change.series.case, what_else_changed(self._project, *contexts)))

    def _header(self, operators: list[str]) -> dict[str, Any]:
        project, revisions = self._project, self._table.revisions
        aliases: dict[str, set[str]] = defaultdict(set)
        for series in self._points.series:
            aliases[series.operator].update(series.case.benchmark.facts.aliases)
        return {
            "project": project.history_name if project.framework else str(project.conf.project),
            "title": _title(project),
            "history": project.history_name if project.framework else None,
            "framework": project.settings.framework,
            "accepted_file": project.settings.accepted,
            "noun": "operator" if project.framework else "benchmark",
            "track": shell_line(["opwatch", "track", *options_on_site(project)], {}),
            "commit_url": project.conf.show_commit_url,
            "revisions": [{**one.model_dump(), **self._timeline.place(at)} for at, one in enumerate(revisions)],
            "head": self._timeline.head,
            "operators": operators,
            "aliases": {operator: sorted(names) for operator, names in aliases.items() if names},
            "axes": {axis: sorted({facts[axis] for facts in self._facts} - {None}) for axis in AXES},
        }

    def _add_operators(self, files: "_Files", operators: Sequence[str], changes: Sequence[Row]) -> None:
        own_series, own_changes = defaultdict(list), defaultdict(list)
        for series in self._points.series:
            own_series[series.operator].append(series)
        for row in changes:
            own_changes[row["operator"]].append(row)
        for number, operator in enumerate(operators):
            own = own_series[operator]
            page = {"series": [self._series_row(series) for series in own], "changes": own_changes[operator]}
            rows = [series.index for series in own]
            details = np.array([(one.lows, one.highs, one.measured) for one in own], "<f4").swapaxes(0, 1)
            is_time = np.array([[series.case.benchmark.unit == "seconds"] for series in own])
            numbers = self._points.values[rows], self._points.note_numbers[rows], is_time
            self._add_points(files, f"operators/{number}", page, *numbers, details.tobytes())

    def _series_row(self, series: Series) -> Row:
        measured, timeline = series.measured_at, self._timeline
        newest = timeline.newest(measured)
        on_its_line = measured[timeline.lines[measured] == timeline.lines[newest]] if len(measured) else measured
        first = int(on_its_line[0]) if len(on_its_line) > 1 else None
        ends = series.values[on_its_line[[0, -1]]] if first is not None else np.zeros(2)
        ratio = float(ends[1] / ends[0]) if ends.min() > 0 else None
        own = {"first": first, "newest": newest, "ratio": ratio, "bytes_moved": series.bytes_moved}
        return {**self._facts[series.index], "series": series.index, **own}

    def _add_revisions(self, files: "_Files", changes: Sequence[Row]) -> None:
        keys = ("series", "after", "commit", "verdict", "ratio", "undone_at", "confirmed")
        steps = [
            {**{key: row[key] for key in keys}, "function": row["profile"] and row["profile"][0][1]}
            for row in changes
            if row["operator"]
        ]
        paired, factors = self._levels, [series.case.factor(1) for series in self._points.series]
        all_series = {"facts": _by_column(self._facts), "factors": factors, "steps": _by_column(steps)}
        files.add_json("series.json", {**all_series, "has_pairs": paired.has_pairs})
        details: dict[str, dict[str, Any]] = defaultdict(dict)
        for run in self._table.runs:
            others = {key: value for key, value in run.details.items() if key != self._project.package}
            details[run.commit][" ".join(run.testbed)] = others
        is_time = np.array([facts["unit"] == "seconds" for facts in self._facts], bool)
        values, notes = (np.ascontiguousarray(one.T) for one in (self._points.values, self._points.note_numbers))
        for at, revision in enumerate(self._table.revisions):
            page = {"environments": details[revision.id], "other_ratios": paired.others[at]}
            if paired.has_pairs:
                files.add(f"paired/{at}.bin", paired.levels[at].tobytes())
            self._add_points(files, f"revisions/{at}", page, values[at], notes[at], is_time)

    def _add_points(
        self,
        files: "_Files",
        name: str,
        page: Row,
        values: np.ndarray,
        notes: np.ndarray,
        is_time: np.ndarray,
        details: bytes = b"",
    ) -> None:
        """The binary file has the values, any quartiles and measured values, and the position of each one's note."""
        with np.errstate(over="ignore"):
            narrow = values.astype("<f4")
        # A count must stay exact.
        stored = narrow if (is_time | (narrow == values) | np.isnan(values)).all() else values.astype("<f8")
        used = np.flatnonzero(np.bincount(notes.ravel(), minlength=1))
        renumbered = np.searchsorted(used, notes).astype("<u2")
        form = {"count": values.size, "bytes": stored.itemsize, "notes": [self._points.notes[one] for one in used]}
        files.add_json(f"{name}.json", {**page, "points": form})
        files.add(f"{name}.bin", stored.tobytes() + details + renumbered.tobytes())

    def _add_overview(self, files: "_Files") -> None:
        numbers: dict[str, dict[str, int]] = defaultdict(dict)
        for number, one in enumerate(slices(self._points, self._facts, self._timeline)):
            numbers[one.metric] |= dict.fromkeys(one.filters, number)
            files.add_json(f"overview/{number}.json", one.families)
            files.add(f"overview/{number}.bin", one.levels.tobytes())
        files.add_json("overview.json", numbers)


def _title(project: Project) -> str:
    if project.framework is None or project.settings.history:
        return project.settings.history or str(project.conf.project)
    name = project.package if project.is_library else project.framework.title
    if not project.tracks_releases:
        return f"{name} commits, from {PurePosixPath(project.location).stem}"
    kind = f"nightlies {project.nightly_variant or ''}".strip() if project.tracks_nightlies else "releases"
    return f"{name} {kind}" + ", from another index" * (project.history_name != project.plain_history_name)


def _add_findings(files: "_Files", rows: Sequence[Row]) -> None:
    """A file for each finding, and an index of all changes that has only what the filters need."""
    by_commit: dict[int, list[Row]] = defaultdict(list)
    index = []
    for row in rows:
        known = {key: row.get(key) for key in ("commit", "name", "operator", "label", *AXES)}
        index.append({**known, "tags": tuple(row["tags"]), "row": len(by_commit[row["commit"]])})
        by_commit[row["commit"]].append(row)
    files.add_json("changes.json", _by_column(index))
    for commit, own in by_commit.items():
        files.add_json(f"findings/{commit}.json", own)


class _Files:
    """Writes files into a folder, and keeps a digest of them all."""

    def __init__(self, folder: Path, header: Row) -> None:
        self._folder, self._hash = folder, hashlib.sha256(_as_json(header))

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()[:12]

    def add_json(self, name: str, data: Any) -> None:
        self.add(name, _as_json(data))

    def add(self, name: str, content: bytes) -> None:
        path = self._folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        self._hash.update(content)


def _by_column(rows: Sequence[Row]) -> dict[str, list[list[Any]]]:
    """For each key: its distinct values, and for each row a position among them. That is a fifth of the size."""
    columns = {}
    for key in rows[0] if rows else ():
        distinct: dict[Any, int] = {}
        positions = [distinct.setdefault(row[key], len(distinct)) for row in rows]
        columns[key] = [list(distinct), positions]
    return columns


def _as_json(data: Any) -> bytes:
    return json.dumps(data, separators=(",", ":"), allow_nan=False, default=Record.model_dump).encode()
