"""The file of paired results that `track` and `hunt` have reached."""

from collections.abc import Collection, Iterable
from pathlib import Path

from pydantic import Field

from ..model.base import Record
from ..model.case import Case
from ..model.steps import Step
from ..model.verdict import Outcome, Verdict
from ..system.files import FileFormat
from .provenance import NO_STANDARD, Provenance, Staleness, Standard

_UNDECIDED = (Verdict.UNSURE, Verdict.SKIPPED)


class _StoredSteps(Record):
    steps: tuple[Step, ...]
    # By a step's ends, and then by case name.
    bases: dict[str, dict[str, Provenance]] = Field(default_factory=dict)

    def current(self, standard: Standard) -> list[Step]:
        return [
            step.with_cases(cases)
            for step in self.steps
            if (cases := [one for one in step.cases if self.is_current(step, one, standard)])
        ]

    def is_current(self, step: Step, outcome: Outcome, standard: Standard) -> bool:
        """A ratio outlives a change of the check, which can only show that one of its ends is wrong."""
        staleness = standard.staleness(outcome.name, self.bases.get(_key(step), {}).get(outcome.name))
        return staleness is None or (staleness == Staleness.CHECK and outcome.verdict != Verdict.BROKEN)


STEPS_FORMAT = FileFormat(_StoredSteps, version=1)


def read_steps(path: Path, standard: Standard) -> list[Step]:
    """Those that are not stale."""
    stored = STEPS_FORMAT.read_or_leave_out(path)
    return stored.current(standard) if stored else []


class StepLog:
    """It keeps every verdict, `same` included, because that one clears a suspected change."""

    def __init__(self, path: Path, standard: Standard = NO_STANDARD) -> None:
        self._path = path
        self._standard = standard
        self._stored = STEPS_FORMAT.read_or_set_aside(path) or _StoredSteps(steps=())

    @property
    def steps(self) -> list[Step]:
        return self._stored.current(self._standard)

    def outcomes(self, ends: tuple[str, str], cases: Iterable[Case]) -> dict[str, Outcome]:
        """What is known of the current versions of these cases between two revisions, by case name."""
        versions = {case.name: case.version for case in cases}
        return {one.name: one for one in self._between(ends) if versions.get(one.name) == one.version}

    def add(self, steps: Iterable[Step]) -> None:
        """A case's new outcome replaces an earlier one between the same two revisions, unless it decides less."""
        for step in steps:
            decided = {(one.name, one.version) for one in self._between(step.ends) if one.verdict not in _UNDECIDED}
            if kept := [
                one for one in step.cases if one.verdict not in _UNDECIDED or (one.name, one.version) not in decided
            ]:
                self._put(step.with_cases(kept), {one.name: self._standard.provenance(one.name) for one in kept})
        STEPS_FORMAT.write(self._path, self._stored)

    def copy_from(self, other: "StepLog", overwrite: Collection[str]) -> None:
        """Copy the outcomes of the cases named in `overwrite`, and any others that are not known here."""
        known = {(step.ends, outcome.name) for step in self._stored.steps for outcome in step.cases}
        theirs = other._stored  # noqa: SLF001 - it is of this class
        for step in theirs.steps:
            if wanted := [one for one in step.cases if one.name in overwrite or (step.ends, one.name) not in known]:
                provenances = theirs.bases.get(_key(step), {})
                self._put(step.with_cases(wanted), {one.name: provenances.get(one.name) for one in wanted})
        STEPS_FORMAT.write(self._path, self._stored)

    def _between(self, ends: tuple[str, str]) -> list[Outcome]:
        stored = self._stored
        own = (step for step in stored.steps if step.ends == ends)
        return [one for step in own for one in step.cases if stored.is_current(step, one, self._standard)]

    def _put(self, new: Step, provenances: dict[str, Provenance | None]) -> None:
        """`provenances` has an entry for each of the step's cases."""
        kept: list[Step] = []
        for old in self._stored.steps:
            if old.ends != new.ends:
                kept.append(old)
                continue
            others = [outcome for outcome in old.cases if outcome.name not in provenances]
            if old.kind == new.kind:
                new = new.with_cases([*others, *new.cases])
            elif others:
                kept.append(old.with_cases(others))
        own = {name: one for name, one in {**self._stored.bases.get(_key(new), {}), **provenances}.items() if one}
        self._stored = _StoredSteps.model_construct(steps=(*kept, new), bases=self._stored.bases | {_key(new): own})


def _key(step: Step) -> str:
    return " ".join(step.ends)
