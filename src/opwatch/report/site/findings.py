"""The findings of the front page. One commit is one finding, with a row for each series that it changed."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...builds.histories.protocol import History
from ...contract.messages import Status
from ...measure.footprints.edits import read_edits
from ...model.flame_graph import FlameGraph
from ...model.footprint import EditedFunction
from ...model.selection import Selection
from ...model.verdict import Verdict
from ...project.project import Project
from ...results.notes import Note
from ...results.table import ResultTable, Run
from ...system.console import say
from ...system.errors import OpwatchError
from ...system.text import first_few
from ..numbers import function_place, source_place
from ..reproduce import exact_pattern
from .accepted import Accepted, accepted_reasons
from .changes import Change
from .facts import AXES, ReproduceCommands
from .fates import Fate, FateKind
from .timeline import Timeline

Row = dict[str, Any]
# The front page comes with this many findings, and with this many rows of each.
_FIRST_FINDINGS, _FIRST_ROWS = 10, 5
_OPERATORS_NAMED, _LARGEST = 12, 10
_SPARKLINE_POINTS = 24
# Reading a commit's diff takes a moment, so only the leading findings get their functions.
_DIFFS_READ, _FUNCTIONS_NAMED = 40, 20


class FrontPage:
    """`facts` has those of each series. `rows` has the most urgent first."""

    def __init__(
        self,
        project: Project,
        history: History,
        table: ResultTable,
        timeline: Timeline,
        facts: Sequence[Row],
        changes: Mapping[Change, Fate],
        accepted: Sequence[Accepted],
    ) -> None:
        self._project, self._history, self._table, self._timeline = project, history, table, timeline
        self._facts, self._revisions = facts, table.revisions
        self._commands = ReproduceCommands(project, {run.testbed for run in table.runs})
        self._reasons = accepted_reasons(accepted, table.cases)
        # A row has only its graph's number, so that no page loads a graph before it is opened.
        self.flame_graphs: dict[FlameGraph, int] = {}
        rows = [*(self._row(change, fate) for change, fate in changes.items()), *self._failed_builds(accepted)]
        self.rows = sorted(rows, key=lambda row: _rank(row, timeline.head))
        self._say_which_variants_moved()
        self._warn_of_idle(accepted)

    def front_page(self) -> dict[str, Any]:
        by_commit: dict[int, list[Row]] = defaultdict(list)
        for row in self.rows:
            by_commit[row["commit"]].append(row)
        still_worse = [row for row in self.rows if "open" in row["tags"]]
        commits = list(dict.fromkeys(row["commit"] for row in still_worse))[:_FIRST_FINDINGS]
        first = [(at, [row for row in by_commit[at] if "open" in row["tags"]]) for at in commits]
        read = list(by_commit.items())[:_DIFFS_READ]
        commits_with = Counter(tag for rows in by_commit.values() for tag in {t for row in rows for t in row["tags"]})
        return {
            "total": len(self.rows),
            "totals": {tag: [count, commits_with[tag]] for tag, count in _counts(self.rows).items()},
            "findings": [{"commit": at, "counts": _counts(rows), "operators": _operators(rows)} for at, rows in first],
            "changes": [row for _, rows in first for row in _leading(rows)],
            "functions": {at: found for at, rows in read if (found := self._changed_functions(at, rows))},
            "largest": _first_of_each_operator(still_worse)[:_LARGEST],
            "operators_worse": _operators(still_worse)["count"],
        }

    def _row(self, change: Change, fate: Fate) -> Row:
        series, commit = change.series, self._revisions[change.commit]
        accepted = self._reasons.get((commit.id, series.case.name)) if change.is_worse else None
        ends = [self._revisions[change.after].name, commit.name]
        return {
            **self._facts[series.index],
            **_judged(change.verdict, change.is_confirmed, fate, accepted),
            "series": series.index,
            "after": change.after,
            "commit": change.commit,
            "kind": change.kind or ("creep" if change.is_gradual else "suspected"),
            "ratio": change.ratio,
            "interval": change.interval,
            "values": change.levels,
            "values_disagree": _disagree(change),
            "reason": change.reason,
            "also_changed": change.also_changed or None,
            "profile": [(one.added_seconds, one.name, function_place(one)) for one in change.profile] or None,
            "flame_graph": self._number_of(change.flame_graph),
            "spark": self._sparkline(change, fate),
            "command": self._commands.compare(ends, series.testbed, series.case),
            "bench": exact_pattern(series.case),
        }

    def _number_of(self, graph: FlameGraph) -> int | None:
        return self.flame_graphs.setdefault(graph, len(self.flame_graphs)) if graph else None

    def _sparkline(self, change: Change, fate: Fate) -> list[list[Any]]:
        """Positions and their values, with a null where the line must break."""
        series, lines = change.series, self._timeline.lines
        was_tried = ~np.isnan(series.values) | (series.note_numbers > 0)
        tried = np.flatnonzero(was_tried & (lines == lines[change.commit]))
        marked = [one for one in (change.after, change.commit, fate.undone_at, fate.newest) if one is not None]
        spread = tried[:: math.ceil(len(tried) / _SPARKLINE_POINTS) or 1]
        positions = np.array(sorted({*spread.tolist(), *tried[-1:].tolist(), *marked}))
        positions = positions[was_tried[positions]]
        values = series.values[positions].tolist()
        return [positions.tolist(), [None if math.isnan(one) else float(f"{one:.3g}") for one in values]]

    def _failed_builds(self, accepted: Sequence[Accepted]) -> list[Row]:
        """A row for each stretch of revisions that does not build."""
        rows, timeline = [], self._timeline
        reasons = {entry.commit: entry.reason for entry in accepted if not entry.bench}
        built = {timeline.by_commit[run.commit] for run in self._table.runs if not np.isnan(run.values[0]).all()}
        for testbed, runs in self._table.testbeds():
            notes = [self._unbuilt_note(run) if run else None for run in runs]
            # A later run may have built it, and measured other cases.
            has_values = [run is not None and not np.isnan(run.values[0]).all() for run in runs]
            failed = {at: note for at, note in enumerate(notes) if note and not has_values[at]}
            for at, note in failed.items():
                before = next((one for one in timeline.ancestors(at) if runs[one]), None)
                if before in failed:
                    continue
                mended = next((int(one) for one in timeline.onwards(at) if has_values[one]), None)
                last_tried = max(int(one) for one in timeline.onwards(at) if runs[one])
                state = FateKind.PRESENT if mended is None else FateKind.UNDONE
                if self._revisions[at].is_gone:
                    state = FateKind.GONE
                elif mended is None and built & set(timeline.onwards(last_tried)[1:].tolist()):
                    # The project has moved on to an environment in which it builds.
                    state = FateKind.ENDED
                after = at if before is None else before
                ends = [self._revisions[position].name for position in (after, at)]
                rows.append(
                    {
                        **testbed._asdict(),
                        **_judged(
                            Verdict.BROKEN, True, Fate(state, mended, last_tried), reasons.get(self._revisions[at].id)
                        ),
                        "name": "the build",
                        "operator": None,
                        "after": after,
                        "commit": at,
                        "kind": "commit" if after == at or timeline.is_parent(after, at) else "range",
                        "ratio": None,
                        "reason": note.reason,
                        "command": self._commands.compare(ends, testbed),
                    }
                )
        return rows

    def _unbuilt_note(self, run: Run) -> Note | None:
        notes = (run.note(self._table.cases[column], column) for column in np.flatnonzero(run.failed)[:1].tolist())
        return next((note for note in notes if note and note.status == Status.UNBUILT), None)

    def _say_which_variants_moved(self) -> None:
        """Give each row the number of its operator's series, and what those that moved with it have in common."""
        siblings, moved = defaultdict(list), defaultdict(list)
        for facts in self._facts:
            siblings[facts["operator"]].append(facts)
        for row in (row for row in self.rows if row["operator"]):
            moved[row["operator"], row["commit"], row["verdict"]].append(row)
        varied = {
            name: [axis for axis in AXES if len({one[axis] for one in own}) > 1] for name, own in siblings.items()
        }
        for (operator, *_), rows in moved.items():
            shared = [axis for axis in varied[operator] if len({row[axis] for row in rows}) == 1 and rows[0][axis]]
            only = [f"{rows[0][axis]} threads" if axis == "threads" else rows[0][axis] for axis in shared]
            for row in rows:
                row["moved"] = {"count": len(rows), "of": len(siblings[operator]), "only": only}

    def _warn_of_idle(self, accepted: Sequence[Accepted]) -> None:
        used = defaultdict(set)
        for row in (row for row in self.rows if row["accepted"] is not None):
            used[self._revisions[row["commit"]].id].add(row["name"])
        for entry in accepted:
            names = used[entry.commit]
            if entry.bench:
                names = names & {
                    one.name for one in Selection((entry.bench,), tier=None).in_any_tier(self._table.cases)
                }
            if names:
                continue
            which = f" for '{entry.bench}'" * bool(entry.bench)
            say(f"Warning: the accepted entry of {self._history.label(entry.commit)}{which} matches no regression.")

    def _changed_functions(self, position: int, rows: Sequence[Row]) -> list[str]:
        """The Python functions that the commit edits, if its parent was measured too. A profile's come first."""
        parent = self._timeline.parents[position]
        if parent is None or not self._timeline.is_parent(parent, position):
            return []
        ends = [self._revisions[one].id for one in (parent, position)]
        try:
            edits = read_edits(self._history, ends, self._project.package)
        except OpwatchError:
            return []  # The findings stand without them.
        profiled = [(name, place) for row in rows for _, name, place in row.get("profile") or ()]

        def blame(function: EditedFunction) -> int:
            is_it = (function.name == name and function.file in place for name, place in profiled)
            return next((at for at, found in enumerate(is_it) if found), len(profiled))

        functions = sorted(sorted(one for edit in edits.values() for one in edit.functions), key=blame)
        return first_few([f"{one.name} ({source_place(one.file, one.line)})" for one in functions], _FUNCTIONS_NAMED)


def _disagree(change: Change) -> bool:
    """Whether its two points, which were measured apart, tell another story than its paired ratio."""
    before, after = change.levels
    return bool(change.ratio and before and after and not math.isclose(after, before * change.ratio, rel_tol=0.05))


def _judged(verdict: Verdict, is_confirmed: bool, fate: Fate, accepted: str | None) -> Row:
    """The tags are what the front page counts and filters by."""
    is_worse, is_listed = verdict != Verdict.FASTER, accepted is None
    tags = {
        "all": True,
        "accepted": not is_listed,
        "listed": is_listed,
        "open": is_listed and is_worse and fate.is_present,
        "partly": is_listed and is_worse and fate.kind == FateKind.PARTLY_UNDONE,
        "undone": is_listed and is_worse and fate.kind == FateKind.UNDONE,
        "confirmed" if is_confirmed else "suspected": is_listed,
        str(verdict): is_listed,
    }
    return {
        "verdict": verdict,
        "confirmed": is_confirmed,
        "accepted": accepted,
        "fate": fate.kind,
        "undone_at": fate.undone_at,
        "newest": fate.newest,
        "remaining": fate.remaining,
        "tags": [tag for tag, applies in tags.items() if applies],
    }


def _rank(row: Row, head: int | None) -> tuple[bool | float, ...]:
    """What is still worse comes first, then what was seen at the head, what is confirmed, and the largest."""
    is_open = "open" in row["tags"]
    # A failure has no size. Once it is mended, it must not stay above every regression for ever.
    size = abs(math.log(row["ratio"])) if row["ratio"] else math.inf if is_open else 0
    # Part of it may have been won back.
    size = abs(math.log(row["remaining"])) if "partly" in row["tags"] and row["remaining"] else size
    is_out_of_date = row["newest"] != head if is_open else row["fate"] == FateKind.GONE
    # A benchmark that has never passed must not hide what did get worse.
    never_passed = row["after"] == row["commit"]
    return row["accepted"] is not None, not is_open, never_passed, is_out_of_date, not row["confirmed"], -size


def _counts(rows: Sequence[Row]) -> Counter[str]:
    return Counter(tag for row in rows for tag in row["tags"])


def _operators(rows: Sequence[Row]) -> dict[str, Any]:
    names = list(dict.fromkeys(row["operator"] for row in rows if row["operator"]))
    return {"count": len(names), "names": names[:_OPERATORS_NAMED]}


def _leading(rows: Sequence[Row]) -> Sequence[Row]:
    """All of a few, or else the first of each operator."""
    return rows if len(rows) <= _FIRST_ROWS else _first_of_each_operator(rows)[:_FIRST_ROWS]


def _first_of_each_operator(rows: Sequence[Row]) -> list[Row]:
    first: dict[str | None, Row] = {}
    for row in rows:
        first.setdefault(row["operator"], row)
    return list(first.values())
