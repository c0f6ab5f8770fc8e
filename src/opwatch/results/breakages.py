"""The stretches of a history in which a case gives a wrong answer or fails. `track` and the site both list these."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from ..contract.messages import Status
from ..model.case import Case
from ..model.measurement import RunContext
from ..model.verdict import Outcome, Verdict
from ..project.project import Project
from .contexts import bearing_on, what_else_changed
from .lineage import Lineage
from .notes import Note
from .table import ResultTable, Run, Testbed


@dataclass(frozen=True)
class Breakage:
    testbed: Testbed
    case: Case
    note: Note
    # The nearest ancestor at which it ran, if any.
    after: str | None
    commit: str
    # That commit, and those after it on its line until it is mended.
    commits: frozenset[str]
    # The first later commit on its line at which it ran.
    mended_at: str | None
    # Whether it still fails where it was last tried. It may be unmended, and skipped by now.
    still_fails: bool
    # What it ran on at `after`, and at `commit`.
    contexts: tuple[RunContext, RunContext]

    @property
    def reason(self) -> str:
        what = "wrong answer" if self.note.status == Status.WRONG else self.note.status.in_words
        return f"{what}: {self.note.reason}{'' if self.after else ' (no earlier revision is known to pass)'}"

    def outcome(self, project: Project, factor: float) -> Outcome:
        case = self.case
        return Outcome(
            **dict(case.identity()),
            verdict=Verdict.BROKEN,
            reason=self.reason,
            unit=case.benchmark.unit,
            version=case.version,
            factor=case.factor(factor),
            also_changed=bearing_on(self.case, what_else_changed(project, *self.contexts)),
        )


def find_breakages(table: ResultTable, lineage: Lineage) -> Iterator[Breakage]:
    for testbed, runs in table.testbeds():
        own = [run for run in runs if run]
        for column in np.flatnonzero(np.any([run.failed for run in own], axis=0)).tolist():
            if not table.has_ended(column):
                yield from _of_series(testbed, table.cases[column], column, own, lineage)


def _of_series(testbed: Testbed, case: Case, column: int, runs: Sequence[Run], lineage: Lineage) -> Iterator[Breakage]:
    current = [run for run in runs if column not in run.stale]
    ran = {run.commit for run in runs if run.has_value(column)}
    notes = {run.commit: note for run in current if (note := run.note(case, column)) and note.status != Status.UNBUILT}
    contexts = {run.commit: run.context_of(column) for run in runs}
    failed = {commit: note for commit, note in notes.items() if note.status != Status.SKIPPED}
    for commit, note in failed.items():
        before = next((one for one in lineage.ancestors(commit) if one in ran or one in failed), None)
        if before in failed and not _starts_anew(note, failed[before], lineage.lines[before] != lineage.lines[commit]):
            continue
        later = lineage.later_on_line(commit)
        mended_at = next((one for one in later if one in ran), None)
        after = next((one for one in lineage.ancestors(commit) if one in ran), None)
        last_tried = next((one for one in reversed(later) if one in notes), commit)
        # A case that raises in the oldest revisions, and runs from then on, was never broken by anything.
        if after or not mended_at or note.status == Status.WRONG:
            commits = frozenset([commit, *takewhile(lambda one: one not in ran, later)])
            still_fails, ends = not mended_at and last_tried in failed, (contexts[after or commit], contexts[commit])
            yield Breakage(testbed, case, note, after, commit, commits, mended_at, still_fails, ends)


def _starts_anew(note: Note, before: Note, is_new_line: bool) -> bool:
    """A branch that inherits a failure has it until it mends it itself, and a wrong answer never hides in a timeout."""
    return is_new_line or (note.status == Status.WRONG and before.status != Status.WRONG)
