"""The file of paired results that `track` and `hunt` have reached."""

from collections.abc import Collection, Iterable
from pathlib import Path

from ..model.base import Record
from ..model.case import Case
from ..model.steps import Step
from ..model.verdict import Outcome
from ..system.files import FileFormat


class _Steps(Record):
    steps: tuple[Step, ...]


STEPS_FORMAT = FileFormat(_Steps, version=1)


class StepLog:
    """It keeps every verdict, `same` included, because that one clears a suspected change."""

    def __init__(self, path: Path) -> None:
        self._path = path
        stored = STEPS_FORMAT.read_or_set_aside(path)
        self.steps = list(stored.steps) if stored else []

    def outcomes(self, ends: tuple[str, str], cases: Iterable[Case]) -> dict[str, Outcome]:
        """What is known of the current versions of these cases between two revisions, by case name."""
        versions = {case.name: case.version for case in cases}
        stored = (outcome for step in self.steps if step.ends == ends for outcome in step.cases)
        return {outcome.name: outcome for outcome in stored if versions.get(outcome.name) == outcome.version}

    def add(self, steps: Iterable[Step]) -> None:
        """A case's new outcome replaces any earlier one between the same two revisions."""
        for new in steps:
            names = {outcome.name for outcome in new.cases}
            kept: list[Step] = []
            for old in self.steps:
                others = [outcome for outcome in old.cases if outcome.name not in names]
                if old.ends != new.ends:
                    kept.append(old)
                elif old.kind == new.kind:
                    new = new.with_cases([*others, *new.cases])
                elif others:
                    kept.append(old.with_cases(others))
            self.steps = [*kept, new]
        STEPS_FORMAT.write(self._path, _Steps(steps=tuple(self.steps)))

    def copy_from(self, other: "StepLog", overwrite: Collection[str]) -> None:
        """Copy the outcomes of the cases named in `overwrite`, and any others that are not known here."""
        known = {(step.ends, outcome.name) for step in self.steps for outcome in step.cases}

        def wanted(step: Step) -> list[Outcome]:
            return [one for one in step.cases if one.name in overwrite or (step.ends, one.name) not in known]

        self.add(step.with_cases(outcomes) for step in other.steps if (outcomes := wanted(step)))
